"""Pictures of what `explain` finds."""

from __future__ import annotations

import datetime as dt
from typing import TYPE_CHECKING, Any

import numpy as np

from elmwood._utils.labels import factorise_labels
from elmwood._utils.options import check_count, did_you_mean
from elmwood._utils.text import short_number
from elmwood._utils.types import Array
from elmwood.plot._bins import BIN_ROWS, binned_curve
from elmwood.plot._canvas import (
    axes_or_new,
    calendar_order,
    commonest,
    legend,
    plain_numbers,
    scatter,
    shortened,
    whole_ticks,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from elmwood._models.explanation.explain import Explanation

_UP, _DOWN = "#c8553d", "#2f6690"
_MOST_BARS = 12
NAMED_ROWS = 5
_MISSING = "(missing)"
_PLAIN: dict[str, Any] = {"parse_math": False}


def reasons(
    explanation: Explanation, row: int = 0, *, output: int | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the steps from the mean output to one row's, the largest first.

    Parameters
    ----------
    explanation : Explanation
    row : int, default=0
        Its position among the rows that were explained.
    output : int, optional
        Which class or target, if there are several. By default, this row's highest.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elmwood import AdditiveELMRegressor, explain, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> why = explain(AdditiveELMRegressor(random_state=0).fit(X, y), X)
    >>> plot.reasons(why, row=3).get_yticklabels()[0].get_text()
    's5 = 0.02269'
    """
    if check_count("row", row, minimum=0) >= len(explanation.values):
        raise ValueError(
            f"There is no row {row}, since {len(explanation.values):,} were explained."
        )
    bases = np.atleast_1d(explanation.base_values[row])
    highest = int((bases + np.atleast_3d(explanation.values)[row].sum(axis=0)).argmax())
    values, unit = _one_output(explanation, output := highest if output is None else output)
    order = np.argsort(-abs(values[row]), kind="stable")[: max(1, np.count_nonzero(values[row]))]
    shown, rest = np.split(order, [_MOST_BARS - (len(order) > _MOST_BARS)])
    steps = np.append(values[row, shown], [values[row, rest].sum()] * bool(len(rest)))
    names = [
        f"{shortened(explanation.feature_names[k])} = {_spelled(explanation.data[row, k])}"
        for k in shown
    ] + [f"{len(rest):,} other columns"] * bool(len(rest))
    ends = bases[output] + steps.cumsum()

    ax = axes_or_new(ax, (7, 1.5 + 0.32 * len(steps)))
    bars = _bars(ax, names, steps, left=ends - steps)
    sizes = [("+" if each >= 0 else "") + short_number(each, 3) for each in steps]
    ax.bar_label(bars, sizes, padding=3, fontsize="small", bbox={"color": "white", "pad": 0.5})
    ax.axvline(bases[output], color="0.6", linewidth=1, zorder=0)
    ax.axvline(ends[-1], color="0.2", linewidth=1, linestyle="--", zorder=0)
    ax.use_sticky_edges = False
    ax.margins(x=0.3)
    ax.set_xlabel(unit, **_PLAIN)
    title = f"from a mean of {short_number(bases[output])} to {short_number(ends[-1])}"
    if unit.startswith("log-odds"):
        title += f",\na probability of {0.5 + np.tanh(ends[-1] / 2) / 2:.0%}"
    ax.set_title(title, loc="right", fontsize="medium")
    plain_numbers(ax.xaxis)
    return ax


def importances(explanation: Explanation, *, ax: Axes | None = None) -> Axes:
    """Draw the importances of the columns that matter most.

    Parameters
    ----------
    explanation : Explanation
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elmwood import AdditiveELMRegressor, explain, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> why = explain(AdditiveELMRegressor(random_state=0).fit(X, y), X)
    >>> len(plot.importances(why).patches)
    10
    """
    shares = dict(list(explanation.importances.items())[:_MOST_BARS])
    ax = axes_or_new(ax, (6, 1.2 + 0.3 * len(shares)))
    bars = _bars(
        ax, list(map(shortened, shares)), 100 * np.array(list(shares.values())), color=_DOWN
    )
    ax.bar_label(bars, [f"{share:.0%}" for share in shares.values()], padding=3)
    ax.margins(x=0.12)
    ax.set(xlabel="importance, %")
    return ax


def effect(
    explanation: Explanation,
    column: str | int,
    other: str | int | None = None,
    *,
    output: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a column's contribution against its value or, for a pair, their sum as a grid.

    The spread at one value comes from the other columns that it works with.

    Parameters
    ----------
    explanation : Explanation
        Of a few hundred rows or more.
    column, other : str or int
        Names, or positions from 0.
    output : int, optional
        Which class or target, if there are several. By default, the one that is moved most.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elmwood import AdditiveELMRegressor, explain, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> why = explain(AdditiveELMRegressor(random_state=0).fit(X, y), X)
    >>> plot.effect(why, "bmi").get_xlabel()
    'bmi'
    >>> plot.effect(why, "bmi", "sex").get_ylabel()
    'sex'
    """
    places = [_place(explanation, each) for each in (column, other) if each is not None]
    return _effect(explanation, places, output, axes_or_new(ax), binned=False)


def can_be_binned(explanation: Explanation, column: str) -> bool:
    """Tell whether a column has numbers, or some category that enough rows share."""
    cells = explanation.data[:, _place(explanation, column)]
    return _as_axis(cells) is not None or len(_groups(cells, 1, NAMED_ROWS)[0]) > 1


def binned_effect(explanation: Explanation, column: str, ax: Axes) -> None:
    """Do as `effect`, but show only bins of rows, and name no rare category."""
    _effect(explanation, [_place(explanation, column)], None, ax, binned=True)


def _effect(
    explanation: Explanation, places: list[int], output: int | None, ax: Axes, binned: bool
) -> Axes:
    sizes = abs(np.atleast_3d(explanation.values)[:, places]).sum(axis=(0, 1))
    values, unit = _one_output(explanation, int(sizes.argmax()) if output is None else output)
    contributions, unit = values[:, places].sum(axis=1), f"contribution to {unit}"
    names = [shortened(explanation.feature_names[k]) for k in places]
    cells = explanation.data[:, places].T
    if len(places) == 2:
        _grid(ax, cells, contributions, unit)
    elif (along := _as_axis(cells[0])) is None:
        levels, codes = _groups(cells[0], _MOST_BARS, NAMED_ROWS if binned else 1)
        means = np.bincount(codes, contributions) / np.bincount(codes)
        if (order := calendar_order(levels)) is None:
            order = np.argsort(-means, kind="stable")
        _bars(ax, [levels[k] for k in order], means[order])
        ax.axvline(0, color="0.6", linewidth=1)
        plain_numbers(ax.xaxis)
        names = [f"mean {unit}", *names]
    else:
        _curve(ax, cells[0], along, contributions, binned)
        names.append(unit)
    ax.set_xlabel(names[0], **_PLAIN)
    ax.set_ylabel(names[1], **_PLAIN)
    return ax


def _curve(ax: Axes, cells: Array, along: Array, contributions: Array, binned: bool) -> None:
    from matplotlib.dates import ConciseDateFormatter

    known = ~np.isnan(along)
    if binned:
        binned_curve(ax, along[known], contributions[known], _DOWN)
    else:
        scatter(ax, np.column_stack([along, contributions])[known], color=_DOWN)
    ax.axhline(0, color="0.6", linewidth=1, zorder=0)
    if (~known).sum() >= (BIN_ROWS if binned else 1):
        level = ax.axhline(contributions[~known].mean(), color=_UP, linestyle="--")
        legend(ax, [level], [_MISSING])
    plain_numbers(ax.xaxis, ax.yaxis)
    if isinstance(cells[known][0], dt.datetime):
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        whole_ticks(ax.xaxis, along[known])


def _grid(ax: Axes, cells: Array, contributions: Array, unit: str) -> None:
    (across, columns), (up, rows) = (_groups(each, 8) for each in cells)
    sums, counts = np.zeros((2, len(up), len(across)))
    np.add.at(sums, (rows, columns), contributions)
    np.add.at(counts, (rows, columns), 1)
    means = np.ma.masked_where(counts == 0, sums / np.maximum(counts, 1))
    size = abs(means).max() or 1
    ax.set_facecolor("0.8")  # where there are no rows
    image = ax.imshow(means, cmap="RdBu_r", vmin=-size, vmax=size, origin="lower", aspect="auto")
    bar = ax.figure.colorbar(image)
    bar.set_label(f"joint {unit}", **_PLAIN)
    plain_numbers(bar.ax.yaxis)
    ax.set_xticks(range(len(across)), across, rotation=35, ha="right", **_PLAIN)
    ax.set_yticks(range(len(up)), up, **_PLAIN)


def _bars(ax: Axes, names: list[str], lengths: Array, **style: Any) -> Any:
    style = {"color": np.where(lengths > 0, _UP, _DOWN)} | style
    ax.set_yticks(range(len(names)), names, **_PLAIN)
    bars = ax.barh(range(len(names)), lengths, height=0.7, **style)
    ax.set_ylim(len(names) - 0.4, -0.6)
    return bars


def _groups(cells: Array, most: int, fewest: int = 1) -> tuple[list[str], Array]:
    """Name a few ranges of a column, or its commonest categories, and give each row's."""
    if (along := _as_axis(cells)) is None:
        levels, codes = factorise_labels(np.array(list(map(_spelled, cells))))
        if (order := calendar_order(levels.tolist())) is not None:
            levels, codes = levels[order], np.argsort(order)[codes]
        return commonest(levels, codes, min(most, sum(np.bincount(codes) >= fewest)))
    edges = np.unique(along[known := ~np.isnan(along)])
    if len(edges) > most:
        edges = np.quantile(along[known], np.arange(1, most) / most, method="lower")
    codes = np.unique(np.where(known, np.searchsorted(edges, along), most), return_inverse=True)[1]
    members = (cells[codes == k][along[codes == k].argsort()] for k in range(codes.max() + 1))
    return [" to ".join(dict.fromkeys(map(_spelled, each[[0, -1]]))) for each in members], codes


def _as_axis(cells: Array) -> Array | None:
    """Return numbers, days or hours, with NaN where missing; or None for categories."""
    from matplotlib.dates import date2num

    def place(cell: Any) -> Any:
        if isinstance(cell, dt.time):
            return cell.hour + cell.minute / 60
        return date2num(cell) if isinstance(cell, dt.datetime) else cell

    if any(isinstance(cell, str) for cell in cells):
        return None
    along = np.array(list(map(place, cells)), float)
    return None if np.isnan(along).all() else along


def _spelled(cell: Any) -> str:
    if cell is None or cell != cell:
        return _MISSING
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1000 <= abs(cell) < 10_000 else short_number(cell)  # as years are
    return shortened(str(cell).removesuffix(" 00:00:00"))


def _one_output(explanation: Explanation, output: int) -> tuple[Array, str]:
    if check_count("output", output, minimum=0) >= len(names := explanation.output_names):
        raise ValueError(f"output must be a position among {names[:12]}; got {output}.")
    return np.atleast_3d(explanation.values)[..., output], shortened(names[output])


def _place(explanation: Explanation, column: str | int) -> int:
    names = explanation.feature_names
    if column not in (names if isinstance(column, str) else range(len(names))):
        raise ValueError(f"There is no column {column!r}.{did_you_mean(column, names)}")
    return names.index(column) if isinstance(column, str) else column
