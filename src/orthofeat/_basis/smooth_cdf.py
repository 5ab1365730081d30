"""A smooth, increasing estimate of a CDF, from some of its points.

The points are joined by straight lines, so that tied values count as spread towards their
neighbours. That curve is then averaged over a Gaussian window in the inverse hyperbolic sine of the
value, which is linear in the bulk and logarithmic in the tails. Its ends stay at 0 and 1.
"""

import numpy as np

from orthofeat._basis.cdf_tables import PIECE_TERMS, CdfTable
from orthofeat._core.arrays import Array

# The window's standard deviation, as a fraction of that of the transformed values. A wider window
# gives smoother features, which are less nearly uncorrelated.
_WIDTH = 0.05
# The window is cut off at this many standard deviations, and each of them has this many pieces.
_REACH, _PIECES_PER_WIDTH = 6, 8
# A piece is a cubic in the value itself, so it may span at most this much of the transformed value.
_LONGEST_PIECE = 0.1
# The most pieces. If more would be needed, the window widens instead.
_MOST_PIECES = 4000
# A peak is this many values that are denser than the bulk by the inverse of `_SHARP_PEAK`. Fewer
# values, or a blunter peak, would often occur by chance.
_PEAK_VALUES, _SHARP_PEAK = 10, 0.1
# The bulk's scale is at least this fraction of the range, so that no ratio overflows.
_LEAST_SCALE = 1e-75


def _centre_and_scale(values: Array, levels: Array) -> tuple[float, float]:
    """Return the median and half the distance between the quartiles, unless there is a sharp peak.

    The result is then the middle and the width of that peak, which a window would otherwise blur.
    """
    halves, count = values / 2, min(_PEAK_VALUES, len(values) - 1)
    low, centre, high = halves[np.searchsorted(levels, [0.25, 0.5, 0.75])]
    scale, widths = high - low or np.diff(halves).min(), halves[count:] - halves[:-count]
    with np.errstate(over="ignore"):
        spreads = widths / (levels[count:] - levels[:-count]) / 2  # the scale at the same density
    if spreads[peak := spreads.argmin()] < _SHARP_PEAK * scale:
        centre, scale = halves[peak + count // 2], widths[peak]
    least = max(_LEAST_SCALE * (halves[-1] - halves[0]), np.finfo(np.float64).tiny)
    return float(2 * centre), float(max(scale, least))


def smooth_cdf(values: Array, levels: Array) -> CdfTable:
    """Return the estimate for two or more increasing `values`, which have increasing `levels`."""
    levels = (levels - levels[0]) / (levels[-1] - levels[0])
    centre, scale = _centre_and_scale(values, levels)

    def transformed(x: Array) -> Array:
        return np.asarray(np.arcsinh((x / 2 - centre / 2) / scale * 2))

    z, masses = transformed(values), np.gradient(levels)
    width = _WIDTH * float(np.cov(z, aweights=masses, ddof=0)) ** 0.5
    count = int(np.ceil((z[-1] - z[0]) / min(width / _PIECES_PER_WIDTH, _LONGEST_PIECE)))
    grid, step = np.linspace(z[0], z[-1], min(count, _MOST_PIECES) + 1, retstep=True)
    halves = np.sinh(grid) / 2 * scale  # each is half of a point's distance from the centre
    rough = np.interp(halves / scale, (values / 2 - centre / 2) / scale, levels)
    rough[[0, -1]] = 0, 1

    # The rises from point to point are averaged, and are reflected at both ends.
    deviation = max(width / step, _PIECES_PER_WIDTH)
    reach = int(_REACH * deviation)
    window = np.exp(-0.5 * (np.arange(-reach, reach + 1) / deviation) ** 2)
    rises = np.convolve(np.pad(np.diff(rough), reach, "symmetric"), window, "valid")
    smooth = np.append(0, np.cumsum(rises))
    smooth, rises = smooth / smooth[-1], np.pad(rises, 1, "edge") / smooth[-1]
    # The harmonic mean of the rises on both sides keeps a cubic increasing (Fritsch and Butland).
    slopes = 2 * rises[1:] * rises[:-1] / np.maximum(rises[1:] + rises[:-1], np.finfo(float).tiny)

    edges = np.r_[values[0], (2 * (halves[1:-1] + centre / 2)).clip(*values[[0, -1]]), values[-1]]
    kept = np.unique(edges, return_index=True)[1]  # a narrow range has few floats
    kept[-1] = len(edges) - 1
    edges, smooth, slopes = edges[kept], smooth[kept], (slopes / step / np.cosh(grid))[kept]
    lengths, total = np.diff(edges / 2) / scale * 2, np.diff(smooth)
    first, last = (np.minimum(each * lengths, 3 * total) for each in (slopes[:-1], slopes[1:]))
    pieces = np.zeros((len(edges), PIECE_TERMS))
    pieces[:, 0] = smooth
    pieces[:-1, 1:4] = np.transpose([first, 3 * total - 2 * first - last, first + last - 2 * total])
    return CdfTable(edges, pieces)
