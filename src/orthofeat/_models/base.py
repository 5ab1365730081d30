"""What the regressor and the classifier share: the course of a fit, and the linear predictor."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from orthofeat._core.arrays import Array
from orthofeat._core.estimator import VersionedPickle, all_or_nothing, require_fitted
from orthofeat._core.lazy import LazyOnDask
from orthofeat._core.limits import check_degree
from orthofeat._features.frames import as_table_like
from orthofeat._features.operator import FeatureOperator
from orthofeat._features.terms import POLYNOMIAL, Terms
from orthofeat._features.transformer import OrthogonalFeatures, note_columns, read_table
from orthofeat._models.auto.recipe import Design, design_features
from orthofeat._models.folds import make_folds, seed_from
from orthofeat._models.importances import term_importances
from orthofeat._models.linalg import blas_threads_for
from orthofeat._models.losses import Loss
from orthofeat._models.problem import Problem
from orthofeat._models.progress import Progress
from orthofeat._models.selection import choose_solver, cross_validate, single_candidate
from orthofeat._models.solver import Options
from orthofeat._models.targets import Target
from orthofeat._rows import Rows, open_rows
from orthofeat._weights import weigh

DEFAULT_MAX_ITER = 1000
DEFAULT_TOL = 1e-8


def _candidates(values: Any, name: str, check: Callable[[Any], Any]) -> list[Any]:
    listed = [check(value) for value in (values if isinstance(values, Iterable) else [values])]
    if not listed:
        raise ValueError(f"{name} is an empty list; give at least one candidate.")
    return list(dict.fromkeys(listed))


def _check_alpha(alpha: Any) -> float:
    if not isinstance(alpha, Real) or not 0 <= float(alpha) < np.inf:
        raise ValueError(f"alpha must be a finite number, 0 or more, got {alpha!r}.")
    return float(alpha)


def _up_to_degree(terms: Terms, degree: int | None) -> Array:
    """The outputs that remain when each column's own polynomials stop at `degree`."""
    if degree is None:
        return np.arange(terms.size)
    own = (terms.kinds == POLYNOMIAL) & (terms.n_factors == 1)
    return np.flatnonzero(~own | (terms.degrees[:, 0] <= degree))


