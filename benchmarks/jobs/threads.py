"""The main jobs on two threads, beside themselves on one."""

from functools import partial

import pytest
from baselines import scaled
from real_tables import FOLDER, SOURCES, load
from threadpoolctl import ThreadpoolController

from jobs import drop_ins, features, frames, models
from jobs.features import FEATURES, TABLE
from jobs.job import Job, Rival


def limited(n_threads, prepare):
    function, controller = prepare(), ThreadpoolController()

    def run():
        with controller.limit(limits=n_threads):
            function()

    return run


def automatic_fit_of_california():
    source = SOURCES["california_housing"]
    if not source.is_at_hand:
        pytest.skip(f"The files of California housing are not in {FOLDER}. Set ORTHOFEAT_DATA.")
    X, y, _, _ = load(source)
    rows = slice(scaled(len(y)))
    return partial(source.default_model().fit, X[rows], y[rows])


def jobs():
    adult = partial(frames.fit_transform, frames.AS_READ)
    for title, prepare, faster in [
        (f"{FEATURES}.fit of {TABLE}", features.fit, None),
        (f"{FEATURES}.transform of {TABLE}", features.transform, None),
        (f"{FEATURES}.fit_transform of {TABLE}", features.fit_transform, None),
        (f"{FEATURES}.transform_into of {TABLE}", features.transform_into, None),
        (
            "OrthogonalFeatures(8).transform of 20,000 x 1,000",
            partial(features.transform, 20_000, 1000, 8),
            None,
        ),
        (frames.title_of("fit_transform", frames.AS_READ), adult, 1.6),
        (f"legvander of {TABLE} at degree 20", drop_ins.vander, None),
        ("legval of 1,000,000 points at degree 100", drop_ins.legval, None),
        ("legfit of 1,000,000 points at degree 100", partial(drop_ins.legfit, 10**6, 100), None),
        (f"QuantileTransformer.transform of {TABLE}", drop_ins.quantile_method, None),
        (f"Ridge fit of {TABLE} at degree 20, choosing alpha", models.ridge_fit, None),
        (f"Logistic fit of {TABLE} at degree 20", models.logistic_fit, None),
        (f"predict of {TABLE} at degree 20", models.predict, None),
        ("Automatic fit of California housing", automatic_fit_of_california, 1.45),
    ]:
        rival = Rival("one thread", partial(limited, 1, prepare), faster)
        since = "0.2.0" if title.startswith(("legval", "legfit")) else "0.1.0"
        yield Job(f"{title}, on two threads", partial(limited, 2, prepare), [rival], since=since)
