"""Reading many columns of plain numbers in one go.

Each call of Polars takes a fraction of a millisecond, however short the column. So the columns are
set end to end, and any that holds more than digits and one decimal mark is left to the caller.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from elmwood._tabular.cells import MISSING_NUMBER_MARKERS, stacked, without_markers
from elmwood._tabular.numbers import EXACT_BELOW
from elmwood._utils.types import Array

_MOST_ROWS = 10_000  # a longer column is worth calls of its own
_PLAIN = r"^[-+]?(?:(?:0|[1-9][0-9]*)(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]+)?$"
_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}(?:[eE]|$)"


@dataclass(frozen=True, eq=False)
class PlainNumbers:
    """A column's `values`, with NaN where one is missing, given any of the decimal `marks`.

    If the other mark fits too, as a separator of thousands, `doubt` is the first row that differs.
    """

    values: Array
    marks: str
    doubt: int | None


def plain_numbers(
    columns: Mapping[int, pl.Series], missing: Mapping[int, tuple[str, ...]]
) -> dict[int, PlainNumbers]:
    """Read those of the columns in `missing`, which gives their own markers, that are plain."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for k, markers in missing.items():
        is_short = 0 < len(cells := columns[k]) <= _MOST_ROWS
        if is_short and cells.dtype == pl.String and not _is_word(cells[0]):
            groups.setdefault(markers, []).append(k)
    found: dict[int, PlainNumbers] = {}
    for markers, places in groups.items():
        read = _read([columns[k] for k in places], MISSING_NUMBER_MARKERS + markers)
        found |= {k: each for k, each in zip(places, read, strict=True) if each}
    return found


def _is_word(cell: str | None) -> bool:
    return bool(cell and cell[0].isalpha() and cell.lower() not in MISSING_NUMBER_MARKERS)


def _read(columns: list[pl.Series], markers: tuple[str, ...]) -> list[PlainNumbers | None]:
    text, shape = without_markers(stacked(columns), markers), (len(columns), -1)

    def matches(pattern: str) -> Array:
        return text.str.contains(pattern).fill_null(False).to_numpy().reshape(shape)

    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    values, known = numbers.to_numpy().reshape(shape), text.is_not_null().to_numpy().reshape(shape)
    point, comma, doubtful = matches(r"\."), matches(","), matches(_THOUSANDS)
    has_point, has_comma = point.any(axis=1), comma.any(axis=1)
    fits = (matches(_PLAIN) == known).all(axis=1) & ~(has_point & has_comma)
    fits &= (has_point | has_comma) | ~(abs(values) >= EXACT_BELOW).any(axis=1)  # perhaps codes
    is_doubtful = doubtful.any(axis=1) & ((point | comma) == doubtful).all(axis=1)
    marks = np.where(has_point, ".", np.where(has_comma, ",", ".,")).tolist()
    doubts = [
        int(row.argmax()) if is_so else None
        for row, is_so in zip(doubtful, is_doubtful, strict=True)
    ]
    return [
        PlainNumbers(values[k], marks[k], doubts[k]) if fits[k] else None for k in range(len(fits))
    ]
