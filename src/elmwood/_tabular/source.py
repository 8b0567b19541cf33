"""What every kind of file or frame offers the reader: column names, and cells a piece at a time."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from elmwood._tabular.frames import as_frame
from elmwood._utils.types import Array, Table

IN_MEMORY = "row {} (counting from 0)"  # how a frame's rows are spoken of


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
    `separator` is empty for formats that have none.
    """

    names: tuple[str, ...]
    has_header: bool
    separator: str
    pieces: Callable[[Collection[int], Collection[int]], Iterator[Piece]]


def numbered(width: int) -> tuple[str, ...]:
    """Name the columns of a table that has no header."""
    return tuple(f"column_{k + 1}" for k in range(width))


def open_frame(table: Table) -> Source:
    """Offer a data frame, an array or a list of rows as a source of one piece."""
    frame = as_frame(table)

    def pieces(wanted: Collection[int], numeric: Collection[int]) -> Iterator[Piece]:
        cells = {k: frame.column(k) for k in wanted}
        yield Piece(cells, np.arange(frame.shape[0]), IN_MEMORY)

    return Source(frame.names or numbered(frame.shape[1]), frame.names is not None, "", pieces)
