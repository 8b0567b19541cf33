"""What every kind of file or frame offers the reader: column names, and cells a piece at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from elmwood._tabular.frames import Frame
from elmwood._utils.types import Array

IN_MEMORY = "row {} (counting from 0)"  # how a frame's rows are spoken of
_GROUP_CELLS = 500_000


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows: a series for each column asked for, by position, and where each row stands."""

    cells: dict[int, pl.Series]
    lines: Array
    wording: str = "line {}"

    def place(self, row: int) -> str:
        """Say where a row is."""
        return self.wording.replace("{}", f"{self.lines[row]:,}", 1)


@dataclass(frozen=True, eq=False)
class Source:
    """An open table.

    ``pieces(wanted, numeric)`` starts a pass over the columns at the `wanted` positions. Those
    also in `numeric` may come as floats, wherever that is quicker and all of them are plain;
    the caller may change that set between pieces.
    `separator` is empty for formats that have none. The file itself may say that the columns at
    some positions are `categorical`, or that they are an `index`, which labels the rows.
    If its rows can be read out of order, `split` gives sources of a few of them each.
    """

    names: tuple[str, ...]
    has_header: bool
    separator: str
    pieces: Callable[[Collection[int], Collection[int]], Iterator[Piece]]
    categorical: frozenset[int] = frozenset()
    index: frozenset[int] = frozenset()
    split: Callable[[], list["Source"]] | None = None


def numbered(width: int) -> tuple[str, ...]:
    """Name the columns of a table that has no header."""
    return tuple(f"column_{k + 1}" for k in range(width))


def column_groups(frame: Frame, places: Sequence[int]) -> Iterator[Piece]:
    """Yield a frame's columns, many together if they are short, and else one at a time."""
    step, rows = max(1, _GROUP_CELLS // frame.shape[0]), np.arange(frame.shape[0])
    for start in range(0, len(places), step):
        yield Piece({k: frame.column(k) for k in places[start : start + step]}, rows, IN_MEMORY)
