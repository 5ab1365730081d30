"""Helpers for all plots: creating axes, and labelling them with plain text and dates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def get_axes(ax: "Axes | None") -> "Axes":
    """Return `ax`, or the axes of a new figure if it is None."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "orthofeat.plot needs matplotlib. Install it with: pip install matplotlib"
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def as_text(name: object) -> str:
    """Return `name` as a string with dollar signs escaped, so matplotlib sees no mathematics."""
    return str(name).replace("$", r"\$")


def axis_label(name: str, unit: str) -> str:
    return as_text(f"{name} ({unit})" if unit else name)


def label_dates(axis: Any, shown: Any) -> None:
    """Give `axis` short date labels that do not overlap, if the values `shown` are dates."""
    from matplotlib import dates

    if shown.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def add_legend(ax: "Axes", handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """Add a legend of plain text. It includes names that start with an underscore."""
    # matplotlib hides labels that start with an underscore, so the texts are set afterwards.
    legend = ax.legend(handles, [" "] * len(names), **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(as_text(name))