class OrthogonalModel(VersionedPickle, LazyOnDask, BaseEstimator):
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "features": [StrOptions({"auto"}), OrthogonalFeatures],
        "degree": [
            Interval(Integral, 0, None, closed="left"),
            list,
            tuple,
            range,
            np.ndarray,
            None,
        ],
        "alpha": [StrOptions({"auto"}), Interval(Real, 0, None, closed="left"), "array-like"],
        "l1_ratio": [Interval(Real, 0, 1, closed="both")],
        "cv": [Interval(Integral, 2, None, closed="left"), HasMethods("split"), Iterable],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
        "tol": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
    }

    def _read_target(self, rows: Rows) -> tuple[Rows, Target, Sequence[Loss]]:
        """The rows with y encoded, its summary, and the losses to choose from."""
        raise NotImplementedError

    def _keep_coefficients(self, coef: Array) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the features and the coefficients, choosing among any candidates.

        Parameters
        ----------
        X : array, memmap, data frame or Dask collection of shape (n_samples, n_features)
        y : array_like of shape (n_samples,)
        sample_weight : array_like of shape (n_samples,), default=None
            Whole weights count as repeated rows, so ``features="auto"`` takes them for more
            data. If they are survey weights or exposures, divide them by their mean.
        """
        self._validate_params()
        if y is None:
            raise ValueError(
                f"This {type(self).__name__} requires y to be passed, but the target y is None."
            )
        with all_or_nothing(self), closing(Progress(bool(self.verbose))) as progress:
            self._fit(open_rows(as_table_like(X, self), y, sample_weight), progress)
        return self

    def _fit(self, rows: Rows, progress: Progress) -> None:
        degrees: list[Any] = [None]
        if self.degree is not None:
            degrees = _candidates(self.degree, "degree", check_degree)
        alphas = None
        if not isinstance(self.alpha, str):
            alphas = _candidates(self.alpha, "alpha", _check_alpha)
        seed = seed_from(self.random_state)
        features, problem, design, count = self._fit_features(rows, degrees, seed, progress)
        if design is not None and alphas is None and not self.l1_ratio:
            # The search has weighed the evidence for alpha. Folds only look near it.
            by_folds = len(degrees) > 1 or not isinstance(self.cv, Integral)
            alphas = design.alpha_candidates(by_folds)

        if self.degree is None and isinstance(features.degree, Integral):
            degrees = [features.degree]
        outputs = {degree: _up_to_degree(problem.plan.terms, degree) for degree in degrees}
        searching = alphas is None or len(alphas) * len(degrees) > 1
        folds = make_folds(self.cv, problem.rows, seed) if searching else None
        options = Options(float(self.l1_ratio), int(self.max_iter), self.tol, progress.count_pass)
        solver = choose_solver(problem, folds, options)
        with blas_threads_for(problem.plan.size):
            if alphas is None or searching:
                results, converged = cross_validate(solver, outputs, alphas, count, progress)
            else:
                estimated = design is not None and alphas == [design.alpha]
                scores = design.scores if design is not None and estimated else (np.nan, np.nan)
                results, converged = single_candidate(degrees[0], alphas[0], *scores), True
            best = results["params"][results["rank_test_score"].argmin()]
            progress.start("solving", 1)
            solution = solver.solve(outputs[best["degree"]], best["alpha"])
            problem = problem.with_outputs(outputs[best["degree"]])
            self.term_importances_ = term_importances(problem, solution.coef, seed)
            progress.advance()
        if not (converged and solution.converged):
            warnings.warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} iterations"
                f"{' during cross-validation' * solution.converged}. Raise max_iter, tol or alpha.",
                ConvergenceWarning,
                stacklevel=3,
            )
        if self.degree is not None:
            features = features._with_plan(problem.plan).set_params(degree=best["degree"])
        self.features_, self.degree_, self.alpha_ = features, features.degree, best["alpha"]
        self.loss_, self.n_iter_, self.cv_results_ = problem.loss.name, solution.n_iter, results
        self._keep_coefficients(solution.coef)

    def _fit_features(
        self, rows: Rows, degrees: list[Any], seed: int, progress: Progress
    ) -> tuple[OrthogonalFeatures, Problem, Design | None, int]:
        """Features at the highest degree, their problem, any search's result, and the rows."""
        index = note_columns(self, rows)
        rows, weighting = weigh(rows)
        rows, target, losses = self._read_target(rows)
        design = None
        if isinstance(self.features, str):
            design = design_features(rows, weighting, index, target, losses, seed, progress)
        features = clone(self.features) if design is None else design.features
        if self.degree is not None:
            features.set_params(degree=max(degrees))
        progress.start("fitting mappings", 1)
        rows = features._fit_rows(rows, weighting)
        progress.advance()
        loss = losses[0]
        if design is not None:
            features, loss = design.within_budget(features), design.loss
        return features, Problem(rows, features._plan, loss, target), design, weighting.count

    def _linear_predictor(self, X: Any) -> Array:
        """A column for each output. Features whose weights are all zero are not computed."""
        require_fitted(self, "coef_")
        plan = self.features_._fitted_plan()
        weights: Array = np.atleast_2d(self.coef_)
        if weights.ndim != 2 or weights.shape[1] != plan.size:
            raise ValueError(
                f"coef_ has shape {np.shape(self.coef_)}, but features_ has {plan.size} outputs."
            )
        used = np.asarray(weights.any(axis=0))
        if not used.all():
            plan, weights = plan.pruned(used), weights[:, used]
        eta = FeatureOperator(plan, read_table(self, plan, X))._matmat(weights.T)
        eta += self.intercept_
        return eta

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self.features, "handle_missing", None) != "error"
        return tags
