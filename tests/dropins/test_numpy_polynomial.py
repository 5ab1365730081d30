"""`orthofeat.polynomial`: its modules, its classes, and series in several variables."""

import doctest
import inspect
import operator
import pickle
from importlib import import_module

import numpy as np
import pytest
from allocations import peak_memory
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from parity_of_series import assert_same, outcome
from swap_upstream import CLASS_NAMES, MODULES, ND_SUFFIXES, SUFFIXES

import orthofeat as of
from orthofeat import polynomial
from orthofeat._dropins import sums, val_nd

prefixes = pytest.mark.parametrize("prefix", MODULES)
LIBRARIES = ("orthofeat", "numpy")


def modules(prefix):
    return [import_module(f"{library}.polynomial.{MODULES[prefix]}") for library in LIBRARIES]


def pair(prefix, suffix):
    return [getattr(module, prefix + suffix) for module in modules(prefix)]


def classes(prefix):
    return [getattr(module, CLASS_NAMES[prefix]) for module in modules(prefix)]


@pytest.fixture
def kernel_at_any_size(monkeypatch):
    monkeypatch.setattr(sums, "_FEWEST_VALUES", 0)
    monkeypatch.setattr(sums, "_COPIED_POINTS", 7)
    monkeypatch.setattr(val_nd, "_FEWEST_POINTS_IF_LINEAR", 0)


@prefixes
def test_a_name_is_ours_or_numpys_own_object(prefix):
    ours, theirs = modules(prefix)
    assert ours.__all__ == theirs.__all__
    names = {name for name in dir(theirs) if not name.startswith("_")}
    replaced = {name for name in names if getattr(ours, name) is not getattr(theirs, name)}
    assert replaced == {CLASS_NAMES[prefix], *(prefix + s for s in SUFFIXES + ND_SUFFIXES)}
    for name in (prefix + suffix for suffix in SUFFIXES):
        is_ambiguous = name in ("polyfit", "polyval")  # NumPy has two functions of each name
        assert getattr(of, name, None) is (None if is_ambiguous else getattr(ours, name))
    for name in replaced:
        value = getattr(ours, name)
        assert pickle.loads(pickle.dumps(value)) is value
        parameters = [list(inspect.signature(f).parameters) for f in (value, getattr(theirs, name))]
        assert [p for p in parameters[0] if p != "out"] == parameters[1]
        test = doctest.DocTestParser().get_doctest(inspect.getdoc(value), {}, name, None, 0)
        results = doctest.DocTestRunner().run(test)
        assert (results.failed, results.attempted > 0) == (0, True)
    with pytest.raises(AttributeError, match=rf"{ours.__name__}.*nonsense"):
        _ = ours.nonsense


def test_the_package_has_numpys_names():
    assert set(polynomial.__all__) == set(np.polynomial.__all__)
    assert all(hasattr(polynomial, name) for name in dir(np.polynomial) if name[0] != "_")
    assert (
        import_module("orthofeat.polynomial.polyutils").mapdomain
        is np.polynomial.polyutils.mapdomain
    )
    assert doctest.testmod(polynomial) == (0, 2)


@pytest.mark.parametrize(
    "function", [of.polynomial.polynomial.polyfit, of.polynomial.polynomial.polyval]
)
def test_the_docstring_warns_of_numpys_other_function(function):
    assert f"not ``np.{function.__name__}``" in function.__doc__
    assert "np.poly" not in of.legfit.__doc__ + of.legval.__doc__


LAYOUTS = [
    lambda x: x,
    lambda x: x[::-2],
    lambda x: x.reshape(6, 10),
    lambda x: x.reshape(6, 10).T,
    lambda x: x.reshape(2, 30)[:, ::2],
    lambda x: x.reshape(3, 4, 5).transpose(1, 2, 0)[:, ::2],
    lambda x: np.broadcast_to(x[:9], (4, 9)),
    lambda x: x.tolist(),
    lambda x: x[:3],
    lambda x: x[:0],
    lambda x: x[0],
]


