"""From what a user gives, one series or a table, to rows; and from forecasts back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from elmwood._models.forecast import tables
from elmwood._models.forecast.clock import Clock
from elmwood._models.forecast.gaps import Gaps
from elmwood._models.forecast.rows import LongRows, called
from elmwood._models.forecast.tables import column_of, container_of, is_one_series, only
from elmwood._tabular.encoders import Role
from elmwood._tabular.encoding import Encoding, ignore_unseen, learn_encoding
from elmwood._tabular.frames import Frame
from elmwood._tabular.inference import type_of, typed
from elmwood._tabular.names import fold, listed, locate
from elmwood._tabular.periods import form_of, labels_of, starts_of, with_first_days
from elmwood._tabular.zones import is_zone
from elmwood._utils.types import Array, Table


@dataclass(frozen=True)
class SeriesRoles:
    """The parameters that name columns."""

    target: Any = None
    time: Any = None
    series: Any = None
    known: Any = None
    static: Any = None

    def found_in(self, frame: Frame) -> "SeriesRoles":
        """Return the roles as a frame spells them, with any that it leaves no doubt about."""
        if (names := frame.names) is None:
            raise ValueError(
                "Give one series as a flat array, or several as a frame with named columns."
            )

        def spelled(given: Any) -> list[str]:
            wanted = [] if given is None else given if np.ndim(given) else [given]
            return [names[locate([str(each)], names)[0]] for each in wanted]

        target, time, series, known, static = map(spelled, vars(self).values())
        if not time and names[-2:] == (tables.WIDE_TIME, tables.WIDE_TARGET):
            time, target = [names[-2]], target or [names[-1]]
            others = [name for name in names[:-2] if name not in static]
            if not series and len(others) > 1:
                raise ValueError(f"This wide table needs series to name one of {listed(others)}.")
            series = series or others
        time = time or spelled(tables.find_time(frame, target + series + known + static))
        given = time + series + known + static
        if not target and len(target := [name for name in names if name not in given]) != 1:
            raise ValueError(f"target must name the column to forecast, among {listed(target)}.")
        if len({*target, *given}) < 1 + len(given):
            raise ValueError("target, time, series, known and static must name different columns.")
        if static and not series:
            raise ValueError("static columns tell series apart, so series must be given too.")
        first_time, first_series = (next(iter(each), None) for each in (time, series))
        return SeriesRoles(target[0], first_time, first_series, known, static)


@dataclass(frozen=True, eq=False)
class SeriesLayout:
    """The columns' names, how the times go, and the `container` that forecasts are given in."""

    container: str  # "array", "pandas" or "polars"
    target: str
    time: str | None = None
    series: str | None = None
    known: Encoding | None = None
    clock: Clock = field(default_factory=Clock)
    in_days: bool = False  # whether times were dates with no time of day
    static: Encoding | None = None
    gaps: Gaps = field(default_factory=Gaps)
    form: str | None = None  # of the times, if they were labels of periods
    in_digits: bool = False  # whether those were numbers
    frequency: str | None = None  # of the times, if they were pandas' periods
    zone: str | None = None  # as a `ColumnType` has it
    date_format: str | None = None  # of training's times, which settles later ones such as 02/11

    @classmethod
    def learn(cls, data: Table, roles: SeriesRoles, gaps: Gaps) -> tuple[Self, LongRows]:
        """Work out how a table is laid out, and return its rows too."""
        if (container := container_of(data)) == "array":
            if roles.known or roles.series or roles.static:
                raise ValueError(
                    "series, known and static name columns, so the data must be a frame."
                )
            data, roles = tables.one_series(data), SeriesRoles("value")
        frame, periods = tables.long_frame(data, roles.time)
        roles = roles.found_in(frame)
        known = learn_encoding(only(frame, roles.known)) if roles.known else None
        layout = cls(container, roles.target, roles.time, roles.series, known)
        if roles.static:
            firsts = np.unique(layout._series(frame)[1], return_index=True)[1]
            static = only(frame, roles.static, firsts)
            layout = replace(layout, static=learn_encoding(static, detailed=True, store_rows=True))
        if roles.time is not None:
            layout = layout._with_times(data, column_of(frame, roles.time), periods.get(roles.time))
        rows = layout._read(frame)
        if roles.time is not None:
            clock = Clock.of(rows.ticks, rows.codes, layout.clock.zone, gaps.repeats == "sum")
            in_days = layout.in_days or (clock.by_days and not clock.zone)
            layout = replace(layout, clock=clock, in_days=in_days)
        rows = layout._on_clock(rows)
        gaps = gaps.settled(rows, layout.clock.step)
        gaps.require_no_late_jump(rows, layout.clock)
        return replace(layout, gaps=gaps), rows

    def _with_times(self, data: Table, cells: pl.Series, frequency: str | None) -> Self:
        """Note how the times are spelled."""
        if cells.dtype != pl.Datetime and (form := form_of(cells)):
            return replace(self, form=form, in_digits=cells.dtype.is_numeric())
        schema = nw.from_native(data).schema if nw.dependencies.is_into_dataframe(data) else {}
        kind = schema.get(cells.name)
        zone = _zone_of(kind, cells.name)
        spelled = type_of(cells.name, _as_dates(cells.gather_every(1 + len(cells) // 5000)))
        clock, in_days = Clock(zone=zone), kind == nw.Date
        if kind is None and cells.name == tables.WIDE_TIME and cells.dtype == pl.String:
            in_days = not cells.str.strip_suffix("00:00:00").str.contains(":").any()
        layout = replace(self, clock=clock, in_days=in_days, frequency=frequency)
        return replace(layout, zone=zone or spelled.zone).with_date_format(spelled.date_format)

    def with_date_format(self, form: str | None) -> Self:
        """Remember a format that starts with the day or the month, and so may be in doubt."""
        return replace(self, date_format=form) if form and form.startswith(("%d", "%m")) else self

    def read(self, data: Table, with_values: bool = True) -> LongRows:
        """Return the rows of a later table. Without times, each series counts from 0."""
        layout = self
        if is_one_series(data):
            data = tables.one_series(data)
            is_dated = bool(self.time) and "time" in data.columns
            lacks_times = self.time and not is_dated and self.container != "array"
            if self.series or self.known or lacks_times:
                raise ValueError(
                    "This forecaster was fitted on a frame, so it needs one like it. Give any "
                    "coverage= or quantiles= by name; the horizon is set before fit."
                )
            layout = replace(self, target="value", time="time" if is_dated else None)
        rows = layout._read(tables.long_frame(data, layout.time)[0], with_values)
        if not layout.time:
            return replace(rows, ticks=rows.ticks * self.clock.step)
        if (rows.ticks.dtype.kind == "M") == (self.clock.kind == "number"):
            raise ValueError(f"Column {self.time!r} must hold the kind of times that fit saw.")
        return self._on_clock(rows)

    def has_times(self, data: Table) -> bool:
        """Tell whether a later table says where its rows belong."""
        if not self.time:
            return False
        return not is_one_series(data) or "time" in tables.one_series(data).columns

    def table(self, names: Sequence[Any], ticks: Array, columns: dict[str, Array]) -> Any:
        """Return a long frame of some matrices, which have a row for each name."""
        parts = []
        if self.series:
            codes = np.arange(len(names)).repeat(ticks.shape[1])
            parts.append(pl.Series(self.series, names).gather(codes))
        times = self.clock.column(self.time or "step", ticks.ravel())
        if self.form:
            times = labels_of(times.name, times.to_numpy(), self.form, self.in_digits)
        parts.append(times.dt.date() if self.in_days else times)
        taken = {each.name for each in parts}
        parts += [pl.Series(k + "_" * (k in taken), each.ravel()) for k, each in columns.items()]
        if self.container != "pandas":
            return pl.DataFrame(parts)
        import pandas as pd  # Polars would need pyarrow to convert

        frame = pd.DataFrame({each.name: each.to_numpy() for each in parts})
        if self.clock.zone:
            in_utc = frame[times.name].dt.tz_localize("UTC")
            frame[times.name] = in_utc.dt.tz_convert(self.clock.zone)
        if self.frequency:
            frame[times.name] = frame[times.name].dt.to_period(self.frequency)
        return frame

    def _on_clock(self, rows: LongRows) -> LongRows:
        """Turn times into ticks, and leave out the rows at times that are otherwise closed."""
        is_open = self.clock.is_open(rows.ticks)
        n_closed = int(np.count_nonzero(np.nan_to_num(rows.values[~is_open])))
        return replace(rows, ticks=self.clock.ticks(rows.ticks), n_closed=n_closed).where(is_open)

    def _series(self, frame: Frame) -> tuple[list[Any], Array]:
        """Return the series' names, and each row's place among them."""
        if not self.series:
            return [None], np.zeros(frame.shape[0], np.int32)
        cells = column_of(frame, self.series)
        if cells.has_nulls():
            raise ValueError(
                f"Column {self.series!r} names no series in row {cells.is_null().arg_max()}."
            )
        cells = cells if cells.dtype.is_integer() else cells.cast(pl.String)
        names = (distinct := cells.unique(maintain_order=True)).to_list()
        codes = cells.replace_strict(distinct, range(len(names)), return_dtype=pl.Int32)
        return names, codes.to_numpy()

    def _read(self, frame: Frame, with_values: bool = True) -> LongRows:
        if not (n_rows := frame.shape[0]):
            raise ValueError("The data has no rows.")
        names, codes = self._series(frame)
        values = _numbers(column_of(frame, self.target)) if with_values else np.full(n_rows, np.nan)
        if (huge := abs(values) > 1e150).any():
            raise ValueError(
                f"{called(names[codes[huge.argmax()]])} holds {values[huge.argmax()]:g}, in row "
                f"{huge.argmax()}. Make it NaN or a smaller number."
            )
        if self.time:
            times = self._times(column_of(frame, self.time), names, codes)
        else:
            counts = pl.DataFrame({"k": codes}).select(pl.int_range(pl.len()).over("k"))
            times = counts.to_series().to_numpy()
        known = np.zeros((n_rows, 0))
        if self.known:
            known = self.known.apply(only(frame, self.known.names))
        return LongRows(names, codes, times, values, known, self._static(frame, names, codes))

    def _static(self, frame: Frame, names: list[Any], codes: Array) -> Array:
        """Return each series' features, or NaN from a table that does not give them."""
        if not self.static:
            return np.zeros((len(names), 0))
        used = self.static.roles <= Role.LEVEL
        if not {*map(fold, self.static.names)} & {*map(fold, frame.names or ())}:
            return np.full((len(names), used.sum()), np.nan)
        firsts = np.unique(codes, return_index=True)[1]
        for name in self.static.names:
            cells = column_of(frame, name)
            if (differs := cells.ne_missing(cells.gather(firsts[codes]))).any():
                raise ValueError(
                    f"{called(names[codes[differs.arg_max()]])} has more than one {name!r}, so "
                    "that column is not static. If it is known in advance, name it in known."
                )
        return self.static.apply(only(frame, self.static.names, firsts), ignore_unseen)[:, used]

    def _times(self, cells: pl.Series, names: Sequence[Any], codes: Array) -> Array:
        name = cells.name
        if cells.dtype == pl.Datetime or (cells.dtype == pl.String and not self.form):
            kind = type_of(name, cells := _as_dates(cells), self.date_format)
            cells = typed(replace(kind, zone=self.clock.zone or self.zone), cells)
        if cells.has_nulls():
            row = int(cells.is_null().arg_max() or 0)
            raise ValueError(
                f"{called(names[codes[row]])} has no {name!r} in row {row:,} (counting from 0). "
                "Give it one, or drop the row."
            )
        if cells.dtype == pl.Datetime:
            return cells.cast(pl.Datetime("us")).to_numpy()
        if self.form:
            return starts_of(cells, self.form)
        if cells.dtype.is_numeric() and (cells % 1 == 0).all() and (cells.abs() < 2**62).all():
            return cells.cast(pl.Int64).to_numpy()
        raise ValueError(
            f"Column {name!r} must hold dates or whole numbers, or periods such as 2024Q1; got "
            f"{str(cells[0])!r}."
        )


def _as_dates(cells: pl.Series) -> pl.Series:
    return with_first_days(cells) if cells.dtype == pl.String else cells


def _zone_of(kind: Any, name: str) -> str | None:
    """Return a column's zone as Polars knows it, which names offsets only of whole hours."""
    zone = getattr(kind, "time_zone", None)
    if hours := re.fullmatch(r"(?:UTC)?([-+]\d\d):00", zone or ""):
        zone = f"Etc/GMT{-int(hours[1]):+}"  # the sign is POSIX's
    if zone and not is_zone(zone):
        raise ValueError(
            f"Column {name!r} has the time zone {zone!r}, which has no standard name. Convert it "
            'to one that has, such as "Asia/Kolkata" or "UTC".'
        )
    return zone


def _numbers(cells: pl.Series) -> Array:
    if cells.dtype == pl.String:
        cells = typed(type_of(cells.name, cells), cells)
    if cells.count() and not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        first = str(cells.drop_nulls()[0])
        raise ValueError(f"Only numbers can be forecast, and {cells.name!r} holds {first!r}.")
    return cells.cast(pl.Float64).to_numpy()
