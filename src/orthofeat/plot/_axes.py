"""What all plots share: axes to draw on, and names that stay text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def get_axes(ax: "Axes | None") -> "Axes":
    """`ax`, or the axes of a new figure."""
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
    """`name` as a label that matplotlib does not take for mathematics."""
    return str(name).replace("$", r"\$")


def axis_label(name: str, unit: str) -> str:
    return as_text(f"{name} ({unit})" if unit else name)


def label_dates(axis: Any, shown: Any) -> None:
    """If these values are dates, give their axis short labels that do not overprint."""
    from matplotlib import dates

    if shown.dtype.kind == "M":
        locator = dates.AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
        axis.set_major_locator(locator)
        axis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]


def add_legend(ax: "Axes", handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    """A legend of plain text, including names that start with an underscore."""
    legend = ax.legend(handles, [" "] * len(names), **options)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(as_text(name))
