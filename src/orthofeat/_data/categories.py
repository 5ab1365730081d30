"""Which labels of a column get outputs, and in what order."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from orthofeat._data.cells import as_instant, is_gap, plain_label, shown_cell
from orthofeat._data.labels import LabelIndex
from orthofeat._data.readers import LabelReader

# The fewest rows that a label needs to be kept, in a column that looks like an identifier.
# A lower limit would give more features, each fitted to fewer rows.
IDENTIFIER_ROWS = 10


class Categories(NamedTuple):
    """The labels that `fit` kept for a categorical column, and so their codes."""

    frequent: list[Any]  # labels with a code of their own, which is their position in this list
    rare: list[Any]  # labels that share the code ``len(frequent)``
    is_partial: bool = False  # whether other labels were seen, and dropped

    @property
    def n_codes(self) -> int:
        return len(self.frequent) + (1 if self.rare else 0)

    def reader(self, has_gaps: bool | None = None) -> LabelReader:
        """Return a reader for these labels. `has_gaps` says whether `fit` saw gaps, if known."""
        codes = {label: float(code) for code, label in enumerate(self.frequent)}
        shared = dict.fromkeys(self.rare, float(len(self.frequent)))
        return LabelReader(codes | shared, self.is_partial, has_gaps)


class Pooling(NamedTuple):
    """The limits that decide which labels are rare, as in scikit-learn's ``OneHotEncoder``."""

    min_frequency: float | None = None
    max_categories: int | None = None

    def split(self, labels: list[Any], counts: Mapping[Any, float], n_rows: int) -> Categories:
        """Split `labels` by their weighted `counts` into frequent and rare, in the same order."""
        least, most = self
        sizes = np.array([counts.get(label, 0) for label in labels], np.float64)
        if least is not None and not isinstance(least, Integral):
            least *= n_rows
        is_rare = sizes < (least or 0) * (1 - 1e-12)
        if most is not None and most < np.count_nonzero(~is_rare) + 1:
            is_rare[np.argsort(sizes, kind="stable")[: len(labels) - most + 1]] = True
        pairs = list(zip(labels, is_rare.tolist(), strict=True))
        return Categories([a for a, rare in pairs if not rare], [a for a, rare in pairs if rare])


def in_default_order(labels: Iterable[Any]) -> list[Any]:
    """Return the labels sorted by value, or by their text if they cannot be compared."""
    labels = list(labels)
    try:
        return sorted(labels)
    except TypeError:
        return sorted(labels, key=str)


def in_given_order(name: str, labels: list[Any], given: Sequence[Any]) -> list[Any]:
    """Return the user's order `given` as a list, with any ``...`` replaced by unlisted labels.

    If there is no ``...``, it is an error for `given` to omit any of `labels`.
    """
    if isinstance(given, str | set | frozenset) or not isinstance(given, Iterable):
        raise ValueError(f"category_order for column {name!r} must be a list, got {given!r}.")
    # Gaps are skipped, since an order often comes from unique().
    order = [as_instant(plain_label(label)) for label in given if not is_gap(label)]
    index = LabelIndex(dict.fromkeys(order, 0.0))
    if len(index.codes) != len(order):
        raise ValueError(f"category_order lists a category of column {name!r} twice.")
    omitted = [label for label in labels if len(index.candidates(label)) != 1]
    if ... in index.codes:
        place = next(k for k, label in enumerate(order) if label is ...)
        return order[:place] + omitted + order[place + 1 :]
    if omitted:
        shown = ", ".join(map(shown_cell, omitted[:5]))
        raise ValueError(
            f"category_order for column {name!r} lacks [{shown}]. List them, or add ... to "
            "stand for all others."
        )
    return order
