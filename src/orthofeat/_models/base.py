"""The fitting procedure that the regressor and the classifier share.

A fit reads the target and fits the features, or has the search choose them (`_set_up`). It then
compares the candidates for `degree` and `alpha` and solves for the coefficients (`_solve`). Last,
it stores a summary of the training rows, from which the model is explained.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from orthofeat._columns.outputs import POLYNOMIAL
from orthofeat._core.annotations import AnyTable, Offset, PerRow
from orthofeat._core.arrays import Array
from orthofeat._core.limits import check_degree
from orthofeat._core.progress import Progress
from orthofeat._core.thread_limits import blas_threads_for
from orthofeat._data.frames import as_table_like
from orthofeat._data.groups import with_numbered_groups
from orthofeat._data.rows import Part, Raw, Rows
from orthofeat._data.sources import open_rows
from orthofeat._data.table import Table
from orthofeat._data.weights import Weighting, weigh
from orthofeat._estimator.conventions import all_or_nothing, note_columns
from orthofeat._estimator.foreign import HasMethods, Interval, StrOptions
from orthofeat._features.labels import dominant_labels
from orthofeat._features.learning import Goal
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._features.problems import problem_of
from orthofeat._features.transformer import (
    COLUMN_CONSTRAINTS,
    OrthogonalFeatures,
    fit_to_rows,
    plan_of,
    with_plan,
)
from orthofeat._glm.cone import Cone
from orthofeat._glm.folds import Folds, bind_splitter, make_folds, seed_from
from orthofeat._glm.losses import Loss
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.posterior import is_affordable
from orthofeat._glm.problem import Problem
from orthofeat._glm.selection import cross_validate, single_candidate
from orthofeat._glm.solver import Solution, Solver, SolverOptions
from orthofeat._glm.solver_choice import choose_solver
from orthofeat._glm.targets import Target
from orthofeat._models import calibration
from orthofeat._models.bounds import check_terms, cone_of
from orthofeat._models.fitted import FittedModel
from orthofeat._models.offsets import (
    with_shifted_intercepts,
    with_shifted_offset,
    with_target_near_zero,
)
from orthofeat._models.pilot import scaled_loss
from orthofeat._models.summary import Precision, summarise
from orthofeat._models.view import ModelView
from orthofeat._search.constraints import MOST_COLUMNS, Constraints
from orthofeat._search.course import Task, find_recipe
from orthofeat._search.recipe import Recipe

DEFAULT_MAX_ITER, DEFAULT_TOL = SolverOptions.max_iter, SolverOptions.tol


def _candidates(values: Any, name: str, check: Callable[[Any], Any]) -> list[Any]:
    """Return the distinct checked values of the parameter `name`, a scalar or an iterable."""
    listed = [check(value) for value in (values if isinstance(values, Iterable) else [values])]
    if not listed:
        raise ValueError(f"{name} is an empty list; give at least one candidate.")
    return list(dict.fromkeys(listed))


def _check_alpha(alpha: Any) -> float:
    if not isinstance(alpha, Real) or not 0 <= float(alpha) < np.inf:
        raise ValueError(f"alpha must be a finite number, 0 or more, got {alpha!r}.")
    return float(alpha)


def _outputs_by_degree(features: OrthogonalFeatures, degrees: list[int] | None) -> dict[Any, Array]:
    """Return, for each candidate degree, the numbers of the outputs that it keeps.

    A candidate drops the columns' own polynomials above its degree. If `degrees` is None, there is
    one candidate, which keeps all outputs.
    """
    plan = plan_of(features)
    terms = plan.terms
    if degrees is None:
        key = features.degree if isinstance(features.degree, Integral) else None
        return {key: np.arange(terms.size)}
    is_own_polynomial = (terms.kinds == POLYNOMIAL) & (terms.n_factors == 1)
    output_degrees = terms.true_degrees(plan.columns)[:, 0]
    return {
        degree: np.flatnonzero(~is_own_polynomial | (output_degrees <= degree))
        for degree in degrees
    }


class _Given(NamedTuple):
    """The rows that `fit` was given, and how they are to be split."""

    rows: Rows[Raw]
    cv: Any  # a number of folds, or pairs of training and held-out row numbers
    has_groups: bool
    seed: int

    @property
    def has_own_folds(self) -> bool:
        """Whether the user has said which rows are new, so that random folds will not do."""
        return self.has_groups or not isinstance(self.cv, Integral)

    def folds(self, rows: Rows[Any]) -> Folds:
        return make_folds(self.cv, rows, self.has_groups, self.seed)


class _Setup(NamedTuple):
    """The fitted features, encoded rows, loss and constraints that a fit solves with."""

    features: OrthogonalFeatures
    plan: Plan  # the plan for `rows`: that of `features`, with any learnt lookups cross-fitted
    rows: Rows[Table]
    weighting: Weighting
    loss: Loss
    target: Target
    cone: Cone
    recipe: Recipe | None  # the search's result, or None for the user's own features
    shift: Array | float  # what the intercepts lack, since the offset or y was shifted

    def problem(self) -> Problem:
        """Return the optimisation problem for the coefficients of all outputs."""
        return problem_of(self.plan, self.rows, self.loss, self.target, self.cone)

    def calibrated(
        self, given: _Given, outputs: Array, coef: Array, penalty: Penalty, has_folds: bool
    ) -> Array:
        """Return the coefficients of a quantile's `outputs`, with the level set for new rows."""
        problem, recipe = self.problem().with_outputs(outputs), self.recipe
        if recipe is not None:
            assert recipe.held_out is not None
            matrix = FeatureMatrix(self.plan.select(outputs), recipe.held_out.X)
            part = Part(matrix, *recipe.held_out[1:])
            coef = calibration.by_held_out_rows(problem, coef, part)
            coef[:-1][np.isin(self.plan.terms.columns[outputs, 0], recipe.margins)] = 1
            return coef
        is_short = self.weighting.count < calibration.ENOUGH_ROWS_PER_FEATURE * len(outputs)
        if given.has_own_folds or (has_folds and is_short):
            folds = given.folds(problem.rows)
            return calibration.by_folds(problem, coef, folds, penalty, not given.has_own_folds)
        return calibration.by_own_rows(problem, coef)

    def precision(
        self, solver: Solver, outputs: Array, alpha: float, coef: Array
    ) -> Precision | None:
        """Return what the confidence bands are computed from, or None if there are no bands.

        A model has no bands if it has an L1 penalty, or so many features that the bands would cost
        more than the fit.
        """
        has_l1 = alpha * solver.options.l1_ratio > 0
        if has_l1 or not is_affordable(solver.problem.with_outputs(outputs)):
            return None
        recipe, hessians = self.recipe, None
        if recipe is not None and recipe.start is not None:
            hessians = recipe.start.of_outputs(outputs).hessians
        if hessians is None:
            hessians = solver.hessians(outputs, coef, alpha)
        precision = Precision(hessians, coef, alpha, self.loss, self.target, self.weighting)
        if recipe is None:
            return precision
        lookups = list(recipe.lookups.values())
        return precision._replace(
            noise=recipe.noise, penalty_factors=recipe.penalty_factors, lookups=lookups
        )


