"""The kernels behind lookups, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat._core.program import ProgramBuilder
from orthofeat._kernels import N_CURVATURE_CLASSES, KeyIndex, backfit, grid_sums, tally_groups


def codes_of(rng, size, n_rows=500):
    """Some are out of range on either side."""
    return rng.integers(-1, size + 1, n_rows).astype(np.int32)


@pytest.mark.parametrize("count", [0, 1, 2, 1000])
@pytest.mark.parametrize("largest", [2000, 2**53])
def test_an_index_finds_its_keys_and_nothing_else(rng, count, largest):
    keys = rng.permutation(np.unique(rng.integers(0, largest, count))).astype(float)
    strangers = [np.nan, -1, 0.5, 2.0**53, 1e300, -1e300, *rng.integers(0, largest, 300)]
    builder, x = ProgramBuilder(), np.append(keys, strangers)
    builder.match(KeyIndex(keys), builder.load(0, to=builder.slots()), output=0)
    places = np.empty((len(x), 1))
    builder.build().store((x,), places)
    known = {key: place for place, key in enumerate(keys, 1)}
    assert_array_equal(places[:, 0], [known.get(value, 0) for value in x])


@pytest.mark.parametrize("keys", [[1, 1], [-1], [0.5], [np.nan], [2.0**53]])
def test_an_index_refuses_bad_keys(keys):
    with pytest.raises(ValueError, match="keys must be"):
        KeyIndex(np.array(keys, float))


@pytest.mark.parametrize("sizes", [(7,), (3, 5), (2, 3, 4), (2, 1, 3, 2)])
def test_grid_sums(rng, sizes):
    codes, values = [codes_of(rng, size) for size in sizes], rng.normal(size=(500, 4))
    sums, expected = np.ones((2 * np.prod(sizes), 4), np.float32), np.ones((*sizes, 4))
    grid_sums(2 * tuple(codes), sizes, values.astype(np.float32), sums)
    inside = np.all([(c >= 0) & (c < size) for c, size in zip(codes, sizes, strict=True)], axis=0)
    np.add.at(expected, tuple(c[inside] for c in codes), values[inside])
    assert_allclose(sums, np.tile(expected.reshape(-1, 4), (2, 1)), atol=1e-4)


@pytest.mark.parametrize("size", [3, 400])
def test_groups_are_tallied(rng, size):
    runs, codes = rng.integers(0, 6, 500), codes_of(rng, size)
    r, h = rng.normal(size=500), rng.random(500)
    order = np.argsort(runs).astype(np.int32)
    values = np.column_stack([r, h, r**2, np.ones(500)])[order].astype(np.float32)
    tally, expected = np.zeros((N_CURVATURE_CLASSES, 4)), np.zeros((N_CURVATURE_CLASSES, 4))
    stops, tallies = np.bincount(runs).cumsum().astype(np.int32), np.array([tally, tally])
    counts = tally_groups(order, stops, values, (codes, codes), (2, size), tallies)
    assert counts[1] == len({(k, c) for k, c in zip(runs, codes, strict=True) if 0 <= c < size})
    for run, code in np.ndindex(6, size):
        rows = (runs == run) & (codes == code)
        if rows.sum() > 1:
            others, total = h[rows].sum() - h[rows].mean(), r[rows].sum()
            fraction, exponent = np.frexp(others)
            spread = h[rows].mean() * np.square(total - r[rows]).sum()
            row = 2 * (exponent + 11) + (fraction >= 0.75)
            expected[row] += 1, others, r[rows] @ (total - r[rows]), spread
    assert_allclose(tallies[1], expected, rtol=1e-4, atol=1e-3)


def test_backfit_solves_four_ridges(rng):
    codes, (h, y) = codes_of(rng, 9), rng.random((2, 500, 4), np.float32)
    design = (codes[:, None] == np.arange(9)).astype(float)
    effects, precisions = rng.random((2, 9, 4), np.float32)
    residuals = (y - design @ effects).astype(np.float32)
    backfit(codes, h, residuals, effects, precisions, 2.0, np.inf)
    assert_allclose(precisions, design.T @ h, rtol=1e-5)
    assert_allclose(effects, design.T @ (h * y) / (precisions + 2), atol=1e-5)
    assert_allclose(residuals, y - design @ effects, atol=1e-5)
    before = effects.copy()
    backfit(codes, h, residuals, effects, precisions, 1e6, 0.01)
    assert_allclose(before - effects, 0.01, atol=1e-6)


def test_arrays_that_do_not_match_are_refused():
    codes, quads = np.zeros(5, np.int32), np.zeros((5, 4), np.float32)
    tally = np.zeros((1, N_CURVATURE_CLASSES, 4))
    for call in (
        lambda: grid_sums((codes,), (6,), quads, quads.copy()),
        lambda: grid_sums((codes[:4],), (5,), quads, quads.copy()),
        lambda: grid_sums((codes,) * 5, (1,) * 5, quads, quads[:1]),
        lambda: tally_groups(codes, codes, quads[:4], (codes,), (3,), tally),
        lambda: tally_groups(codes, codes, quads, (codes,), (0,), tally),
        lambda: tally_groups(codes, codes, quads, (codes,), (3,), tally[1:]),
        lambda: backfit(codes, quads, quads[:4], quads, quads, 1, 1),
        lambda: backfit(codes, quads, quads, quads, quads[:4], 1, 1),
    ):
        with pytest.raises(ValueError, match=r"must|range|axes"):
            call()
    wild = np.array([2**31 - 1, -(2**31), 7, -1, 0], np.int32)
    tally_groups(wild, wild, quads, (wild,), (3,), tally)
    assert not tally.any()
