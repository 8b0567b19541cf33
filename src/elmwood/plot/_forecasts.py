"""A picture of a forecast after its past."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from elmwood._utils.types import Array, Table
from elmwood.plot._canvas import axes_or_new, legend, plain_numbers, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLOUR = "#c8553d"


def forecast(
    history: Table,
    forecasts: Table,
    *,
    time: str | None = None,
    series: str | None = None,
    target: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the first series of some forecasts, with any intervals, after its recent past.

    Parameters
    ----------
    history : array-like or data frame
        What the forecaster was given.
    forecasts : array-like or data frame
        From its `predict`; or a frame from `predict_interval` or `backtest`.
    time, series, target : str, optional
        As the forecaster has them.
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
    from matplotlib.dates import ConciseDateFormatter

    from elmwood._models.forecast.layout import SeriesLayout

    layout, past = SeriesLayout.learn(history, target, time, series, None)
    clock, name, ends = layout.clock, past.names[0], list[Array]()
    if hasattr(forecasts, "columns"):
        ahead, *others = (
            SeriesLayout("polars", each, layout.time or "step", layout.series, None, clock).read(
                forecasts
            )
            for each in ("prediction", "lower", "upper")
            if each in forecasts.columns
        )
        name, own = ahead.names[0], ahead.codes == 0
        ticks, values, ends = ahead.ticks[own], ahead.values[own], [e.values[own] for e in others]
    elif (values := np.asarray(forecasts, float)).ndim == 1:
        ticks = past.ticks.max() + clock.step * np.arange(1, 1 + len(values))
    else:
        raise ValueError("forecasts must be a frame, or one value for each step.")
    shown = (past.codes == past.names.index(name)) & (past.ticks <= ticks.max())
    shown &= past.ticks >= ticks.min() - clock.step * min(
        max(60, 4 * len(ticks)), max(200, len(ticks) // 4)
    )
    order, ax = np.flatnonzero(shown)[np.argsort(past.ticks[shown])], axes_or_new(ax, (8, 4))
    handles: list[Any] = ax.plot(
        clock.times(past.ticks[order]), past.values[order], color="0.25", linewidth=1
    )
    handles += ax.plot(
        times := clock.times(ticks),
        values,
        color=_COLOUR,
        marker="." if len(ticks) < 30 else "",
        linewidth=1.3,
    )
    if ends:
        handles.append(
            ax.fill_between(times, ends[0], ends[1], color=_COLOUR, alpha=0.2, linewidth=0)
        )
    legend(ax, handles, ["actual", "forecast", "interval"][: len(handles)])
    if clock.kind != "number":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    plain_numbers(ax.yaxis)
    zone = f" ({clock.zone if clock.is_local else 'UTC'})" if clock.zone else ""
    ax.set_xlabel(shortened(layout.time or "step") + zone, parse_math=False)
    ax.set_ylabel(shortened(layout.target), parse_math=False)
    if name is not None:
        ax.set_title(f"{shortened(str(layout.series))} {shortened(str(name))}", parse_math=False)
    return ax
