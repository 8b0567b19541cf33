"""From what a user gives, one series or a long frame, to rows; and from forecasts back."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl

from elmwood._models.forecast.clock import Clock
from elmwood._models.forecast.panel import LongRows, called
from elmwood._tabular.encoding import Encoding, learn_encoding
from elmwood._tabular.frames import Frame, as_frame
from elmwood._tabular.inference import infer_type
from elmwood._tabular.names import listed, locate
from elmwood._tabular.source import IN_MEMORY, Piece
from elmwood._tabular.zones import is_zone
from elmwood._utils.types import Array, Table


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

    @classmethod
    def learn(
        cls, data: Table, target: Any, time: Any, series: Any, known: Any
    ) -> tuple[Self, LongRows]:
        """Read the parameters that name columns, and return the rows too."""
        known = [known] if isinstance(known, str) else list(known or ())
        if (container := container_of(data)) == "array":
            if known or series:
                raise ValueError("series and known name columns, so the data must be a frame.")
            data, target = _as_table(data), "value"
            time = "time" if "time" in data.columns else None
        data = _with_index(data)
        schema = nw.from_native(data).schema if nw.dependencies.is_into_dataframe(data) else {}
        dates = [name for name, kind in schema.items() if kind in (nw.Date, nw.Datetime)]
        time = dates[0] if time is None and len(dates) == 1 and dates[0] not in known else time
        names = (frame := as_frame(data)).names
        if names is None:
            raise ValueError(
                "Give one series as a flat array, or several as a long frame with named columns."
            )
        given = [each for each in (time, series, *known) if each is not None]
        if target is None and len(others := [n for n in names if n not in given]) != 1:
            raise ValueError(f"target must name the column to forecast, among {listed(others)}.")
        roles = (others[0] if target is None else target, time, series, *known)
        target, time, series, *known = (
            None if n is None else names[locate([str(n)], names)[0]] for n in roles
        )
        if len({target, time, series, *known} - {None}) < 1 + len(given):
            raise ValueError("target, time, series and known must name different columns.")
        encoding = learn_encoding(_only(frame, known)) if known else None
        layout = cls(container, target, time, series, encoding)
        rows = layout._read(frame)
        if time is not None:
            kind = schema.get(time)
            clock = Clock.of(rows.ticks, rows.codes, _zone_of(kind, time))
            layout = replace(layout, clock=clock, in_days=kind == nw.Date)
        return layout, replace(rows, ticks=layout.clock.ticks(rows.ticks))

    def read(self, data: Table, with_values: bool = True) -> LongRows:
        """Return the rows of a later table. Without times, each series counts from 0."""
        if _is_one_series(data):
            data = _as_table(data)
            if (
                self.series
                or self.known
                or (self.time and "time" not in data.columns and self.container != "array")
            ):
                raise ValueError("This forecaster was fitted on a frame, so it needs one like it.")
            if "time" not in data.columns or not self.time:
                rows = replace(self, target="value", time=None)._read(as_frame(data))
                return replace(rows, ticks=rows.ticks * self.clock.step)
            rows = replace(self, target="value", time="time")._read(as_frame(data))
        else:
            rows = self._read(as_frame(_with_index(data)), with_values)
        if (rows.ticks.dtype.kind == "M") == (self.clock.kind == "number"):
            raise ValueError(f"Column {self.time!r} must hold the kind of times that fit saw.")
        return replace(rows, ticks=self.clock.ticks(rows.ticks))

    def has_times(self, data: Table) -> bool:
        """Tell whether a later table says where its rows belong."""
        return bool(self.time) and (not _is_one_series(data) or "time" in _as_table(data).columns)

    def table(self, names: Sequence[Any], ticks: Array, columns: dict[str, Array]) -> Any:
        """Return a long frame of some matrices, which have a row for each name."""
        parts = []
        if self.series:
            parts.append(
                pl.Series(self.series, names).gather(np.arange(len(names)).repeat(ticks.shape[1]))
            )
        times = self.clock.column(self.time or "step", ticks.ravel())
        parts.append(times.dt.date() if self.in_days else times)
        taken = {each.name for each in parts}
        parts += [pl.Series(k + "_" * (k in taken), each.ravel()) for k, each in columns.items()]
        if self.container != "pandas":
            return pl.DataFrame(parts)
        import pandas as pd  # Polars would need pyarrow to convert

        frame = pd.DataFrame({each.name: each.to_numpy() for each in parts})
        if self.clock.zone:
            frame[times.name] = (
                frame[times.name].dt.tz_localize("UTC").dt.tz_convert(self.clock.zone)
            )
        return frame

    def _read(self, frame: Frame, with_values: bool = True) -> LongRows:
        if not (n_rows := frame.shape[0]):
            raise ValueError("The data has no rows.")
        names, codes = [None], np.zeros(n_rows, np.int32)
        if self.series:
            cells = _column(frame, self.series)
            if cells.has_nulls():
                raise ValueError(
                    f"Column {self.series!r} names no series in row {cells.is_null().arg_max()}."
                )
            cells = cells if cells.dtype.is_integer() else cells.cast(pl.String)
            names = (distinct := cells.unique(maintain_order=True)).to_list()
            codes = cells.replace_strict(
                distinct, range(len(names)), return_dtype=pl.Int32
            ).to_numpy()
        values = _numbers(frame, self.target) if with_values else np.full(n_rows, np.nan)
        if (huge := abs(values) > 1e150).any():
            raise ValueError(
                f"{called(names[codes[huge.argmax()]])} holds {values[huge.argmax()]:g}, in row "
                f"{huge.argmax()}. Make it NaN or a smaller number."
            )
        if self.time:
            times = _times(frame, self.time, names, codes)
        else:
            times = (
                pl.DataFrame({"k": codes})
                .select(pl.int_range(pl.len()).over("k"))
                .to_series()
                .to_numpy()
            )
        known = (
            self.known.apply(_only(frame, self.known.names))
            if self.known
            else np.zeros((n_rows, 0))
        )
        return LongRows(names, codes, times, values, known)


def container_of(data: Table) -> str:
    """Return the kind of table in which forecasts of this data are given."""
    return "array" if _is_one_series(data) else "pandas" if hasattr(data, "iloc") else "polars"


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


def _is_one_series(data: Table) -> bool:
    if isinstance(data, list | tuple):
        return not (data and isinstance(data[0], dict | list | tuple))
    return len(getattr(data, "shape", "as a dict")) < 2 or np.isscalar(data)


def _has_dated_index(data: Table) -> bool:
    return getattr(getattr(data, "index", None), "inferred_type", "") == "datetime64"


def _with_index(frame: Table) -> Table:
    """Make a column of the dates that index a pandas frame."""
    if not _has_dated_index(frame) or (name := frame.index.name or "time") in frame.columns:
        return frame
    return frame.rename_axis(name).reset_index()


def _as_table(values: Table) -> Any:
    """Return one series as a frame, with any dates that index it."""
    if _has_dated_index(values):
        return values.rename("value").rename_axis("time").reset_index()
    cells = np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values
    return pl.DataFrame({"value": as_frame(np.reshape(np.asarray(cells), (-1, 1))).column(0)})


def _column(frame: Frame, name: str) -> pl.Series:
    return frame.column(locate([name], frame.names or ())[0])


def _only(frame: Frame, names: Sequence[str]) -> Frame:
    places = locate(names, frame.names or ())
    declared = frozenset(k for k, place in enumerate(places) if place in frame.categorical)
    shape = frame.shape[0], len(places)
    return Frame(tuple(names), shape, lambda k: frame.column(places[k]), None, declared)


def _typed(name: str, cells: pl.Series) -> pl.Series:
    if cells.dtype != pl.String:
        return cells
    piece = Piece({}, np.arange(len(cells)), IN_MEMORY)
    return infer_type(name, cells, piece).convert(cells, piece)


def _numbers(frame: Frame, name: str) -> Array:
    cells = _typed(name, _column(frame, name))
    if cells.count() and not (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        raise ValueError(
            f"Only numbers can be forecast, and {name!r} holds {str(cells.drop_nulls()[0])!r}."
        )
    return cells.cast(pl.Float64).to_numpy()


def _times(frame: Frame, name: str, names: Sequence[Any], codes: Array) -> Array:
    cells = _column(frame, name)
    if cells.dtype == pl.String:  # a month stands for its first day
        cells = _typed(name, cells.str.replace(r"^\s*(\d{4})[-/](\d\d)\s*$", "$1-$2-01"))
    if cells.has_nulls():
        row = int(cells.is_null().arg_max() or 0)
        raise ValueError(
            f"{called(names[codes[row]])} has no {name!r} in row {row:,} (counting from 0). "
            "Give it one, or drop the row."
        )
    if cells.dtype == pl.Datetime:
        return cells.cast(pl.Datetime("us")).to_numpy()
    if cells.dtype.is_numeric() and (cells % 1 == 0).all() and (cells.abs() < 2**62).all():
        return cells.cast(pl.Int64).to_numpy()
    raise ValueError(f"Column {name!r} must hold dates or whole numbers; got {str(cells[0])!r}.")
