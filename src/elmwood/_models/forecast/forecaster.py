"""A fitted forecaster's whole state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.functions.function import Function
from elmwood._models.forecast.blend import Blend
from elmwood._models.forecast.layout import SeriesLayout, container_of
from elmwood._models.forecast.panel import LongRows, Panel, called, spelled
from elmwood._models.forecast.training import ForecastRequest, train
from elmwood._models.forecast.windows import Windows
from elmwood._tabular.names import listed
from elmwood._utils.types import Array, Matrix, Table

COLUMNS = ("prediction", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Forecaster(Function):
    """How tables are read, the blend, and the last values of each series."""

    layout: SeriesLayout
    blend: Blend
    panel: Panel

    @property
    def n_outputs(self) -> int:
        return self.blend.design.horizon

    def outputs(self, X: Matrix, workers: Workers) -> Array:
        raise ValueError("A forecaster reads a history, which is not a row.")

    def rows_held(self, asked: bool) -> Iterator[str]:
        yield f"the last values of each of its {len(self.panel.names):,} series"

    def holding(self, rows: LongRows, notes: list[str]) -> "Forecaster":
        """Return the forecaster of these series."""
        horizon = self.blend.design.horizon
        panel = Panel.of(rows, self.layout.clock, horizon, notes)
        return replace(self, panel=panel.latest(self.blend.memory, horizon))

    def continuing(self, history: Table, notes: list[str]) -> "Forecaster":
        """Return the forecaster of other series, which answers in their container."""
        layout = replace(self.layout, container=container_of(history))
        return replace(self.holding(self.layout.read(history), notes), layout=layout)

    def followed_by(self, data: Table, notes: list[str], with_values: bool = True) -> "Forecaster":
        """Return the forecaster with these rows too. Rows without times come next."""
        rows, step = self.layout.read(data, with_values), self.layout.clock.step
        if self.layout.series:  # a file spells numbers, and a frame may hold them typed
            rows = replace(rows, names=[_like(self.panel.names[0], n) for n in rows.names])
        if not self.layout.has_times(data):
            last = dict(zip(self.panel.names, self.panel.last, strict=True))
            after = np.array([last.get(name, -step) + step for name in rows.names])
            rows = replace(rows, ticks=rows.ticks + after[rows.codes])
        return self.holding(self.panel.followed_by(rows, step), notes)

    def windows(self, series: Array, origins: Array) -> Windows:
        """Return these origins in the panel."""
        design = self.blend.design
        filled = self.panel.filled(design.seasons[0])
        return Windows(design, self.layout.clock, self.panel, filled, series, origins)

    def forecast(self, coverage: float | None, workers: Workers) -> Any:
        """Continue each series."""
        panel, layout = self.panel, self.layout
        windows = self.windows(np.arange(len(panel.names)), panel.ends)
        ticks = panel.ticks(windows.series[:, None], windows.ahead, layout.clock.step)
        if layout.known and (unknown := np.isnan(panel.known[windows.ahead]).any(axis=2)).any():
            k, step = np.argwhere(unknown)[0]
            raise ValueError(
                f"{called(panel.names[k])} needs {listed(layout.known.names)} for each step "
                f"ahead, and has no row for {spelled(layout.clock.times(ticks[k])[step])}. Add "
                f"such rows, with {layout.target!r} empty."
            )
        found = self.blend.forecast(windows, coverage, workers)
        if layout.container == "array":
            return found[0][0] if coverage is None else np.column_stack([found[1][0], found[2][0]])
        return layout.table(panel.names, ticks, dict(zip(COLUMNS, found, strict=False)))


def _like(known: int | str, name: int | str) -> int | str:
    """Return a series' name in the type of the others, since one column must hold them all."""
    if isinstance(known, str):
        return str(name)
    if not str(name).removeprefix("-").isdecimal():
        raise ValueError(f"The series are numbered, as {known} is. Give {name!r} a number too.")
    return int(name)


def fit_forecaster(
    layout: SeriesLayout,
    rows: LongRows,
    request: ForecastRequest,
    rng: np.random.Generator,
    workers: Workers,
    notes: list[str],
) -> Forecaster:
    """Learn from some series, and keep their last values."""
    panel = Panel.of(rows, layout.clock, request.horizon, notes)
    blend = train(panel, layout.clock, request, rng, workers)
    if not blend.models:
        most = (panel.lengths - panel.idle).max() + 1
        counted = ", without their constant starts" if most < panel.lengths.max() else ""
        notes.append(
            f"Too few values (at most {most:,} a series{counted}) to learn "
            f"a horizon of {request.horizon:,} from. The forecast is a blend of naive ones."
        )
    elif short := np.flatnonzero(panel.lengths < blend.design.lags).tolist():
        others = f" and {len(short) - 1:,} more" if short[1:] else ""
        notes.append(
            f"{called(panel.names[short[0]])}{others} had fewer values than the "
            f"{blend.design.lags:,} lags. The first season was repeated backwards."
        )
    return Forecaster(layout, blend, panel.latest(blend.memory, request.horizon))
