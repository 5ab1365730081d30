"""Gram blocks of columns' own terms from joint moments, at a cost independent of the degree.

With a local form, a column's terms are T.T @ b(x), where b(x) is zero at all but a few nodes. Its
non-zero entries are called taps. So the block of two columns is T1.T @ G @ T2, where the grid G is
the sum of b1(x1) b2(x2).T over the rows. Adding the rows to G is called spreading. For a column
with itself G is banded, and follows from the moments of the column's positions between each node
and the next.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from orthofeat._basis.series import tap_products
from orthofeat._columns.local import LocalForm
from orthofeat._core.arrays import FLOAT64, Array, aligned, allocate
from orthofeat._core.program import ProgramBuilder
from orthofeat._core.routine import Routine
from orthofeat._core.thread_limits import at_most_threads
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._data.table import Table
from orthofeat._features.compiler import LocalTerms, compile_positions
from orthofeat._features.plan import Plan
from orthofeat._kernels import spread

# The most nodes in one grid (64 MB). A column that would need more uses the dense product. The
# grids of all threads together stay within twice this size.
_MOST_NODES = 1 << 23
# Positions are computed for this many columns and rows at a time, and at most two such sets of
# columns are held at once. Larger sets recompute fewer positions, but take more memory.
_GROUP_COLUMNS = 8
_GROUP_ROWS = 1 << 20
# A column's taps are computed once for up to this many partner columns, provided that their grids
# have at most this many nodes in all. More partners save arithmetic, but need more cache.
_PARTNERS = 4
_PARTNER_NODES = 1 << 19

# The costs below are in nanoseconds on one core. They decide between spreading and dense products.
# The cost per row of one entry of the dense product, and of one column's position.
_DENSE_COST = 0.05
_POSITION_COST = 10.0
# The cost per row of spreading a pair of columns, indexed by how many of the two have a window, and
# the extra cost if their grid has more than _CACHED_NODES nodes and so leaves the cache.
_PAIR_COSTS = np.array([5.0, 22.0, 55.0])
_CACHE_MISS_COSTS = np.array([7.0, 4.0, 45.0])
_CACHED_NODES = 1 << 18
# The cost per pair of columns of the calls from Python, and of zeroing one node of their grid.
_CALL_COST = 60_000.0
_NODE_COST = 0.7


# Entry [p, a, b] is the coefficient of t**p in h[a] * h[b], for the hat functions h = (1 - t, t).
_HAT_PRODUCTS = np.array(
    [[[1, 0], [0, 0]], [[-2, 1], [1, 0]], [[1, -1], [-1, 1]], [[0, 0], [0, 0]]]
)


def worth_spreading(candidates: Sequence[LocalTerms], n_rows: int) -> list[LocalTerms]:
    """Return the candidates whose Gram blocks should be computed from moments.

    They are those with the most terms, and as many as minimise the estimated cost of the whole Gram
    matrix.
    """
    small_enough = (local for local in candidates if local.form.n_nodes**2 <= _MOST_NODES)
    ranked = sorted(small_enough, key=lambda local: -len(local.outputs))
    forms = [local.form for local in ranked]
    if not forms:
        return []
    sizes = np.array([len(form.degrees) for form in forms])
    lengths = np.array([form.n_nodes for form in forms])
    nodes = np.outer(lengths, lengths)
    has_window = np.array([0 if form.window is None else 1 for form in forms])
    windows = has_window[:, None] + has_window
    costs = np.array([form.contraction_cost for form in forms])
    contraction = np.minimum.outer(costs, costs)

    per_row = _PAIR_COSTS[windows] + np.where(nodes > _CACHED_NODES, _CACHE_MISS_COSTS[windows], 0)
    np.fill_diagonal(per_row, _PAIR_COSTS[0])
    spreading = n_rows * per_row + _CALL_COST + nodes * (_NODE_COST + 1.5 * contraction)
    dense = n_rows * _DENSE_COST * np.outer(sizes, sizes) * (1 - np.eye(len(sizes)) / 2)
    # A chosen column saves computing its terms, but needs its position twice and a few more sums.
    saved_per_row = [
        form.plain_cost + 0.3 * len(form.degrees) - 2 * form.pieces_cost for form in forms
    ]
    own = n_rows * (np.array(saved_per_row) - _POSITION_COST)
    savings = np.cumsum(np.tril(dense - spreading).sum(axis=1) + own)
    return ranked[: savings.argmax() + 1] if savings.max() > 0 else []


class _Task(NamedTuple):
    """One call to the kernel, which spreads the column `first` against each of its `partners`."""

    first: LocalTerms
    partners: list[LocalTerms]

    @property
    def n_nodes(self) -> int:
        return self.first.form.n_nodes * sum(partner.form.n_nodes for partner in self.partners)


def _tasks(left: Sequence[LocalTerms], right: Sequence[LocalTerms]) -> list[_Task]:
    """Return tasks that cover each pair of distinct columns from `left` and `right` once.

    The kernel needs a column with hats to come before one with a window, so the columns must
    already be in that order.
    """
    tasks: list[_Task] = []
    for place, first in enumerate(left):
        for number, partner in enumerate(right[place + 1 :] if right is left else right):
            if number:
                joined = _Task(first, [*tasks[-1].partners, partner])
                if len(joined.partners) <= _PARTNERS and joined.n_nodes <= _PARTNER_NODES:
                    tasks[-1] = joined
                    continue
            tasks.append(_Task(first, [partner]))
    return tasks


def _contract(first: LocalForm, grid: Array, second: LocalForm) -> Array:
    """Return the Gram block T1.T @ grid @ T2, multiplying in the cheaper order."""
    if first.contraction_cost <= second.contraction_cost:
        return second.from_nodes(first.from_nodes(grid).T).T
    return first.from_nodes(second.from_nodes(grid.T).T)


def _pair_blocks(positions: dict[int, Array], weights: Array | None, task: _Task) -> list[Array]:
    """Return the Gram block of a task's first column with each of its partners."""
    first = task.first.form
    grids = [aligned((first.n_nodes, p.form.n_nodes), FLOAT64) for p in task.partners]
    for grid in grids:
        grid.fill(0)
    pairs = list(zip(task.partners, grids, strict=True))
    partners = tuple((positions[p.j], p.form.window, grid) for p, grid in pairs)
    spread((positions[task.first.j], first.window), weights, partners)
    return [_contract(first, grid, partner.form) for partner, grid in pairs]


