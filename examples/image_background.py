"""The background of an image
==========================

Remove the smooth background of a star field, with NumPy's polynomials and then with ours.

The script is the same both times; only the module that it imports differs. It fits a surface to a
sample of the pixels, leaves out the stars, fits again, and subtracts the surface from every pixel.
"""

import numpy as np
from _common import compare_modules, make_parser, save
from matplotlib.figure import Figure

DEGREES = (5, 5)


def star_field(size):
    rng, axis = np.random.default_rng(0), np.linspace(-1, 1, size)
    glow = 100 + 20 * axis[:, None] + 30 * np.exp(-np.add.outer(axis**2, (axis - 0.4) ** 2))
    stars = np.zeros((size // 4, size // 4))
    stars.flat[rng.choice(stars.size, size)] = rng.pareto(1.5, size) * 30
    return glow + np.kron(stars, np.ones((4, 4))) + rng.normal(size=(size, size))


def without_background(polynomial, image):
    legendre, step = polynomial.legendre, max(len(image) // 64, 1)
    rows, columns = np.meshgrid(*(np.linspace(-1, 1, n) for n in image.shape), indexing="ij")
    sample = np.s_[::step, ::step]
    V = legendre.legvander2d(rows[sample].ravel(), columns[sample].ravel(), DEGREES)
    values, is_sky = image[sample].ravel(), np.ones(len(V), bool)
    for _ in range(3):
        c = np.linalg.lstsq(V[is_sky], values[is_sky], rcond=None)[0]
        residuals = values - V @ c
        is_sky = residuals < 3 * residuals[is_sky].std()
    return image - legendre.legval2d(rows, columns, c.reshape(np.add(DEGREES, 1)))


def main(argv=None):
    args = make_parser(__doc__).parse_args(argv)
    image = star_field(256 if args.quick else 2048)
    flat = compare_modules(without_background, image)

    figure = Figure(figsize=(11, 5), layout="constrained")
    panels = {"The image": image, "Without its background": flat}
    for ax, (title, values) in zip(figure.subplots(1, 2), panels.items(), strict=True):
        low, high = np.percentile(values, [1, 99.8])
        figure.colorbar(ax.imshow(values, vmin=low, vmax=high, cmap="gray"))
        ax.set_title(title)
    save(figure, args.output, "image_background.png")


if __name__ == "__main__":
    main()
