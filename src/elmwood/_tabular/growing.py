"""An encoding for streams: the first rows fix its columns and width, and it goes on learning."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from elmwood._tabular.categories import CODE_WIDTH, UNPOOLED_LEVELS, CategoryColumn, hash_codes
from elmwood._tabular.cells import category_key
from elmwood._tabular.encoders import CYCLES, Column, DateColumn, NumberColumn, days_of
from elmwood._tabular.encoding import Encoding, forced_places, named_frame, refuse_lists, schema_of
from elmwood._tabular.inference import infer_type
from elmwood._tabular.names import listed
from elmwood._tabular.schema import ColumnType
from elmwood._tabular.source import IN_MEMORY, Piece
from elmwood._utils.inputs import as_records
from elmwood._utils.types import Array, Table

_INDICATORS = 12
_MOST_LEVELS = 1000
_VACANT = " "  # which no level begins with
_SETTLED = 1000  # values, after which a column's mean stays


@dataclass(frozen=True)
class RunningColumn(NumberColumn):
    """A number whose missing values take the mean of the first `count`."""

    count: int = 0

    grows = True

    def after(self, values: Array) -> "RunningColumn":
        if not len(values):
            return self
        count = self.count + len(values)
        fill = self.fill * (self.count / count) + float((values / count).sum())
        return RunningColumn(self.name, fill, True, count)

    def describe(self) -> str:
        return f"number; missing values take the mean, {self.fill:g}"


@dataclass(frozen=True, eq=False)
class GrowingColumn(CategoryColumn):
    """A category whose first levels get an indicator as they come, and later ones a code.

    Once there are many, a level counts only from its second row. The places of those that were
    taken in sooner, and never came again, are vacant.
    """

    once: tuple[str, ...] = ()  # the latest levels that have had one row

    grows = True

    @classmethod
    def of(
        cls, name: str, levels: tuple[str, ...], once: tuple[str, ...] = (), pools: bool = False
    ) -> "GrowingColumn":
        counts, codes = np.ones(len(levels), np.int64), hash_codes(levels[_INDICATORS:])
        return cls(name, levels, counts, _INDICATORS, codes, True, pools=pools, once=once)

    @property
    def names_single_rows(self) -> bool:
        return len(self.levels) > UNPOOLED_LEVELS and not self.pools

    @property
    def lone_levels(self) -> tuple[str, ...]:
        """Those of `once` that have a place, and which alone may be saved."""
        return self.once if len(self.levels) <= UNPOOLED_LEVELS else ()

    def after(self, keys: Iterable[str], store_rows: bool) -> "GrowingColumn":
        """Return the column after these rows' levels, each of which is new or has come once."""
        once, again = dict.fromkeys(self.once), dict[str, None]()
        met = dict.fromkeys([*self.levels, *(keys := list(keys))])
        for key in keys:
            if key in once or key in again or store_rows:
                once.pop(key, None)
                again[key] = None
            else:
                once[key] = None
        if len(met) <= UNPOOLED_LEVELS:
            return self.of(self.name, tuple(met), tuple(once))
        pools = not store_rows and (self.pools or len(self.levels) <= UNPOOLED_LEVELS)
        places = [
            None if each in once or each.startswith(_VACANT) else each for each in self.levels
        ]
        places += [None] * (UNPOOLED_LEVELS + 1 - len(places))
        new = (key for key in again if key not in self.levels)
        filled = [each or next(new, f"{_VACANT}{k}") for k, each in enumerate(places)]
        levels, latest = (*filled, *new)[:_MOST_LEVELS], tuple(once)[-_MOST_LEVELS:]
        return (
            replace(self, once=latest)
            if levels == self.levels
            else self.of(self.name, levels, latest, pools)
        )

    def vectors(self, places: Array) -> Array:
        table = np.zeros((len(self.levels) + 2, _INDICATORS + CODE_WIDTH + 1))
        np.fill_diagonal(table[:-2, :_INDICATORS][:_INDICATORS], 1)
        table[_INDICATORS:-2, _INDICATORS:-1], table[-1, -1] = self.codes, 1
        return table[places]

    def features(self) -> list[str]:
        names = [f"{self.name}_level{k}" for k in range(_INDICATORS)]
        names += [f"{self.name}_code{k}" for k in range(CODE_WIDTH)]
        return [*names, f"{self.name}_missing"]

    def describe(self) -> str:
        return f"{sum(not each.startswith(_VACANT) for each in self.levels):,} categories so far"


def start_encoding(table: Table, categorical: Iterable[str | int] | None = ()) -> Encoding:
    """Return an encoding that has learnt only the columns' kinds. An empty one is a number."""
    frame, names = named_frame(table)
    forced = forced_places(categorical, names) | frame.categorical
    piece, types, columns = Piece({}, np.arange(frame.shape[0]), IN_MEMORY), [], list[Column]()
    for k, name in enumerate(names):
        cells, kind = frame.column(k), ColumnType(name, "text" if k in forced else "number")
        types.append(
            kind := infer_type(name, cells, piece) if cells.count() and k not in forced else kind
        )
        if kind.kind == "text":
            if k not in forced:
                refuse_lists(name, kind.text(cells).drop_nulls())
            columns.append(GrowingColumn.of(name, ()))
        elif kind.kind in NumberColumn.kinds:
            columns.append(RunningColumn(name, 0.0, True))
        else:  # a date gives its cycles; following its trend is the stream's own work
            day = float(np.nanmax(days_of(kind.convert(cells, piece))))
            span, cycles = ((day, day), tuple(CYCLES)) if kind.kind == "date" else (None, ("day",))
            columns.append(DateColumn(name, day, True, span, cycles))
    return Encoding(schema_of(frame, names, types), tuple(columns))


def learn_more(
    encoding: Encoding, table: Table, store_rows: bool = False
) -> tuple[Encoding, Array]:
    """Return the encoding once it has seen these rows, and their features."""
    strangers = {str(key) for row in as_records(table) for key in row} - set(encoding.schema.names)
    if strangers:
        warnings.warn(
            f"{listed(sorted(strangers))} was not among the first rows' columns, and is ignored. "
            "Name every column in the first row, with None if it has no value.",
            stacklevel=4,
        )
    unseen: dict[CategoryColumn, list[str]] = {}
    features, columns = encoding.apply(table, unseen.__setitem__), list(encoding.columns)
    start, stale = 0, False
    for k, (column, width) in enumerate(zip(columns, encoding.widths, strict=True)):
        if isinstance(column, RunningColumn) and column.count < _SETTLED:
            known = features[:, start + 1] == 0
            columns[k], stale = column.after(features[known, start]), stale or not known.all()
        elif isinstance(column, GrowingColumn) and len(column.levels) < _MOST_LEVELS:
            keys = list(filter(None, map(category_key, unseen.get(column, ()))))
            keys += [
                each
                for each in column.lone_levels
                if features[:, start + column.levels.index(each)].any()
            ]
            if keys:
                grown = columns[k] = column.after(keys, store_rows)
                stale = stale or grown.levels != column.levels
        start += width
    if any(new is not old for new, old in zip(columns, encoding.columns, strict=True)):
        encoding = replace(encoding, columns=tuple(columns))
    return encoding, encoding.apply(table) if stale else features
