import pandas as pd
import pytest
import skops.io
from model_data import mixed_frame, shops
from numpy.testing import assert_array_equal, assert_equal
from promises.pickle_fixtures import fitted_estimators, outputs

from orthofeat import OrthogonalFeatures, OrthogonalRegressor


def reloaded(estimator):
    data = skops.io.dumps(estimator)
    return skops.io.loads(data, trusted=skops.io.get_untrusted_types(data=data))


def test_every_kind_of_estimator_survives():
    for name, (kind, estimator) in fitted_estimators().items():
        assert_equal(outputs(reloaded(estimator), kind), outputs(estimator, kind), name)


@pytest.mark.parametrize("make", [mixed_frame, shops])
def test_a_default_model_with_text_survives(make):
    X, y, *_ = make(4000)
    model = OrthogonalRegressor().fit(X, y)
    loaded = reloaded(model)
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.features_.category_order == model.features_.category_order


def test_a_default_model_with_dates_survives(rng):
    times = pd.date_range("2016", "2023-12-31")
    X = pd.DataFrame({"t": times.tz_localize("Europe/Oslo"), "when": pd.Categorical(times.year)})
    model = OrthogonalRegressor().fit(X, 50.0 * (times.day_of_year == 9) + rng.normal(size=len(X)))
    assert_array_equal(reloaded(model).predict(X), model.predict(X))


def test_an_ellipsis_is_not_confused_with_a_label():
    orders = {"a": ["all other labels", ..., "..."], "b": ("x", ...)}
    features = OrthogonalFeatures(category_order=orders)
    assert reloaded(features).category_order == features.category_order == orders
