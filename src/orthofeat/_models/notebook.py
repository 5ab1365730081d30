"""The table of terms that a notebook shows for a fitted model, below scikit-learn's diagram."""

import html
from collections.abc import Mapping

_SHOWN_TERMS = 10


def terms_table(importances: Mapping[str, float]) -> str:
    """Return an HTML table of the most important terms, with a bar for each.

    `importances` must be sorted with the largest first.
    """
    shown = list(importances.items())[:_SHOWN_TERMS]
    if not shown:
        return ""
    largest = shown[0][1] or 1.0
    rows = "".join(
        f'<tr><td style="text-align:left">{html.escape(name)}</td><td>{size:.3g}</td>'
        f'<td><div style="height:0.8em;width:{8 * size / largest:.2f}em;background:#3b7dd8"></div>'
        "</td></tr>"
        for name, size in shown
    )
    caption = f"The {len(shown)} largest of {len(importances)} terms"
    return (
        f"<table><caption>{caption if len(shown) < len(importances) else 'Terms'}</caption>"
        '<thead><tr><th style="text-align:left">Term</th><th>Standard deviation</th><th></th></tr>'
        f"</thead><tbody>{rows}</tbody></table>"
    )
