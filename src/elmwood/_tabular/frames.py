"""One view of frames, arrays and lists of rows: columns as Polars series of a few types."""

import datetime as dt
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from elmwood._tabular.names import TableError, fold
from elmwood._tabular.numbers import EXACT_BELOW, all_finite
from elmwood._tabular.zones import UNNAMED_ZONE, zone_name
from elmwood._utils.forks import require_polars
from elmwood._utils.inputs import as_records
from elmwood._utils.lazy import collected
from elmwood._utils.types import Array, Table

_FEW_ROWS = 64


@dataclass(frozen=True, eq=False)
class Frame:
    """A table whose columns are converted only when asked for.

    `names` is None where columns have only positions. `matrix` is the table itself if it is a
    numeric array, which then needs no work column by column. `categorical` holds the positions of
    columns whose own type says that they are categories. A `numbered` frame has pandas' labels
    0, 1, 2...
    """

    names: tuple[str, ...] | None
    shape: tuple[int, int]
    column: Callable[[int], pl.Series]
    matrix: Array | None = None
    categorical: frozenset[int] = frozenset()
    numbered: bool = False

    def names_for(self, wanted: Sequence[str]) -> tuple[str, ...] | None:
        """Return the names, for which default labels count if the wanted ones are numbers too."""
        if self.numbered and all(name.isdecimal() for name in wanted):
            return tuple(map(str, range(self.shape[1])))
        return self.names


def as_frame(table: Table) -> Frame:
    """View a data frame, an array, a dict or a list of rows as a `Frame`."""
    if isinstance(table, Frame):
        return table
    require_polars()
    table = collected(table)
    if isinstance(table, pl.DataFrame):
        names, declared = tuple(table.columns), declared_categories(table.dtypes)
        return Frame(names, table.shape, lambda k: simplify(table.to_series(k)), None, declared)
    if hasattr(table, "iloc") and table.ndim == 2:  # Polars would need pyarrow to convert pandas
        return _pandas_frame(table)
    if hasattr(table, "__arrow_c_stream__") and hasattr(table, "column_names"):
        frame = as_frame(pl.DataFrame(table))  # which takes a dictionary of numbers for numbers
        kinds = getattr(getattr(table, "schema", None), "types", ())
        return replace(frame, categorical=frame.categorical | _coded(map(str, kinds)))
    if hasattr(table, "toarray"):
        raise TableError("A sparse matrix is already numeric. Give it to the model as it is.")
    if records := as_records(table):
        return _records_frame(records)
    array = _as_array(table)
    matrix = array if array.dtype.kind in "biuf" else None
    return Frame(None, array.shape, lambda k: _from_numpy(array[:, k]), matrix)


def _records_frame(records: Sequence[Mapping[Any, Any]]) -> Frame:
    """Take keys that differ in letter case for one column, unless a row has both."""
    spellings = defaultdict(list)
    for key in dict.fromkeys(key for row in records for key in row):
        spellings[fold(str(key))].append(key)
    columns = []
    for keys in spellings.values():
        are_apart = len(keys) > 1 and any(len(row.keys() & keys) > 1 for row in records)
        columns += [[key] for key in keys] if are_apart else [keys]

    def column(k: int) -> pl.Series:
        cells = [row.get(columns[k][0]) for row in records]
        for key in columns[k][1:]:
            cells = [row.get(key, cell) for row, cell in zip(records, cells, strict=True)]
        return _from_objects(cells)

    return Frame(tuple(str(keys[0]) for keys in columns), (len(records), len(columns)), column)


def declared_categories(kinds: Sequence[pl.DataType]) -> frozenset[int]:
    """Return the positions of Polars' categorical types."""
    return frozenset(k for k, kind in enumerate(kinds) if kind in (pl.Categorical, pl.Enum))


def _coded(kinds: Iterable[str]) -> frozenset[int]:
    """Return the positions of pandas' and Arrow's categorical types, given their names."""
    return frozenset(
        k for k, kind in enumerate(kinds) if kind.startswith(("category", "dictionary<"))
    )


def _pandas_frame(table: Any) -> Frame:
    labels = list(table.columns)
    numbered = labels == list(range(len(labels)))
    return Frame(
        None if numbered else tuple(map(str, labels)),
        table.shape,
        lambda k: from_pandas(table.iloc[:, k]),
        categorical=_coded(each.name for each in table.dtypes),
        numbered=numbered,
    )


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
    """Return a column as integers, floats, booleans, datetimes, times or text."""
    kind = values.dtype
    if kind.is_integer() or kind in (pl.Boolean, pl.String, pl.Time):
        return values
    if isinstance(kind, pl.Decimal) and not kind.scale and (values.abs() >= EXACT_BELOW).any():
        return values.cast(pl.String)  # perhaps identifiers, which need every digit
    if kind.is_numeric() or kind == pl.Null:
        floats = values if kind in (pl.Float32, pl.Float64) else values.cast(pl.Float64)
        return floats if all_finite(floats) else floats.fill_nan(None)
    if kind in (pl.Date, pl.Datetime):
        return values.cast(pl.Datetime("us", getattr(kind, "time_zone", None)))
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


def from_pandas(column: Any) -> pl.Series:
    """Return a pandas series as `simplify` would."""
    if (zone := getattr(column.dtype, "tz", None)) is not None:
        return from_pandas(column.dt.tz_convert(None)).dt.convert_time_zone(zone_name(zone))
    if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
        return _from_numpy(column.to_numpy())
    if column.dtype.name in ("str", "string"):
        return _from_objects(column.to_numpy(object, na_value=None).tolist())
    if column.dtype.kind == "f":
        return _from_numpy(column.to_numpy(float, na_value=np.nan))
    if column.dtype.name == "category" and column.notna().any():
        used = column.cat.remove_unused_categories().cat
        codes = pl.Series(used.codes.to_numpy()).replace(-1, None)
        return _from_objects(used.categories.astype(object).tolist()).gather(codes)
    if set(map(type, cells := column.astype(object).tolist())) == {str}:
        return pl.Series(cells, dtype=pl.String)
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
    if (kinds := set(map(type, cells)) - {type(None)}) - {str, int}:
        cells = list(map(plain_cell, cells))
        kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {int, float} and kinds != {int}:
        return simplify(pl.Series(np.array(cells, dtype=float)))
    zones = {cell.tzinfo for cell in cells if cell} if kinds == {dt.datetime} else {None}
    if None not in zones:
        names = set(map(zone_name, filter(None, zones)))
        moments = pl.Series([cell and cell.astimezone(dt.UTC) for cell in cells])
        return moments.dt.convert_time_zone(names.pop() if len(names) == 1 else UNNAMED_ZONE)
    too_long = kinds == {int} and max(map(abs, filter(None, cells)), default=0) >= 2**63
    if len(kinds) == len(zones) == 1 and not too_long:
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
    if isinstance(cell, Decimal) and cell.is_finite() and abs(cell) >= EXACT_BELOW:
        return int(cell) if cell.as_tuple().exponent == 0 else float(cell)
    if isinstance(cell, Real | Decimal):
        return None if cell != cell else float(cell)
    if isinstance(cell, dt.datetime):
        return dt.datetime.combine(cell.date(), cell.timetz())
    if isinstance(cell, dt.date):
        return dt.datetime.combine(cell, dt.time())
    if isinstance(cell, dt.timedelta):
        return cell.total_seconds()
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
