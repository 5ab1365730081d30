"""public_api.txt lists what programs may rely on. Lines may gain parameters; none may go."""

import inspect
from pathlib import Path

from promises.pickle_fixtures import fitted_estimators

import orthofeat as of
from orthofeat import plot, polynomial


def describe(name, function):
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(bare)}"


def members(name, cls):
    for base in cls.__mro__:
        if base.__module__.startswith("orthofeat"):
            for key, value in vars(base).items():
                if key.startswith("_") or key.endswith("_request"):  # scikit-learn adds the latter
                    continue
                if inspect.isfunction(value):
                    yield describe(f"{name}.{key}", value)
                elif isinstance(value, property):
                    yield f"{name}.{key}"


def public_api():
    lines = {describe(f"plot.{name}", getattr(plot, name)) for name in plot.__all__}
    lines |= {f"polynomial.{name}" for name in polynomial.__all__}
    for name in of.__all__:
        value = getattr(of, name)
        lines |= {describe(name, value), *(members(name, value) if inspect.isclass(value) else ())}
    for _, estimator in fitted_estimators().values():
        fitted = (key for key in vars(estimator) if key.endswith("_") and not key.startswith("_"))
        lines |= {f"{type(estimator).__name__}.{key}" for key in fitted}
    lines |= set(members("operator", type(of.OrthogonalFeatures().fit([[0]]).operator([[0]]))))
    # These follow the installed scikit-learn.
    following = ("QuantileTransformer.fit(", "SplineTransformer(")
    return sorted(line for line in lines if not line.startswith(following))


def test_names_and_signatures():
    assert public_api() == (Path(__file__).parent / "public_api.txt").read_text().splitlines()


def test_nothing_else_looks_public():
    for module, submodules in ((of, {"plot", "polynomial"}), (plot, set())):
        names = {name for name in dir(module) if not name.startswith("_")}
        assert names == {*module.__all__, *submodules}
    package = Path(of.__file__).parent
    assert {path.name for path in package.glob("[!_]*")} == {"plot", "polynomial", "py.typed"}
