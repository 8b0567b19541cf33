"""An encoding for streams, which goes on learning its columns, levels and means."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from elmwood._tabular.cells import MISSING_NUMBER_MARKERS, without_markers
from elmwood._tabular.encoders import CYCLES, Column, DateColumn, NumberColumn, days_of
from elmwood._tabular.encoding import (
    Encoding,
    forced_places,
    ignore_unseen,
    named_frame,
    refuse_lists,
    schema_of,
)
from elmwood._tabular.frames import as_frame, few_rows, plain_cell
from elmwood._tabular.inference import type_of, typed
from elmwood._tabular.names import TableError, fold, listed
from elmwood._tabular.records import new_keys
from elmwood._tabular.running import GrowingColumn, RunningColumn
from elmwood._tabular.schema import ColumnType
from elmwood._utils.forks import fork_safe
from elmwood._utils.inputs import as_records
from elmwood._utils.types import Array, Table

_STRICT = WeakKeyDictionary[Encoding, Encoding]()  # kept, since each has a quick encoder


@dataclass(frozen=True, eq=False)
class Change:
    """How the features of earlier rows become those of an encoding that has changed."""

    names: list[str]  # of the columns that are new, or have had their first value
    sources: Array  # each feature's place before, or -1
    past: Array  # the value that it now has in every earlier row, or NaN if that is as before

    def require_same_width(self, remedy: str) -> None:
        """Refuse it, unless each feature keeps its place."""
        if (self.sources < 0).any():
            raise TableError(
                f"{listed(self.names)} had no place among the first rows' features, whose number "
                f"is now fixed. {remedy}"
            )


@fork_safe
def start_encoding(table: Table, categorical: Iterable[str | int] | None = ()) -> Encoding:
    """Return an encoding that has learnt only the columns' kinds. An empty one is a number."""
    frame, names = named_frame(table)
    forced = forced_places(categorical, names) | frame.categorical
    started = [_start(name, frame.column(k), k in forced) for k, name in enumerate(names)]
    types, columns = zip(*started, strict=True)
    return Encoding(schema_of(frame, names, list(types)), columns)


def _start(name: str, cells: pl.Series, forced: bool = False) -> tuple[ColumnType, Column]:
    kind = ColumnType(name, "text" if forced else "number")
    kind = kind if forced or _is_empty(cells) else type_of(name, cells)
    if kind.kind == "text":
        if not forced:
            refuse_lists(name, kind.text(cells).drop_nulls())
        return kind, GrowingColumn.of(name, (), cased=True)
    if kind.kind in NumberColumn.kinds:
        return kind, RunningColumn(name, 0.0, True)
    # A date gives its cycles; following its trend is the stream's own work.
    days = days_of(typed(kind, cells))
    day = float(days[~np.isnan(days)][0])
    span, cycles = ((day, day), tuple(CYCLES)) if kind.kind == "date" else (None, ("day",))
    return kind, DateColumn(name, day, True, span, cycles)


def _is_empty(cells: pl.Series) -> bool:
    is_text = cells.dtype == pl.String
    return not (without_markers(cells, MISSING_NUMBER_MARKERS) if is_text else cells).count()


def with_late_columns(encoding: Encoding, table: Table) -> tuple[Encoding, Change | None]:
    """Take in each new key of some dicts, and each column that here has its first value."""
    schema, keys = encoding.schema, dict.fromkeys(k for row in as_records(table) for k in row)
    late = new_keys(list(map(str, keys)), schema) if encoding.grows and schema.has_header else []
    if late:
        encoding.completed(table)  # which refuses a key that is only misspelt
    late += [c.name for c in encoding.columns if isinstance(c, RunningColumn) and not c.count]
    changed = _with_columns(encoding, table, late) if late and not _are_null(table, late) else None
    return changed or (encoding, None)


def _are_null(table: Table, names: list[str]) -> bool:
    """Tell quickly whether a few rows have nothing in these columns. False is no proof."""
    if not ((few := few_rows(table)) and few[0]):
        return False
    places = [k for k, key in enumerate(few[0]) if fold(str(key)) in map(fold, names)]
    is_named = bool(places or as_records(table))
    return is_named and all(plain_cell(row[k]) is None for row in few[1] for k in places)