@lru_cache(32)
def _power_sums(n_nodes: int, terms: int) -> Routine:
    """Return a routine whose `project` gives the moments of the positions between nodes.

    Each interval between two nodes gets the sums of the first `terms` powers of the offset in it.
    """
    builder = ProgramBuilder()
    position = builder.load(0, to=builder.slots())
    present = builder.within(position, (-np.inf, np.inf), to=builder.slots())
    builder.pieces(position, present, (n_nodes, terms), 0.0, output=0)
    return builder.build()


def _own_block(positions: dict[int, Array], weights: Array | None, local: LocalTerms) -> Array:
    """Return the Gram block of one column's terms with themselves."""
    form, position = local.form, positions[local.j]
    products = _HAT_PRODUCTS if form.window is None else tap_products()
    terms, n_taps, _ = products.shape
    sums = np.zeros((form.n_nodes, terms))
    each = np.broadcast_to(1.0, len(position)) if weights is None else weights
    _power_sums(form.n_nodes, terms).project((position,), each, sums.reshape(1, -1))
    nodes = np.arange(form.n_nodes - n_taps + 1)
    squares, grid = np.tensordot(sums[nodes], products, 1), np.zeros((form.n_nodes,) * 2)
    for a, b in np.ndindex(n_taps, n_taps):
        grid[nodes + a, nodes + b] += squares[:, a, b]
    block = _contract(form, grid, form)
    return np.asarray((block + block.T) / 2)


def _positions(
    plan: Plan, table: Table, group: Sequence[LocalTerms], routine: Routine
) -> dict[int, Array]:
    """Return, for each column of `group`, the position of every row among its nodes."""
    out = allocate((len(table), len(group)), FLOAT64, "F")
    plan.report(routine.store(table.arrays, out), table)
    return {local.j: out[:, k] for k, local in enumerate(group)}


def _as_slice(outputs: Array) -> slice | Array:
    """Return increasing indices as a slice if they are consecutive, which is quicker to index."""
    consecutive = outputs[-1] - outputs[0] == len(outputs) - 1
    return slice(outputs[0], outputs[-1] + 1) if consecutive else outputs


def _add_block(gram: Array, rows: Array, columns: Array, block: Array) -> None:
    left, right = _as_slice(rows), _as_slice(columns)
    are_slices = isinstance(left, slice) and isinstance(right, slice)
    gram[(left, right) if are_slices else np.ix_(rows, columns)] += block


def add_moments(
    gram: Array, plan: Plan, table: Table, weights: Array | None, chosen: Sequence[LocalTerms]
) -> None:
    """Add to `gram` the blocks of all pairs of `chosen` columns, including each with itself.

    One thread computes each block, and blocks are added in a fixed order.
    """
    ordered = sorted(chosen, key=lambda local: local.form.window is not None)
    groups = [ordered[some] for some in row_slices(len(ordered), _GROUP_COLUMNS)]
    routines = [compile_positions(plan.columns, plan.names, group) for group in groups]
    for rows in row_slices(len(table), _GROUP_ROWS if len(groups) == 1 else _GROUP_ROWS // 2):
        block = table[rows]
        some = None if weights is None else np.require(weights[rows], FLOAT64, ["C", "A"])
        for a, left in enumerate(groups):
            left_positions = _positions(plan, block, left, routines[a])
            with at_most_threads(2 * _MOST_NODES // max(local.form.n_nodes for local in left) ** 2):
                blocks = parallel_map(partial(_own_block, left_positions, some), left, np.inf)
            for local, own in zip(left, blocks, strict=True):
                _add_block(gram, local.outputs, local.outputs, own)
            _add_pairs(gram, left_positions, some, _tasks(left, left))
            for right, routine in zip(groups[a + 1 :], routines[a + 1 :], strict=True):
                _add_pairs(
                    gram,
                    left_positions | _positions(plan, block, right, routine),
                    some,
                    _tasks(left, right),
                )


def _add_pairs(
    gram: Array, positions: dict[int, Array], weights: Array | None, tasks: list[_Task]
) -> None:
    """Run the tasks in parallel, and add each block and its transpose to `gram`."""
    with at_most_threads(2 * _MOST_NODES // max((task.n_nodes for task in tasks), default=1)):
        results = parallel_map(partial(_pair_blocks, positions, weights), tasks, np.inf)
    for (first, partners), blocks in zip(tasks, results, strict=True):
        for partner, block in zip(partners, blocks, strict=True):
            _add_block(gram, first.outputs, partner.outputs, block)
            _add_block(gram, partner.outputs, first.outputs, block.T)


def gram_error(plan: Plan, n_rows: int) -> float:
    """Return the backward error of a Gram matrix from moments, relative to the features' size.

    That Gram matrix is the exact one of slightly different features. The result says how far those
    are from the true features, and is 0 if the moments are exact or unused.
    """
    chosen = worth_spreading(plan.local_terms, n_rows)
    return max((local.form.node_error for local in chosen), default=0.0)
