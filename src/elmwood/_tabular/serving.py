"""Encoding a few rows cell by cell, as a service does.

Polars takes about a millisecond a column, however short. This reads only the cells whose meaning
is plain, and leaves any other table to the general reader. Their features are each column's own.
"""

import datetime as dt
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.dates import ISO
from elmwood._tabular.encoders import DateColumn, ExposureColumn, NumberColumn
from elmwood._tabular.frames import few_rows, plain_cell
from elmwood._tabular.names import fold
from elmwood._tabular.numbers import marker_numbers
from elmwood._tabular.schema import ColumnType, Schema
from elmwood._utils.inputs import surely_finite
from elmwood._utils.types import Array, Table

_EPOCH = dt.datetime(1970, 1, 1)
_NUMBER = re.compile(r"-?\d{1,15}(\.(\d\d?|\d{4,15}))?", re.A)  # 1.234 may be in thousands
_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d([ T][012]\d:\d\d(:\d\d)?)?", re.A)

# A cell's features, or None where the general reader is needed. Unseen categories join the list.
CellEncoder = Callable[[Any, list[tuple[CategoryColumn, str]]], Sequence[float] | None]


class RowEncoder:
    """The quick way through an encoding."""

    def __init__(self, schema: Schema, columns: Sequence[Any]) -> None:
        self.schema, self.width = schema, len(columns)
        self.places = [k for k, column in enumerate(columns) if column.features()]
        used = zip((columns[k] for k in self.places), schema.columns, strict=True)
        self.encoders = [_cell_encoder(*each) for each in used]
        self.is_plain = schema.separator is None and all(
            isinstance(each, NumberColumn) and len(each.features()) == 1 for each in columns
        )

    def __call__(self, table: Table, on_unseen: Callable[..., object]) -> Array | None:
        """Return the features, or None."""
        if self.is_plain and type(table) is np.ndarray and table.dtype.kind in "biuf":
            fits = table.shape[1:] == (self.width,) and len(table) and surely_finite(table)
            return table.astype(np.float64, copy=False) if fits else None
        if not (found := few_rows(table)) or not (places := self._places(found[0], found[1][0])):
            return None
        features, unseen = list[float](), list[tuple[CategoryColumn, str]]()
        for row in found[1]:
            for place, encode in zip(places, self.encoders, strict=True):
                if (own := encode(plain_cell(row[place]), unseen)) is None:
                    return None
                features += own
        for column in dict(unseen):
            cells = [text for each, text in unseen if each is column]
            if not column.expects(len(cells), len(found[1])):
                on_unseen(column, cells)
        return np.array(features, float).reshape(len(found[1]), -1)

    def _places(self, names: Sequence[Any] | None, row: Sequence[Any]) -> list[int] | None:
        if names is None or not self.schema.has_header:
            moved = names and self.schema.numbered and list(names) != list(range(len(row)))
            fits = self.schema.separator is None and len(row) == self.width and not moved
            return self.places if fits else None
        places = {name: k for k, name in enumerate(names)}
        found = [places.get(each.name, -1) for each in self.schema.columns]
        return found if len(places) == len(names) and -1 not in found else None


def _cell_encoder(column: Any, spelled: ColumnType) -> CellEncoder:
    if isinstance(column, NumberColumn):
        return _for_number(column, spelled)
    if isinstance(column, CategoryColumn) and spelled.kind == "text":
        return _for_category(column, spelled)
    if isinstance(column, DateColumn) and column.trend and not spelled.missing:
        return _for_date(column, spelled)
    if isinstance(column, ExposureColumn) and not (spelled.missing or spelled.symbols):
        return lambda cell, _: [cell] if type(cell) in (int, float) and 0 <= cell < 1e308 else None
    return lambda *_: None


def _for_number(column: NumberColumn, spelled: ColumnType) -> CellEncoder:
    markers = marker_numbers(spelled.missing) if spelled.missing else ()
    reads_text, blank = spelled.decimal == "." and not spelled.missing, np.array([np.nan])
    missing, marks = column.of_numbers(blank)[0].tolist(), [0.0] * (len(column.features()) - 1)
    low, high = column.ends
    least = 1 if spelled.counts_per_cent else -1  # a smaller one may be a fraction

    def encode(cell: Any, _: Any) -> Sequence[float] | None:
        if type(cell) is str and reads_text and _NUMBER.fullmatch(cell):
            cell = float(cell)
        if cell is None or cell in markers:
            return missing
        if not (isinstance(cell, int | float) and least < abs(cell) < 1e308):
            return None
        if low <= cell <= high:
            return [cell, *marks]
        return column.of_numbers(np.array([cell], float))[0].tolist()

    return encode


def _for_category(column: CategoryColumn, spelled: ColumnType) -> CellEncoder:
    unseen_place, markers = len(column.levels), set(map(fold, spelled.missing))

    @lru_cache(4096)
    def vector(place: int) -> list[float]:
        return column.vectors(np.array([place]))[0].tolist()

    def encode(cell: Any, unseen: list[tuple[CategoryColumn, str]]) -> Sequence[float] | None:
        if cell is None:
            return vector(unseen_place + 1)
        if type(cell) not in (str, int, bool) and not (type(cell) is float and cell % 1 == 0):
            return None
        if type(cell) is not str and abs(cell) > 1e12:  # which Polars spells otherwise
            return None
        place = column.place_of(text := str(cell))
        if (markers and fold(text) in markers) or (spelled.digits and place == unseen_place):
            return None
        if place == unseen_place:
            unseen.append((column, text.strip()))
        return vector(place)

    return encode


def _for_date(column: DateColumn, spelled: ColumnType) -> CellEncoder:
    @lru_cache(1024)
    def features(days: float) -> list[float]:
        return column.of_days(np.array([days]))[0].tolist()

    def encode(cell: Any, _: Any) -> Sequence[float] | None:
        if type(cell) is str and spelled.date_format == ISO and _DATE.fullmatch(cell):
            try:
                cell = dt.datetime.fromisoformat(cell)
            except ValueError:  # there is no such day
                return None
        if type(cell) is dt.datetime:
            if spelled.zone == "" if cell.tzinfo else spelled.zone not in (None, "", "UTC"):
                return None  # it is not zoned as in training
            cell = cell.astimezone(dt.UTC).replace(tzinfo=None) if cell.tzinfo else cell
            return features((cell - _EPOCH) // dt.timedelta(microseconds=1) / 86_400e6)
        return features(np.nan) if cell is None else None

    return encode
