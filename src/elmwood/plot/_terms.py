"""A picture of one of the additive model's tables: its effect, uncertainty and weight of data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from elmwood._utils.types import Array
from elmwood.plot._canvas import calendar_order, plain_numbers, shortened, whole_ticks

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOUR, _GREY = "#2f6690", "0.88"
_RULE: dict[str, Any] = {"color": "0.6", "linewidth": 1, "zorder": 1}
_MOST_LEVELS, _BINS = 12, 30


def term(table: Any, ax: Axes) -> None:
    """Draw a Polars table of one column. Effects that multiply are drawn as factors."""
    keys, multiplies = table.to_series(), "factor" in table.columns
    effect, error, weights = (
        table[name].to_numpy() for name in ("effect", "standard_error", "weight")
    )
    lines = effect + 1.96 * np.outer([-1, 0, 1], error)
    lines, level, unit = (np.exp(lines), 1, "factor") if multiplies else (lines, 0, "effect")
    names = [shortened(keys.name), unit]
    if keys.dtype.is_numeric() or keys.dtype.is_temporal():
        _curve(ax, keys, lines, weights)
        ax.axhline(level, **_RULE)
    else:
        _levels(ax, list(map(str, keys)), lines, weights)
        ax.axvline(level, **_RULE)
        names[0] += f", the {_MOST_LEVELS} commonest" * (len(keys) > _MOST_LEVELS)
        names.reverse()
    ax.set_xlabel(names[0], parse_math=False)
    ax.set_ylabel(names[1], parse_math=False)


def _curve(ax: Axes, keys: Any, lines: Array, weights: Array) -> None:
    from matplotlib.dates import ConciseDateFormatter, date2num

    knots = date2num(keys.to_numpy()) if keys.dtype.is_temporal() else keys.to_numpy()
    ax.fill_between(knots, lines[0], lines[2], color=_COLOUR, alpha=0.2, linewidth=0, zorder=2)
    ax.plot(knots, lines[1], "o-" if len(knots) <= _MOST_LEVELS else "-", color=_COLOUR, zorder=3)
    if not (knots % 1).any() and np.ptp(knots) <= 2 * _BINS:
        middles = np.arange(knots[0], knots[-1] + 1)
        edges = np.append(middles - 0.5, knots[-1] + 0.5)
    else:
        edges = np.linspace(knots[0], knots[-1], _BINS + 1)
    # A knot's weight lies about it, unless it is one of a few whole numbers.
    around = np.concatenate([edges[:1], (knots[1:] + knots[:-1]) / 2, edges[-1:]])
    heights = np.diff(np.interp(edges, around, np.append(0, weights.cumsum())))
    if len(knots) <= _MOST_LEVELS:
        heights = np.histogram(knots, edges, weights=weights)[0]
    style: Any = {"transform": ax.get_xaxis_transform(), "color": _GREY, "align": "edge"}
    ax.bar(edges[:-1], 0.25 * heights / heights.max(), 0.9 * np.diff(edges), zorder=0, **style)
    plain_numbers(ax.xaxis, ax.yaxis)
    if keys.dtype.is_temporal():
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        whole_ticks(ax.xaxis, knots)


def _levels(ax: Axes, names: list[str], lines: Array, weights: Array) -> None:
    kept = np.argsort(-weights, kind="stable")[:_MOST_LEVELS]
    order = calendar_order([names[k] for k in kept])
    kept = kept[np.argsort(-lines[1, kept], kind="stable") if order is None else order]
    (low, middle, high), places = lines[:, kept], range(len(kept))
    ax.errorbar(
        middle, places, xerr=[middle - low, high - middle], fmt="o", color=_COLOUR, zorder=3
    )
    shares = 100 * weights / weights.sum()
    labels = [f"{shortened(names[k])} ({shares[k]:.{int(shares[k] < 10)}f}%)" for k in kept]
    ax.set_yticks(places, labels, parse_math=False)
    ax.set_ylim(len(kept) - 0.4, -0.6)
    plain_numbers(ax.xaxis)
