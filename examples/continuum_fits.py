"""Many short fits
===============

Normalise many short spectra by their continua, with NumPy's polynomials and then with ours.

The script is the same both times; only the module that it imports differs. For each spectrum it
fits a Chebyshev series, leaves out the absorption lines below it, and fits again.
"""

import numpy as np
from _common import compare_modules, make_parser, save
from matplotlib.figure import Figure

WAVELENGTHS = np.linspace(400, 700, 2048)  # in nanometres


def spectra(count):
    rng = np.random.default_rng(0)
    peaks = rng.uniform(450, 650, (count, 1))
    flux = 1 / (1 + ((WAVELENGTHS - peaks) / 250) ** 2)
    for centre in rng.uniform(400, 700, 25):
        flux *= 1 - rng.uniform(0, 0.6, (count, 1)) * np.exp(-(((WAVELENGTHS - centre) / 0.7) ** 2))
    return flux + rng.normal(0, 0.005, flux.shape)


def normalised(polynomial, fluxes):
    results = []
    for flux in fluxes:
        is_continuum = np.ones(len(flux), bool)
        for _ in range(5):
            series = polynomial.Chebyshev.fit(WAVELENGTHS[is_continuum], flux[is_continuum], 5)
            continuum = series(WAVELENGTHS)
            residuals = flux - continuum
            is_continuum = residuals > -2.5 * residuals[is_continuum].std()
        results.append(flux / continuum)
    return np.array(results)


def main(argv=None):
    args = make_parser(__doc__).parse_args(argv)
    fluxes = spectra(10 if args.quick else 500)
    results = compare_modules(normalised, fluxes)

    figure = Figure(figsize=(11, 6), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    above.plot(WAVELENGTHS, fluxes[0], linewidth=0.6, label="spectrum")
    above.plot(WAVELENGTHS, fluxes[0] / results[0], label="continuum")
    above.set(ylabel="flux")
    above.legend()
    below.plot(WAVELENGTHS, results[0], linewidth=0.6)
    below.set(xlabel="wavelength in nanometres", ylabel="flux over continuum")
    save(figure, args.output, "continuum_fits.png")


if __name__ == "__main__":
    main()
