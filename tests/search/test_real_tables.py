from real_tables import error_of, geometric_mean, load, suite

QUICK = {"airfoil", "churn", "email", "energy", "taxi", "wages"}


def test_the_default_model_keeps_its_accuracy(data_dir):
    over_first_release = []
    for source in (source for source in suite(data_dir) if source.name in QUICK):
        split = load(data_dir, source)
        error = error_of(source.default_model().fit(split.X, split.y), split)
        assert error <= 1.25 * source.catboost, source.name
        over_first_release.append(error / source.first_release)
    assert len(over_first_release) == len(QUICK)
    assert geometric_mean(over_first_release) <= 0.97
