"""A feature's name and values as a reader of the table knows them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoders import BooleanColumn, Column, DateColumn, Role
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.text import TextColumn
from elmwood._utils.types import Array

OTHER, MISSING = "(other)", "(missing)"
_COUNTED_FROM_1 = ("month", "day_of_year", "day_of_month")
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


@dataclass(frozen=True)
class Readable:
    """A feature's title, and how to show its knots; or the names of its nodes, if it has none."""

    title: str
    show: Callable[[Array], pl.Series] = pl.Series
    names: tuple[str, ...] = ()


def readable_features(encoding: Encoding) -> list[Readable]:
    """Return one for each feature."""
    return [each for column in encoding.columns for each in _of_column(column)]


def _of_column(column: Column) -> Iterator[Readable]:
    name = column.name
    for feature, role in zip(column.features(), column.roles(), strict=True):
        part = feature.removeprefix(name).lstrip("_")
        title = f"{name} ({part.replace('_', ' ')})" if part else name
        if isinstance(column, CategoryColumn):
            yield Readable(name, names=(*column.levels, OTHER, MISSING))
        elif isinstance(column, TextColumn) and role == Role.WORD:
            yield Readable(f"{name} (words)", names=("(every row)", *column.words))
        elif part == "missing" or part[:1] in ("<", ">") or isinstance(column, BooleanColumn):
            yield Readable(title, _as_flags)
        elif isinstance(column, DateColumn) and part in ("", "unheld"):
            yield Readable(f"{name} (trend)" if part else name, _as_dates)
        elif isinstance(column, DateColumn) and part == "weekday":
            yield Readable(title, lambda days: pl.Series(_WEEKDAYS).gather(days.astype(int)))
        elif isinstance(column, DateColumn) and part in _COUNTED_FROM_1:
            yield Readable(title, lambda counts: pl.Series(counts + 1))
        else:
            yield Readable(title)


def _as_flags(knots: Array) -> pl.Series:
    return pl.Series(knots > 0 if np.isin(knots, (0, 1)).all() else knots)


def _as_dates(days: Array) -> pl.Series:
    moments = pl.Series((days * 86_400e6).round().astype(np.int64)).cast(pl.Datetime("us"))
    return moments if (days % 1).any() else moments.dt.date()
