"""A picture of a forecast after its past."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from elmwood._utils.types import Array, Table
from elmwood.plot._canvas import axes_or_new, legend, plain_numbers, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from elmwood._models.forecast.layout import SeriesLayout
    from elmwood._models.forecast.panel import Panel
    from elmwood._models.forecast.rows import LongRows

_COLOUR = "#c8553d"


def forecast(
    history: Table,
    forecasts: Table,
    *,
    time: str | None = None,
    series: str | None = None,
    target: str | None = None,
    absent: str = "auto",
    repeats: str = "auto",
    name: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one series of some forecasts, with any intervals, after its recent past.

    Parameters
    ----------
    history : array-like or data frame
        What the forecaster was given.
    forecasts : array-like or data frame
        From its `predict`; or a frame from `predict_interval` or `backtest`.
    time, series, target, absent, repeats : str, optional
        As the forecaster has them.
    name : str or int, optional
        The series to draw. By default, the first.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np
    >>> from elmwood import ELMForecaster, plot
    >>> wave = np.sin(np.arange(200) / 3)
    >>> plot.forecast(wave, ELMForecaster(20).fit(wave).predict()).get_xlabel()
    'step'
    """
    from elmwood._models.forecast.gaps import Gaps
    from elmwood._models.forecast.layout import SeriesLayout, SeriesRoles
    from elmwood._models.forecast.panel import Panel

    roles, gaps = SeriesRoles(target, time, series), Gaps.check(absent, repeats)
    layout, rows = SeriesLayout.learn(history, roles, gaps)
    if name is None and layout.series:
        name = _column(layout, forecasts, "prediction").names[0]
    if name not in rows.names:
        raise ValueError(f"The history has no series {name!r}.")
    panel = Panel.of(rows, layout.clock, layout.gaps, 0, [])
    return draw_series(axes_or_new(ax, (8, 4)), layout, panel, rows.names.index(name), forecasts)


def _column(layout: SeriesLayout, forecasts: Table, name: str) -> LongRows:
    time = layout.time or "step"
    return replace(layout, target=name, time=time, known=None, static=None).read(forecasts)


def draw_series(ax: Axes, layout: SeriesLayout, panel: Panel, k: int, forecasts: Table) -> Axes:
    """Draw the past of a panel's series k, and then its forecasts."""
    from matplotlib.dates import ConciseDateFormatter

    clock, name, others = layout.clock, panel.names[k], dict[str, Array]()
    if hasattr(forecasts, "columns"):
        if name not in (ahead := _column(layout, forecasts, "prediction")).names:
            raise ValueError(f"The forecasts have no series {name!r}.")
        own = ahead.codes == ahead.names.index(name)
        ticks, values = ahead.ticks[own], ahead.values[own]
        drawn = [c for c in forecasts.columns if c in ("lower", "upper") or c[:9] == "quantile_"]
        others = {each: _column(layout, forecasts, each).values[own] for each in drawn}
    elif (values := np.asarray(forecasts, float)).ndim == 1:
        ticks = panel.last[k] + clock.step * np.arange(1, 1 + len(values))
    else:
        raise ValueError("forecasts must be a frame, or one value for each step.")
    past = panel.ticks(np.array(k), slots := np.arange(panel.starts[k], panel.ends[k]), clock.step)
    reach = min(max(60, 4 * len(ticks)), max(200, len(ticks) // 4))
    shown = (past >= ticks.min() - clock.step * reach) & (past <= ticks.max())
    handles: list[Any] = ax.plot(
        clock.times(past[shown]), panel.values[slots[shown]], color="0.25", linewidth=1
    )
    handles += ax.plot(
        times := clock.times(ticks),
        values,
        color=_COLOUR,
        marker="." if len(ticks) < 30 else "",
        linewidth=1.3,
    )
    labels = ["actual", "forecast"]
    if "lower" in others:
        ends = others.pop("lower"), others.pop("upper")
        handles.append(ax.fill_between(times, *ends, color=_COLOUR, alpha=0.2, linewidth=0))
        labels.append("interval")
    if others:
        lines = ax.plot(times, np.column_stack([*others.values()]), ":", color=_COLOUR, linewidth=1)
        handles.append(lines[0])
        labels.append(f"quantile {', '.join(each[9:] for each in others)}")
    legend(ax, handles, labels)
    if clock.kind != "number":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    plain_numbers(ax.yaxis)
    zone = f" ({clock.zone if clock.is_local else 'UTC'})" if clock.zone else ""
    ax.set_xlabel(shortened(layout.time or "step") + zone, parse_math=False)
    ax.set_ylabel(shortened(layout.target), parse_math=False)
    if name is not None:
        ax.set_title(f"{shortened(str(layout.series))} {shortened(str(name))}", parse_math=False)
    return ax