@prefixes
@pytest.mark.parametrize("suffix", ND_SUFFIXES)
@given(
    seed=st.integers(0, 999),
    layout=st.sampled_from(LAYOUTS),
    dtypes=st.lists(st.sampled_from("ddfi"), min_size=4, max_size=4),
    sizes=st.lists(st.sampled_from([1, 2, 5]), min_size=3, max_size=3),
    more=st.sampled_from([(), (), (1,), (4,), (2, 3)]),
    order=st.sampled_from("CF"),
)
def test_several_variables(
    kernel_at_any_size, prefix, suffix, seed, layout, dtypes, sizes, more, order
):
    rng, n = np.random.default_rng(seed), int(suffix[-2])
    points = [layout(rng.uniform(-2, 2, 60).astype(dtype)) for dtype in dtypes[:n]]
    if suffix == "grid3d":
        points[2] = [0.5, 1]
    c = (3 * rng.normal(size=(*sizes[:n], *more))).astype(dtypes[3], order=order)
    ours, theirs = (function(*points, c) for function in pair(prefix, suffix))
    assert_same(ours, theirs, 1e-4 if "f" in dtypes else 1e-12)
    if not more and suffix.startswith("val"):
        assert (ours.flags.c_contiguous, ours.flags.f_contiguous) == (
            theirs.flags.c_contiguous,
            theirs.flags.f_contiguous,
        )


@prefixes
@pytest.mark.parametrize(
    ("x", "y", "c"),
    [
        ([0.5, 1], [0.5], np.ones((2, 2))),
        ([0.5, np.nan, 1], [0.5, 1, np.nan], np.ones((1, 1))),
        ([0.5, np.inf, 1e200], [0.5, 1, 1], np.ones((4, 3))),
        ([0.5, 1], [0.5, 1], [[1, np.inf], [np.nan, 1]]),
        ([0.5, 1], [0.5, 1], [1, 2]),
        ([0.5, 1], [0.5, 1], np.ones((0, 2))),
        ([0.5, 1j], [0.5, 1], np.ones((2, 2))),
        (np.ma.masked_equal([1.0, 2.0], 2), [0.5, 1], np.ones((3, 2))),
    ],
)
def test_unusual_input_in_two_variables_is_numpys(kernel_at_any_size, prefix, x, y, c):
    (ours, our_warnings), (theirs, their_warnings) = (
        outcome(f, x, y, c) for f in pair(prefix, "val2d")
    )
    assert (type(ours), our_warnings) == (type(theirs), their_warnings)
    if isinstance(theirs, tuple):
        assert ours == theirs
    else:
        assert_allclose(ours, theirs)


@pytest.mark.parametrize("is_grid", [False, True])
def test_scratch_does_not_grow_with_the_points(monkeypatch, rng, is_grid):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    x, c = rng.uniform(-1, 1, 2000), rng.normal(size=(6, 6))
    function = polynomial.legendre.leggrid2d if is_grid else polynomial.legendre.legval2d
    points = (x, x) if is_grid else np.meshgrid(x, x, indexing="ij", copy=False)
    result = function(*points, c)
    assert peak_memory(function, *points, c) < 1.15 * result.nbytes
    assert_allclose(result[::97], np.polynomial.legendre.leggrid2d(x[::97], x, c), atol=1e-12)


@prefixes
@pytest.mark.parametrize(
    "operation", [operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod]
)
def test_instances_mix_with_numpys_in_either_order(prefix, operation):
    ours, theirs = classes(prefix)
    a, b = [1, 2, 3], [4, 5]
    expected = operation(theirs(a), theirs(b))
    for result in (operation(ours(a), theirs(b)), operation(theirs(a), ours(b))):
        assert isinstance(result, theirs)
        assert result == expected
        assert expected == result
    assert type(operation(ours(a), ours(b))) is ours


@prefixes
def test_other_families_and_subclasses_stay_apart(prefix):
    ours, theirs = classes(prefix)
    other = classes("lag" if prefix == "leg" else "leg")
    assert ours([1]).has_sametype(theirs([1]))
    for cls in other:
        assert ours([1]) != cls([1])
        with pytest.raises(TypeError, match="types differ"):
            ours([1]) + cls([1])
    assert not isinstance(theirs([1]), type("Mine", (ours,), {}))


@prefixes
@pytest.mark.parametrize("options", [{}, {"domain": [0, 20], "window": [0, 1], "symbol": "t"}])
def test_fit_call_and_pickle(prefix, options, rng):
    x, w = rng.uniform(3, 17, 5000), rng.random(5000)
    ours, theirs = (cls.fit(x, np.sin(x), 4, w=w, **options) for cls in classes(prefix))
    assert_allclose(ours.coef, theirs.coef, rtol=1e-7)
    assert (ours.domain.tolist(), ours.symbol) == (theirs.domain.tolist(), theirs.symbol)
    for points in (x, 5.0, x.reshape(50, 100)):
        assert_same(ours(points), theirs(points), 1e-8)
    loaded = pickle.loads(pickle.dumps(ours))
    assert type(loaded) is type(ours)
    assert loaded == ours
    assert_allclose(ours.convert(kind=np.polynomial.Polynomial)(x), ours(x), atol=1e-8)
