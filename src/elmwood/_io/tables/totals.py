"""Telling a last row of totals from a row of data that is called Total."""

import re
from collections.abc import Callable, Iterator

import numpy as np
import polars as pl

from elmwood._tabular.names import TableError
from elmwood._tabular.numbers import parse_numbers
from elmwood._utils.types import Array

_LABEL = re.compile(r"(?i)((grand )?totals?|sum|summe|gesamt)\s*:?")
_ROUNDING = 0.005
_ENOUGH_ROWS = 10  # among which no row of data is likely to be half of a column's sum


def is_total(last: pl.DataFrame, line: int, frames: Callable[[], Iterator[pl.DataFrame]]) -> bool:
    """Tell whether the last row is labelled as a total, and some column adds up to it.

    `frames` starts a pass over every row, which is needed only if the label is there.
    """
    filled = [(k, cell) for k, cell in enumerate(last.row(-1)) if str(cell or "").strip()]
    if len(filled) < 2 or not _LABEL.fullmatch(str(filled[0][1]).strip()):
        return False
    (place, label), columns = filled[0], [k for k, _ in filled[1:]]
    claimed = _sums(last[-1:], columns)
    sums, n_rows, n_labelled = -claimed, -1, 0
    for frame in frames():
        sums, n_rows = sums + _sums(frame, columns), n_rows + frame.height
        n_labelled += int((frame.to_series(place).cast(pl.String) == str(label)).sum())
    if n_rows < 2 or n_labelled > 1:  # it is a category
        return False
    if (abs(claimed - sums) < _ROUNDING * abs(claimed)).any():
        return True
    is_large = 2 * claimed[claimed > 0] > abs(sums[claimed > 0])
    if n_rows >= _ENOUGH_ROWS and len(is_large) and is_large.all():
        raise TableError(
            f"Line {line:,} looks like a row of totals, but no column adds up to it. Delete it or, "
            "if it is data, move it up."
        )
    return False


def _sums(frame: pl.DataFrame, columns: list[int]) -> Array:
    """Return the columns' sums, as read with each decimal mark."""
    texts = [frame.to_series(k).cast(pl.String).str.strip_chars() for k in columns]
    return np.array([[parse_numbers(each, mark).sum() for each in texts] for mark in ".,"])
