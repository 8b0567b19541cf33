"""What the pictures share."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from elmwood._utils.inputs import as_targets
from elmwood._utils.text import printable
from elmwood._utils.types import Array, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 50_000
_LONGEST_LABEL = 40
_MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def axes_or_new(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    """Return the axes given, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Pictures need Matplotlib: pip install matplotlib") from error
    return pyplot.subplots(figsize=inches, layout="constrained")[1]


def one_column(values: Table, n_rows: int, name: str) -> Array:
    """Check that values are one column of so many rows."""
    if not n_rows or np.shape(values) not in ((n_rows,), (n_rows, 1)):
        raise ValueError(
            f"{name} must be one column, with a value for each of the {n_rows:,} rows and at least "
            f"one row; got the shape {np.shape(values)}."
        )
    return as_targets(values, n_rows).ravel()


def commonest(classes: Array, codes: Array, most: int) -> tuple[list[str], Array]:
    """Name the commonest classes in their own order, and pool any others in one more."""
    kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:most])
    places = np.full(len(classes), len(kept))
    places[kept] = np.arange(len(kept))
    names = [shortened(str(label)) for label in classes[kept]]
    if pooled := len(classes) - len(kept):
        names.append(f"({pooled:,} more)")
    return names, places[codes]


def shortened(label: str) -> str:
    """Return a user's text on one line, without its middle if it is long."""
    label = printable(label)
    half = _LONGEST_LABEL // 2  # long labels often differ only at the end
    return label if len(label) <= _LONGEST_LABEL else f"{label[: half - 1]}…{label[-half:]}"


def scatter(ax: Axes, points: Array, colours: Array | None = None, **style: Any) -> Any:
    """Draw points smaller and fainter the more there are, shuffled so that no class hides one."""
    if not len(points):
        return None
    rows = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
    return ax.scatter(
        points[rows, 0],
        points[rows, 1],
        s=np.clip(500 / len(rows) ** 0.5, 2, 30),
        c=None if colours is None else colours[rows],
        alpha=float(np.clip(50 / len(rows) ** 0.5, 0.3, 0.9)),
        linewidths=0,
        rasterized=len(rows) > 5000,
        **style,
    )


def legend(ax: Axes, handles: list[Any], names: list[str], **style: Any) -> None:
    """Add a legend whose names stay plain text."""
    # Some versions of Matplotlib drop labels that start with "_".
    texts = ax.legend(handles, ["?"] * len(names), frameon=False, **style).get_texts()
    for text, name in zip(texts, names, strict=True):
        text.set(text=name, parse_math=False)


def plain_numbers(*axes: Any) -> None:
    """Write large amounts as 1.5M, and not with a power of ten in a corner."""
    from matplotlib.ticker import EngFormatter

    for axis in axes:
        low, high = axis.get_view_interval()
        if 1e4 <= max(-low, high) < 1e9 and high - low > 0.05 * max(-low, high):
            axis.set_major_formatter(EngFormatter(sep=""))


def whole_ticks(axis: Any, values: Array) -> None:
    """Mark an axis only at whole numbers, such as years, if the values are all whole."""
    from matplotlib.ticker import MaxNLocator

    if not (values % 1).any():
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        if hasattr(axis.get_major_formatter(), "set_useOffset"):
            axis.get_major_formatter().set_useOffset(False)


def calendar_order(names: list[str]) -> Array | None:
    """Return the order of names that are months or weekdays, but for a missing or pooled one."""
    for words in (_MONTHS, _WEEKDAYS):
        starts = (
            [k for k, w in enumerate(words) if len(n) > 2 and w.startswith(n.lower())]
            for n in names
        )
        places = [found[0] if found else len(words) for found in starts]
        others = [n for n, k in zip(names, places, strict=True) if k == len(words)]
        if len(others) < len(names) - 1 and all(n.startswith("(") for n in others):
            return np.argsort(places, kind="stable")
    return None
