"""One view of frames, arrays and lists of rows: columns as Polars series of a few types."""

import datetime as dt
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from elmwood._tabular.names import TableError
from elmwood._tabular.numbers import all_finite
from elmwood._utils.inputs import as_records
from elmwood._utils.types import Array, Table

_FEW_ROWS = 64


@dataclass(frozen=True, eq=False)
class Frame:
    """A table whose columns are converted only when asked for.

    `names` is None where columns have only positions. `matrix` is the table itself if it is a
    numeric array, which then needs no work column by column. `categorical` holds the positions of
    columns whose own type says that they are categories. A matrix that is another table's features
    may come with their `Encoding.roles`.
    """

    names: tuple[str, ...] | None
    shape: tuple[int, int]
    column: Callable[[int], pl.Series]
    matrix: Array | None = None
    categorical: frozenset[int] = frozenset()
    roles: Array | None = None


def as_frame(table: Table) -> Frame:
    """View a data frame, an array, a dict or a list of rows as a `Frame`."""
    if isinstance(table, Frame):
        return table
    if isinstance(table, pl.LazyFrame):
        table = table.collect()
    if isinstance(table, pl.DataFrame):
        declared = frozenset(
            k for k, t in enumerate(table.dtypes) if t in (pl.Categorical, pl.Enum)
        )
        return Frame(
            tuple(table.columns),
            table.shape,
            lambda k: simplify(table.to_series(k)),
            None,
            declared,
        )
    if hasattr(table, "iloc") and table.ndim == 2:  # Polars would need pyarrow to convert pandas
        labels = list(table.columns)
        names = None if labels == list(range(len(labels))) else tuple(map(str, labels))
        declared = frozenset(k for k, t in enumerate(table.dtypes) if t.name == "category")
        return Frame(names, table.shape, lambda k: _from_pandas(table.iloc[:, k]), None, declared)
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "column_names"):
        return as_frame(pl.DataFrame(table))
    if hasattr(table, "toarray"):
        raise TableError("A sparse matrix is already numeric. Give it to the model as it is.")
    if records := as_records(table):
        keys = list(dict.fromkeys(key for row in records for key in row))
        return Frame(
            tuple(map(str, keys)),
            (len(records), len(keys)),
            lambda k: _from_objects([row.get(keys[k]) for row in records]),
        )
    array = _as_array(table)
    matrix = array if array.dtype.kind in "biuf" else None
    return Frame(None, array.shape, lambda k: _from_numpy(array[:, k]), matrix)


def few_rows(table: Table) -> tuple[Sequence[Any] | None, Sequence[Sequence[Any]]] | None:
    """Return a short table's names, if it has any, and its rows of cells. Otherwise, None."""
    if type(table) is np.ndarray:
        fits = table.ndim == 2 and table.dtype.kind in "biufO" and 0 < len(table) <= _FEW_ROWS
        return (None, table.tolist()) if fits else None
    if isinstance(table, pl.DataFrame):
        return (table.columns, table.rows()) if 0 < table.height <= _FEW_ROWS else None
    if type(table).__module__.partition(".")[0] == "pandas" and table.ndim == 2:
        fits = 0 < len(table) <= _FEW_ROWS
        return (table.columns.tolist(), table.to_numpy(object).tolist()) if fits else None
    if not 0 < len(records := as_records(table)) <= _FEW_ROWS:
        return None
    keys = list(dict.fromkeys(key for row in records for key in row))
    return keys, [[row.get(key) for key in keys] for row in records]


def simplify(values: pl.Series) -> pl.Series:
    """Return a column as integers, floats, booleans, naive datetimes, times or text."""
    kind = values.dtype
    if kind.is_integer() or kind in (pl.Boolean, pl.String, pl.Time):
        return values
    if kind.is_numeric() or kind == pl.Null:
        floats = values if kind in (pl.Float32, pl.Float64) else values.cast(pl.Float64)
        return floats if all_finite(floats) else floats.fill_nan(None)
    if isinstance(kind, pl.Datetime) and kind.time_zone:
        values = values.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if kind in (pl.Date, pl.Datetime):
        return values.cast(pl.Datetime("us"))
    if kind == pl.Duration:
        return values.dt.total_microseconds() / 1e6
    if kind in (pl.Categorical, pl.Enum):
        return values.cast(pl.String)
    return _from_objects(values.to_list())


def _as_array(table: Table) -> Array:
    if np.ma.is_masked(table):
        table = np.where(table.mask, np.nan if table.dtype.kind in "biuf" else None, table.data)
    try:
        array = np.asarray(table)
    except ValueError:
        raise TableError("The rows of X differ in length. Fill the short ones with None.") from None
    if array.dtype.kind in "US" and isinstance(table, list | tuple):
        array = np.array(table, dtype=object)  # NumPy would spell the numbers as text
    if array.ndim != 2:
        raise TableError(
            f"X must be a table of rows and columns; got the shape {array.shape}. Reshape your "
            "data with reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    return array


def _from_pandas(column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None) is not None:
        column = column.dt.tz_convert(None)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _from_numpy(column.to_numpy())
    if column.dtype.kind == "f":
        return _from_numpy(column.to_numpy(float, na_value=np.nan))
    return _from_objects(column.astype(object).where(column.notna(), None).tolist())


def _from_numpy(values: Array) -> pl.Series:
    kind = values.dtype.kind
    if kind == "c":
        raise TableError("Complex data not supported. Split it into real and imaginary columns.")
    if kind in "Mm":
        values = values.astype(f"{kind}8[us]")
    elif kind == "f" and values.dtype != np.float32:
        values = values.astype(float, copy=False)
    elif kind not in "biuf":
        return _from_objects(values.tolist())
    return simplify(pl.Series(np.ascontiguousarray(values, values.dtype.newbyteorder("="))))


def _from_objects(cells: list[Any]) -> pl.Series:
    if set(map(type, cells)) - {str, type(None)}:
        cells = list(map(plain_cell, cells))
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float} and (kinds != {int} or any(abs(c or 0) >= 2**63 for c in cells)):
        return simplify(pl.Series(np.array(cells, dtype=float)))
    if len(kinds) == 1:
        return simplify(pl.Series(cells))
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def plain_cell(cell: Any) -> Any:
    """Return a cell as None or as one of Python's own scalars."""
    if type(cell) in (str, int, float):
        return cell if cell == cell else None
    if isinstance(cell, np.datetime64 | np.timedelta64):
        cell = cell.astype(f"{cell.dtype.kind}8[us]")
    if isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if type(cell) in (bool, int, str, dt.time):
        return cell
    if isinstance(cell, Real | Decimal):
        return None if cell != cell else float(cell)
    if isinstance(cell, dt.datetime):
        moment = cell.astimezone(dt.UTC) if cell.tzinfo else cell
        return dt.datetime.combine(moment.date(), moment.time())
    if isinstance(cell, dt.date):
        return dt.datetime.combine(cell, dt.time())
    if isinstance(cell, dt.timedelta):
        return cell.total_seconds()
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
