"""The models that the automatic ones are compared with. Each runs on one thread."""

import time
import warnings
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
from real_tables import error_of, load
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

BOOSTING_CATEGORIES = 255
CACHE = joblib.Memory(Path(__file__).parents[1] / ".accuracy_cache", verbose=0)


class Outcome(NamedTuple):
    error: float
    seconds: float  # of CPU time, for the fit


def run(model, split, **fit_parameters):
    with threadpool_limits(1):
        start = time.process_time()
        model.fit(split.X, split.y, **fit_parameters)
        seconds = time.process_time() - start
        return Outcome(error_of(model, split), seconds)


def _with_inputs(split, convert):
    return split._replace(X=convert(split.X), X_test=convert(split.X_test))


def with_few_categories(split):
    """Columns with more categories than scikit-learn's boosting takes are given as codes."""

    def coded(X):
        categorical = X.select_dtypes("category")
        many = [c for c in categorical if len(X[c].cat.categories) > BOOSTING_CATEGORIES]
        return X.assign(**{c: X[c].cat.codes for c in many})

    return _with_inputs(split, coded)


def boosting(source, split, loss=None, quantile=None):
    """scikit-learn's default, unless a loss is given."""
    model = HistGradientBoostingClassifier if source.has_classes else HistGradientBoostingRegressor
    options = {"loss": loss, "quantile": quantile} if loss else {}
    return run(model(random_state=0, **options), with_few_categories(split))


def lightgbm(source, split):
    """The lower error of the default fit and of an early-stopped one, with the latter's time."""
    import lightgbm

    kind = lightgbm.LGBMClassifier if source.has_classes else lightgbm.LGBMRegressor
    settings = {"random_state": 0, "n_jobs": 1, "verbose": -1}
    X, y, cut = split.X, split.y, len(split.y) * 9 // 10
    stopped = run(
        kind(n_estimators=1000, **settings),
        split._replace(X=X.iloc[:cut], y=y.iloc[:cut]),
        eval_set=[(X.iloc[cut:], y.iloc[cut:])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    return stopped._replace(error=min(stopped.error, run(kind(**settings), split).error))


@CACHE.cache
def gaussian_process(split):
    """A squared exponential kernel with a length for each input, tuned on the first 300 rows."""
    split = _with_inputs(split, StandardScaler().fit(split.X).transform)
    kernel = ConstantKernel(1, (1e-2, 1e6)) * RBF(np.ones(split.X.shape[1]), (1e-2, 1e4))
    model = GaussianProcessRegressor(kernel + WhiteKernel(1e-4, (1e-10, 1)), normalize_y=True)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tuning = run(model, split._replace(X=split.X[:300], y=split.y[:300]))
    final = run(model.set_params(kernel=model.kernel_, optimizer=None), split)
    return final._replace(seconds=tuning.seconds + final.seconds)


@CACHE.cache
def catboost_error(source, seed):
    """Return default CatBoost's test error. A fit can take minutes, so it is kept on disk."""
    import catboost

    split = load(source, seed)
    labels = list(split.X.select_dtypes("category"))
    split = _with_inputs(split, lambda X: X.assign(**{c: X[c].cat.codes for c in labels}))
    kind = catboost.CatBoostClassifier if source.has_classes else catboost.CatBoostRegressor
    model = kind(random_seed=0, thread_count=1, verbose=0, allow_writing_files=False)
    return run(model, split, cat_features=labels).error
