"""The `offset` of a model: its checks, and how a fit makes it easy for the solvers.

Without a link, an offset is subtracted from the target, so that least squares needs no case for
it. With a link it stays in `Part.offset`, shifted so that the best intercept is what it would be
with no offset. Every solver can then start from `Loss.null_intercept`.
"""

import operator
from functools import partial
from typing import Any

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, Raw, Rows
from orthofeat._data.vectors import as_vector
from orthofeat._glm.losses import Loss
from orthofeat._glm.targets import Target

# The shift is only a start for the solvers, so Newton's method stops at a step this short, or after
# this many passes over the target.
_SHORTEST_STEP, _MOST_PASSES = 0.01, 50


def checked_offset(offset: Any, n_rows: int, n_outputs: int) -> Array:
    """Return an offset as finite numbers of shape (n_rows, n_outputs), or raise ValueError."""
    is_scalar = np.isscalar(offset) and not isinstance(offset, str)
    given = np.asarray(offset if is_scalar else as_vector(offset, "offset", n_rows))
    try:
        if given.dtype.kind in "cmM":
            raise TypeError(f"it has dtype {given.dtype}")
        values = given.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"offset must hold numbers and no missing values, but {error}.") from None
    values = values[:, None] if values.ndim == 1 else values
    if not is_scalar and values.shape[1:] != (n_outputs,):
        wanted = (
            "one value" if n_outputs == 1 else f"a value for each of {n_outputs} classes or targets"
        )
        raise ValueError(f"offset must have {wanted} in each row, but has shape {given.shape}.")
    if not np.isfinite(values).all():
        raise ValueError(
            "offset contains NaN, missing values or infinity. If it is the logarithm of an "
            "exposure, drop the rows whose exposure is 0."
        )
    return np.broadcast_to(values, (n_rows, n_outputs))


def with_checked_offset(n_outputs: int, part: Part[Raw]) -> Part[Raw]:
    return part._replace(offset=checked_offset(part.offset, len(part.y), n_outputs))


def with_offset_subtracted(part: Part[Raw]) -> Part[Raw]:
    """Return the part with no offset, and its target lowered by the offset that it had."""
    return part._replace(y=part.y - np.reshape(part.offset, part.y.shape), offset=None)


def _lowered(amount: float, part: Part[Raw]) -> Part[Raw]:
    return part._replace(y=part.y - amount)


def with_target_near_zero(rows: Rows[Raw], target: Target) -> tuple[Rows[Raw], Target, float]:
    """Return the rows and the summary of a target that is lowered until its range includes 0.

    The third value is the amount, which must be added to the intercept. An iterative fit could not
    see its last gains in a linear predictor that is far from 0.
    """
    amount = float(np.clip(0, target.low, target.high))
    lowered = Target(target.mean - amount, target.low - amount, target.high - amount)
    return rows.map(partial(_lowered, amount)) if amount else rows, lowered, amount


def _shifted(shift: Array, part: Part[Raw]) -> Part[Raw]:
    return part._replace(offset=part.offset + shift)


def _offset_sums(part: Part[Raw]) -> Array:
    weights = part.each_weight()
    return np.append(weights @ np.asarray(part.offset), weights.sum())


def _newton_sums(loss: Loss, intercept: Array, part: Part[Raw]) -> Array:
    """Return the gradient and the curvature of one part's summed loss in the intercepts."""
    eta, weights = intercept + part.offset, part.each_weight()
    return np.array([weights @ loss.evaluate(eta, part.y)[1], weights @ loss.curvature(eta)])


def with_shifted_offset(rows: Rows[Raw], loss: Loss, target: Target) -> tuple[Rows[Raw], Array]:
    """Return the rows with a constant added to their offset, and that constant for each output.

    The constant must be added to the intercepts that are fitted to the returned rows.
    """
    targets, intercept = rows.without_inputs(), loss.null_intercept(target)
    sums = targets.reduce(_offset_sums, operator.add)
    shift = -sums[:-1] / sums[-1]
    with np.errstate(under="ignore"):
        for _ in range(_MOST_PASSES):
            sums = targets.reduce(partial(_newton_sums, loss, intercept + shift), operator.add)
            step = loss.newton_step(*sums)
            shift = shift + step
            if np.abs(step).max() < _SHORTEST_STEP:
                break
    return rows.map(partial(_shifted, shift)), shift


def with_shifted_intercepts(coef: Array, shift: Array | float) -> Array:
    """Return the coefficients for the user's offset. Intercepts of several classes sum to zero."""
    intercepts = coef[-1] + shift - (np.mean(shift) if coef.shape[1] > 1 else 0)
    return np.vstack([coef[:-1], intercepts])