class _Solved(NamedTuple):
    """The result of comparing the candidates and fitting the best one to all rows."""

    features: OrthogonalFeatures  # the features, with the outputs of every candidate degree
    results: dict[str, Any]  # the scores of all candidates, for `cv_results_`
    best: dict[str, Any]  # the degree and alpha of the best candidate
    solution: Solution
    precision: Precision | None  # the input for confidence bands, or None if there are none


class OrthogonalModel(FittedModel):
    """The base class that fits both estimators. Subclasses supply the target and the losses."""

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
        **COLUMN_CONSTRAINTS,
        "monotonic_cst": ["array-like", dict, None],
        "interaction_cst": [list, tuple, StrOptions(set(MOST_COLUMNS)), None],
    }

    # With metadata routing, groups reach `fit` without being requested, as they reach a splitter.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}

    def _weigh(self, rows: Rows[Raw]) -> tuple[Rows[Raw], Weighting]:
        """Return the rows with checked weights, and how many rows the weights stand for."""
        return weigh(rows)

    def _read_target(self, rows: Rows[Raw], count: int) -> tuple[Rows[Raw], Target, Sequence[Loss]]:
        """Return the rows with y encoded, a summary of y, and the losses to choose from.

        `count` is the number of rows that the weights stand for.
        """
        raise NotImplementedError

    def _as_scored(self, problem: Problem) -> Problem:
        """Return `problem` with a loss that scores the values that `predict` returns."""
        return problem

    def _keep_coefficients(self, coef: Array) -> None:
        """Set `coef_` and `intercept_` from the solver's coefficients.

        `coef` has a column for each output of the loss, and the intercept in its last row.
        """
        raise NotImplementedError

    def fit(
        self,
        X: AnyTable,
        y: PerRow,
        sample_weight: PerRow | None = None,
        *,
        offset: Offset = None,
        groups: PerRow | None = None,
    ) -> Self:
        """Fit the features and the coefficients, choosing among any candidates.

        Parameters
        ----------
        X : array_like, data frame, Dask collection, polars LazyFrame or pyarrow dataset
            The training table. An array may be a memmap.
        y : array_like of shape (n_samples,) or str
            The target. For a LazyFrame or a dataset, it is the name of a column of `X`, which is
            then not used as an input. A ridge on squared error with your own features also takes
            several targets, as a matrix or a list of names.
        sample_weight : array_like of shape (n_samples,) or str, default=None
            The weight of each row. For a LazyFrame or a dataset, it is the name of a column of `X`,
            which is then not used as an input. With your own features, whole-number weights count
            as repeated rows. With ``features="auto"`` only the ratios of the weights matter, unless
            they are the counts of the classes in a contingency table.
        offset : array_like of shape (n_samples,) or str, default=None
            A known part of each row's linear predictor, such as ``log(exposure)`` under a log link.
            With three or more classes it has a column for each. For a LazyFrame or a dataset, it is
            the name of a column, or a list of names for the classes.
        groups : array_like of shape (n_samples,) or str, default=None
            The group of each row, if new rows will come from new groups. Terms, penalties and
            scores are then for such rows. A splitter in `cv` gets the groups too. For a LazyFrame
            or a dataset, it is the name of a column.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._validate_params()
        self._refuse_conflicts()
        if y is None:
            raise ValueError(
                f"This {type(self).__name__} requires y to be passed, but the target y is None."
            )
        with all_or_nothing(self), closing(Progress(bool(self.verbose))) as progress:
            rows = open_rows(as_table_like(X, self), y, sample_weight, offset=offset, groups=groups)
            self._has_offset, cv = offset is not None, bind_splitter(self.cv, rows, X, y, groups)
            if has_groups := groups is not None:
                rows = rows.map(with_numbered_groups)
            self._fit(_Given(rows, cv, has_groups, seed_from(self.random_state)), progress)
        return self

    def _refuse_conflicts(self) -> None:
        """Refuse parameters that cannot go together, whatever the data are."""
        signs = self.monotonic_cst
        signs = list(signs.values()) if isinstance(signs, dict) else signs
        if self.l1_ratio and np.any(signs):
            raise ValueError(f"monotonic_cst needs l1_ratio=0, got l1_ratio={self.l1_ratio:g}.")
        if isinstance(self.features, str):
            return
        for name, default in OrthogonalFeatures().get_params().items():
            if name in COLUMN_CONSTRAINTS and repr(getattr(self, name)) != repr(default):
                raise ValueError(
                    f"{name} is for features='auto'. With your own features, give it to them."
                )

    def _fit(self, given: _Given, progress: Progress) -> None:
        """Fit the model to the opened rows, and set all fitted attributes."""
        degrees = None if self.degree is None else _candidates(self.degree, "degree", check_degree)
        alphas = None
        if not isinstance(self.alpha, str):
            alphas = _candidates(self.alpha, "alpha", _check_alpha)
        degree = None if degrees is None else max(degrees)
        setup = self._set_up(given, degree, progress)
        plan, outputs = plan_of(setup.features), _outputs_by_degree(setup.features, degrees)
        with blas_threads_for(plan.size - len(dominant_labels(plan))):
            features, results, best, solution, precision = self._solve(
                given, setup, outputs, alphas, progress
            )
            if degrees is not None:
                plan = plan_of(features)
                chosen = plan.with_terms(plan.terms.take(outputs[best["degree"]]))
                features = with_plan(features, chosen).set_params(degree=best["degree"])
                if not chosen.suits_families:  # ties that spoil a high degree may spare a low one
                    setup = self._set_up(given, best["degree"], progress)
                    outputs = _outputs_by_degree(setup.features, None)
                    features, _, _, solution, precision = self._solve(
                        given, setup, outputs, [best["alpha"]], progress
                    )
            self.features_, self.degree_, self.alpha_ = features, features.degree, best["alpha"]
            self.loss_, self.n_iter_, self.cv_results_ = setup.loss.name, solution.n_iter, results
            self._keep_coefficients(with_shifted_intercepts(solution.coef, setup.shift))
            if len(np.atleast_2d(self.coef_)) != solution.coef.shape[1]:
                precision = None  # Classes of zero weight were not fitted, so there are no bands.
            with np.errstate(under="ignore"):
                summary, sample = summarise(features, setup.rows, given.seed, precision)
                summary.keep_in(self)
                self.term_importances_ = ModelView(self).importances(sample)
        progress.advance()

    def _set_up(self, given: _Given, degree: int | None, progress: Progress) -> _Setup:
        """Read the target, and fit the user's features or search for some.

        If `degree` is given, it replaces the degree of the features.
        """
        index = note_columns(self, given.rows.template)
        constraints = Constraints.read(self.monotonic_cst, self.interaction_cst, index)
        rows, weighting = self._weigh(given.rows)
        rows, target, losses = self._read_target(rows, weighting.count)
        if constraints.signs and len(getattr(self, "classes_", ())) > 2:
            raise ValueError(
                f"monotonic_cst is for one output, but y has {len(self.classes_)} classes. Leave "
                "it out, or fit one class against the rest."
            )
        shift: Array | float = 0.0
        if self._has_offset and losses[0].has_link:
            rows, shift = with_shifted_offset(rows, losses[0], target)
        elif losses[0].has_scale:
            rows, target, shift = with_target_near_zero(rows, target)
        if isinstance(self.features, str):
            parameters = {name: getattr(self, name) for name in COLUMN_CONSTRAINTS}
            folds = given.folds(rows) if given.has_own_folds else None
            task = Task(
                rows,
                weighting,
                index,
                target,
                losses,
                folds,
                parameters,
                degree,
                constraints,
                given.seed,
            )
            recipe = find_recipe(task, progress)
            plan = plan_of(recipe.features)
            cone = cone_of(plan, constraints)
            return _Setup(
                recipe.features,
                plan,
                recipe.rows,
                weighting,
                recipe.loss,
                target,
                cone,
                recipe,
                shift,
            )
        features = clone(self.features)
        if degree is not None:
            features.set_params(degree=degree)
        progress.start("fitting mappings", 1)
        goal = Goal(target, losses[0], given.has_groups)
        encoded, plan = fit_to_rows(features, rows, weighting, goal, cross_fits=True)
        progress.advance()
        if self.monotonic_cst is not None or self.interaction_cst is not None:
            check_terms(plan_of(features), constraints)
        cone = cone_of(plan_of(features), constraints)
        setup = _Setup(features, plan, encoded, weighting, losses[0], target, cone, None, shift)
        if setup.loss.has_scale:
            setup = setup._replace(
                loss=scaled_loss(setup.problem(), plan, encoded, weighting.count)
            )
        return setup

    def _solve(
        self,
        given: _Given,
        setup: _Setup,
        outputs: dict[Any, Array],
        alphas: list[float] | None,
        progress: Progress,
    ) -> _Solved:
        """Choose the best candidate degree and alpha, and fit it to all rows.

        `outputs` maps each candidate degree to its outputs. `alphas` is None for "auto".
        """
        recipe, start = setup.recipe, None
        if recipe is not None and alphas is None and not self.l1_ratio:
            alphas, start = [recipe.alpha], recipe.start

        problem, solver, converged = setup.problem(), None, True
        options = SolverOptions(
            float(self.l1_ratio), int(self.max_iter), self.tol, progress.count_pass
        )
        if has_folds := alphas is None or len(alphas) * len(outputs) > 1:
            solver = choose_solver(problem, given.folds(problem.rows), options)
            compared = {
                key: recipe.for_folds(each) if recipe else each for key, each in outputs.items()
            }
            results, converged = cross_validate(
                solver, compared, alphas, setup.weighting.count, progress
            )
        else:
            assert alphas is not None
            results = single_candidate(next(iter(outputs)), alphas[0])
        best = results["params"][results["rank_test_score"].argmin()]
        chosen, alpha = outputs[best["degree"]], best["alpha"]
        if recipe is not None:
            recipe = recipe.for_penalty(alpha, options.l1_ratio, has_folds)
            alpha, best = recipe.alpha, best | {"alpha": recipe.alpha}
            setup = setup._replace(
                features=recipe.features, plan=plan_of(recipe.features), recipe=recipe
            )
            if recipe.lookups:  # the folds were solved without them
                problem, solver, start = setup.problem(), None, start and recipe.start
        solver = solver or choose_solver(problem, None, options, start)
        progress.start("solving", 1)
        solution = solver.solve(chosen, alpha, start)
        if recipe is not None:
            total = None if has_folds else self._as_scored(problem).total_loss(solution.coef)
            results |= recipe.scores(results, None if total is None else total.loss / total.weight)
        if not (converged and solution.converged):
            self._warn_not_converged(solution)
        precision = setup.precision(solver, chosen, alpha, solution.coef)
        if setup.loss.has_level:
            penalty = Penalty.elastic_net(alpha, options.l1_ratio, len(chosen))
            coef = setup.calibrated(given, chosen, solution.coef, penalty, has_folds)
            solution = solution._replace(coef=coef)
        return _Solved(setup.features, results, best, solution, precision)

    def _warn_not_converged(self, solution: Solution) -> None:
        """Warn that the final fit, or a fit during cross-validation, did not converge."""
        if solution.converged or solution.n_iter >= self.max_iter:
            when = " during cross-validation" if solution.converged else ""
            problem = f"in max_iter={self.max_iter} iterations{when}. Raise max_iter, tol or alpha."
        else:
            problem = (
                "to the optimum, since the features or the target are too badly scaled for "
                "float64. Lower the degree, raise alpha, or use a family that is better scaled."
            )
        message = f"{type(self).__name__} did not converge {problem}"
        warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = getattr(self.features, "handle_missing", None) != "error"
        return tags
