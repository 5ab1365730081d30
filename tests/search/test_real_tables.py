import pytest
from real_tables import error_of, load, suite


@pytest.mark.parametrize("name", ["airfoil", "churn", "email", "energy", "taxi", "wages"])
def test_the_default_model_keeps_its_recorded_accuracy(data_dir, name):
    (source,) = (source for source in suite(data_dir) if source.name == name)
    split = load(data_dir, source)
    model = source.default_model().fit(split.X, split.y)
    assert error_of(model, split) <= min(1.03 * source.first_release, 1.25 * source.catboost)