@fork_safe
def _with_columns(
    encoding: Encoding, table: Table, late: list[str]
) -> tuple[Encoding, Change] | None:
    if not (found := _first_values(encoding, table, late)):
        return None
    schema = encoding.schema
    types = {each.name: each for each in schema.columns}
    columns = {each.name: each for each in encoding.columns}
    starts = dict(zip(columns, np.cumsum([0, *encoding.widths]).tolist(), strict=False))
    for name, cells in found.items():
        types[name], columns[name] = _start(name, cells)
    sources, past = list[int](), list[float]()
    for name, column in columns.items():
        width = len(column.features())
        stays = name in starts and (name not in found or isinstance(column, RunningColumn))
        sources += range(starts[name], starts[name] + width) if stays else [-1] * width
        past += _as_missing(column, types[name], found[name]) if name in found else [np.nan] * width
    schema = replace(schema, columns=tuple(types.values()), names=tuple(types))
    change = Change(list(found), np.array(sources), np.array(past))
    return Encoding(schema, tuple(columns.values())), change


def _first_values(encoding: Encoding, table: Table, names: list[str]) -> dict[str, pl.Series]:
    """Return the cells of those columns that have any value."""
    frame = as_frame(table)
    own = frame.names if frame.names and encoding.schema.has_header else encoding.names
    given = list(map(fold, own))[: frame.shape[1]]
    present = {fold(name): name for name in reversed(names) if fold(name) in given}
    cells = {n: frame.column(given.index(fold(n))) for n in names if n in present.values()}
    return {name: each for name, each in cells.items() if not _is_empty(each)}


def _as_missing(column: Column, kind: ColumnType, cells: pl.Series) -> list[float]:
    """Return a missing value's features. A number's first value fills the rows before it."""
    values = typed(kind, cells)
    if isinstance(column, RunningColumn):
        return [values.drop_nulls()[0], 1.0]
    return column.encode(values.clear(1), ignore_unseen)[0].tolist()


def streamed(
    encoding: Encoding | None,
    table: Table,
    categorical: Iterable[str | int] | None = (),
    store_rows: bool = False,
) -> tuple[Encoding, Array]:
    """Do as `learn_more` for a stream whose first rows, which may be these, fix its width."""
    if encoding is None:
        return learn_more(start_encoding(table, categorical), table, store_rows)
    encoding, change = with_late_columns(encoding, table)
    if change:
        change.require_same_width(
            "Give it in the first rows, and name any category in categorical."
        )
    return learn_more(encoding, table, store_rows)


def learn_more(encoding: Encoding, table: Table, store_rows: bool) -> tuple[Encoding, Array]:
    """Return the encoding once it has seen these rows, and their features."""
    unseen: dict[str, list[str]] = {}
    features = _strict(encoding).apply(table, lambda c, cells: unseen.__setitem__(c.name, cells))
    columns, start = list(encoding.columns), 0
    for k, (column, width) in enumerate(zip(columns, encoding.widths, strict=True)):
        block, start = features[:, start : start + width], start + width
        if isinstance(column, RunningColumn) and not column.is_settled:
            columns[k], block[:, 0] = column.after(block[:, 0], block[:, 1] == 0)
        elif isinstance(column, GrowingColumn) and not column.is_settled:
            columns[k] = _with_levels(column, block, unseen.get(column.name, []), store_rows)
    if any(new is not old for new, old in zip(columns, encoding.columns, strict=True)):
        encoding = replace(encoding, columns=tuple(columns))
    return encoding, features


def _strict(encoding: Encoding) -> Encoding:
    if not any(isinstance(each, GrowingColumn) for each in encoding.columns):
        return encoding
    if encoding not in _STRICT:
        columns = (
            replace(each, is_strict=True) if isinstance(each, GrowingColumn) else each
            for each in encoding.columns
        )
        _STRICT[encoding] = replace(encoding, columns=tuple(columns))
    return _STRICT[encoding]


def _with_levels(
    column: GrowingColumn, block: Array, unseen: list[str], store_rows: bool
) -> GrowingColumn:
    """Learn from the cells that are new or had come once, and put their features in the block."""
    cells = dict(zip(np.flatnonzero(~block.any(axis=1)).tolist(), unseen, strict=True))
    for level in column.lone_levels:
        cells |= dict.fromkeys(np.flatnonzero(block[:, column.levels.index(level)]).tolist(), level)
    if not (rows := sorted(cells)):
        return column
    grown, places = column.after(map(cells.__getitem__, rows), store_rows)
    block[rows] = grown.vectors(np.array(places))
    return grown
