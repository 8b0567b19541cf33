"""Bringing what a user gives to one shape: a long frame, and the column that holds its times."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import polars as pl

from elmwood._tabular.frames import Frame, as_frame
from elmwood._tabular.names import TableError, listed, locate
from elmwood._tabular.periods import holds_times, period_columns
from elmwood._utils.lazy import collected
from elmwood._utils.types import Table

WIDE_TIME, WIDE_TARGET = "period", "value"


def is_one_series(data: Table) -> bool:
    """Tell whether this is a bare series, and not a table."""
    if isinstance(data, list | tuple):
        return not (data and isinstance(data[0], dict | list | tuple))
    return len(getattr(data, "shape", "as a dict")) < 2 or np.isscalar(data)


def container_of(data: Table) -> str:
    """Return the kind of table in which forecasts of this data are given."""
    return "array" if is_one_series(data) else "pandas" if hasattr(data, "iloc") else "polars"


def one_series(values: Table) -> Any:
    """Return one series as a frame, with any dates that index it."""
    if _has_dated_index(values):
        return values.rename("value").rename_axis("time").reset_index()
    cells = np.ma.filled(values.astype(float), np.nan) if np.ma.is_masked(values) else values
    return pl.DataFrame({"value": as_frame(np.reshape(np.asarray(cells), (-1, 1))).column(0)})


def long_frame(data: Table, time: str | None) -> tuple[Frame, dict[str, str]]:
    """Return a table with a row for each time, and the frequencies of any pandas periods."""
    data, periods = collected(data), {}
    if hasattr(data, "iloc"):
        if _has_dated_index(data) and (name := data.index.name or "time") not in data.columns:
            data = data.rename_axis(name).reset_index()
        elif data.index.name is not None and period_columns(list(map(str, data.columns))):
            data = data.reset_index()
        periods = {n: c.dt.freq for n, c in data.items() if c.dtype.name.startswith("period")}
        for name in periods:
            data = data.copy(deep=False)
            periods[name], data[name] = data[name].array.freqstr, data[name].dt.to_timestamp()
    frame = as_frame(data)
    if time not in (frame.names or ()) and (across := period_columns(frame.names or ())):
        return _melted(frame, across), {}
    return frame, {str(name): each for name, each in periods.items()}


def _melted(frame: Frame, across: list[int]) -> Frame:
    names = frame.names or ()
    labels = pl.Series([names[k] for k in across])
    rows, places = np.indices((frame.shape[0], len(across))).reshape(2, -1)
    cells = [frame.column(k) for k in across]
    kind = pl.String if any(each.dtype == pl.String for each in cells) else pl.Float64
    values = pl.concat([each.cast(kind) for each in cells]).gather(places * frame.shape[0] + rows)
    others = {names[k]: frame.column(k).gather(rows) for k in range(len(names)) if k not in across}
    if clash := others.keys() & {WIDE_TIME, WIDE_TARGET}:
        raise TableError(
            f"This wide table's times and values need the name {listed(clash)}. Rename that."
        )
    return as_frame(pl.DataFrame(others | {WIDE_TIME: labels.gather(places), WIDE_TARGET: values}))


def find_time(frame: Frame, taken: Collection[Any]) -> str | None:
    """Return the only column of times among those that have no other role."""
    free = {n: frame.column(k) for k, n in enumerate(frame.names or ()) if n not in taken}
    dated = [name for name, cells in free.items() if cells.dtype == pl.Datetime]
    dated = dated or [name for name, cells in free.items() if holds_times(cells)]
    if len(dated) > 1 and not any(free[name].is_sorted() for name in dated):
        raise ValueError(f"time must name the column that orders the rows, among {listed(dated)}.")
    return dated[0] if len(dated) == 1 else None


def column_of(frame: Frame, name: str) -> pl.Series:
    """Return a column, by a name in any letter case."""
    return frame.column(locate([name], frame.names or ())[0]).alias(name)


def only(frame: Frame, names: Sequence[str], rows: Any = None) -> Frame:
    """Return some columns, and all their rows or some."""
    places = locate(names, frame.names or ())
    declared = frozenset(k for k, place in enumerate(places) if place in frame.categorical)

    def column(k: int) -> pl.Series:
        return frame.column(places[k]) if rows is None else frame.column(places[k]).gather(rows)

    shape = frame.shape[0] if rows is None else len(rows), len(places)
    return Frame(tuple(names), shape, column, None, declared)


def _has_dated_index(data: Table) -> bool:
    kind = getattr(getattr(data, "index", None), "inferred_type", "")
    return kind in ("datetime64", "datetime", "date", "period")
