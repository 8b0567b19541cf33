"""A fitted forecaster's whole state."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any
from unicodedata import normalize

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.functions.function import Function
from elmwood._models.forecast.blend import LEVELS, Blend
from elmwood._models.forecast.history import History
from elmwood._models.forecast.layout import SeriesLayout
from elmwood._models.forecast.panel import Panel
from elmwood._models.forecast.rows import LongRows, called, spelled
from elmwood._models.forecast.tables import container_of
from elmwood._models.forecast.training import ForecastRequest, train
from elmwood._models.forecast.windows import Windows
from elmwood._tabular.encoders import Role
from elmwood._tabular.names import listed
from elmwood._utils.options import check_number
from elmwood._utils.types import Array, Matrix, Table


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
        self.layout.gaps.require_no_late_jump(rows, self.layout.clock)
        panel = Panel.of(rows, self.layout.clock, self.layout.gaps, horizon, notes)
        if panel.static is not None and (unknown := np.isnan(panel.static).any(axis=1)).any():
            assert self.layout.static is not None
            who = called(panel.names[int(unknown.argmax())])
            raise ValueError(f"{who} needs its {listed(self.layout.static.names)}.")
        return replace(self, panel=panel.latest(self.blend.memory, horizon))

    def continuing(self, history: Table, notes: list[str]) -> "Forecaster":
        """Return the forecaster of other series, which answers in their container."""
        layout = replace(self.layout, container=container_of(history))
        return replace(self.holding(self.layout.read(history), notes), layout=layout)

    def followed_by(self, data: Table, notes: list[str], with_values: bool = True) -> "Forecaster":
        """Return the forecaster with these rows too. Rows without times come next."""
        rows, step = self.layout.read(data, with_values), self.layout.clock.step
        if self.layout.series:  # a number may be typed or spelled, and an accent composed or not
            known = {normalize("NFC", str(name)): name for name in self.panel.names}
            names = (known.get(normalize("NFC", str(name)), name) for name in rows.names)
            rows = replace(rows, names=[_like(self.panel.names[0], name) for name in names])
        if not self.layout.has_times(data):
            last = dict(zip(self.panel.names, self.panel.last, strict=True))
            after = np.array([last.get(name, -step) + step for name in rows.names])
            rows = replace(rows, ticks=rows.ticks + after[rows.codes])
        return self.holding(
            self.panel.followed_by(rows, self.layout.clock, self.layout.gaps), notes
        )

    def windows(self, series: Array, origins: Array) -> Windows:
        """Return these origins in the panel."""
        design, clock, calendar = self.blend.design, self.layout.clock, self.blend.calendar
        history = History.of(self.panel, clock, calendar, design.seasons[0], design.spike)
        return Windows(design, clock, history, series, origins)

    def forecast(self, coverage: float | None, workers: Workers, levels: Sequence[float]) -> Any:
        """Continue each series, with any intervals and any quantiles."""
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
        columns = forecast_columns(self.blend, windows, coverage, levels, workers)
        if layout.container != "array":
            return layout.table(panel.names, ticks, columns)
        middle, *others = (each[0] for each in columns.values())
        return np.column_stack(others) if others else middle


def forecast_columns(
    blend: Blend,
    windows: Windows,
    coverage: float | None,
    levels: Sequence[float],
    workers: Workers,
) -> dict[str, Array]:
    """Return the forecasts, any ends of their intervals and any quantiles, by name."""
    if not all(LEVELS[0] <= each <= LEVELS[-1] for each in levels):
        raise ValueError(f"A forecast's quantiles must lie from {LEVELS[0]} to {LEVELS[-1]}.")
    if coverage is not None:
        check_number("coverage", coverage, above=0, at_most=2 * LEVELS[-1] - 1 + 1e-9)
    tails = [] if coverage is None else [(1 - coverage) / 2, (1 + coverage) / 2]
    middle, *others = blend.forecast(windows, [*tails, *levels], workers)
    columns = {"prediction": middle}
    if tails:  # which hold the forecast
        columns |= {"lower": np.minimum(others[0], middle), "upper": np.maximum(others[1], middle)}
    pairs = zip(levels, others[len(tails) :], strict=True)
    return columns | {f"quantile_{level:g}": each for level, each in pairs}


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
    if request.country and layout.clock.kind == "number":
        raise ValueError(
            "holidays needs dates, and these times are plain numbers. "
            "Name a column of dates in time."
        )
    panel = Panel.of(rows, layout.clock, layout.gaps, request.horizon, notes)
    roles = layout.static.roles if layout.static else np.zeros(0, int)
    blend = train(panel, layout.clock, request, roles[roles <= Role.LEVEL], rng, workers)
    if not (blend.models or blend.by_step):
        most = (panel.lengths - panel.idle).max() + 1
        counted = ", without their constant starts" if most < panel.lengths.max() else ""
        notes.append(
            f"Too few values (at most {most:,} a series{counted}) to learn "
            f"a horizon of {request.horizon:,} from. The forecast is a blend of naive ones."
        )
    elif blend.models and (short := np.flatnonzero(panel.lengths < blend.design.lags).tolist()):
        others = f" and {len(short) - 1:,} more" if short[1:] else ""
        notes.append(
            f"{called(panel.names[short[0]])}{others} had fewer values than the "
            f"{blend.design.lags:,} lags. The first season was repeated backwards."
        )
    return Forecaster(layout, blend, panel.latest(blend.memory, request.horizon))
