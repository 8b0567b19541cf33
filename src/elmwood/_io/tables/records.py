"""Tables that name and type their own columns: Parquet and JSON Lines."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from elmwood._io.tables.pandas_metadata import PandasMetadata, restored
from elmwood._io.tables.streams import text_blocks
from elmwood._tabular.frames import declared_categories, simplify
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import ReadOptions, require_columns
from elmwood._tabular.schema import Schema, decodes
from elmwood._tabular.source import Piece, Source

PIECE_CELLS = 4_000_000
ASIDE = "(?:#|//|```)"  # starts a comment or a Markdown fence among JSON Lines

_NO_ROW = re.compile(rf"\s*$|{ASIDE}")
_DAMAGED = "The Parquet file is cut short or damaged. Copy it again."


def open_parquet(path: Path, like: Schema | None) -> Source:
    """Open a Parquet file, to be read a slice at a time."""
    try:
        scan = pl.scan_parquet(path.resolve(), glob=False, hive_partitioning=False)
        names, noted = tuple(kinds := scan.collect_schema()), PandasMetadata.of(path.resolve())
        n_rows = scan.select(pl.len()).collect().item()
    except pl.exceptions.PolarsError:
        raise TableError(_DAMAGED) from None
    except pl.exceptions.PanicException:  # as older ones do at pandas' periods
        raise TableError("The Parquet file has a type that needs a newer Polars.") from None
    require_columns(len(names))
    extensions = noted.extensions if decodes(like) else {}

    def read(cells: pl.Series) -> pl.Series:
        if cells.name in extensions:
            return restored(cells, extensions[cells.name])
        return simplify(cells)

    def pieces(rows: range, wanted: Collection[int], numeric: Collection[int]) -> Iterator[Piece]:
        step = max(1, PIECE_CELLS // max(len(wanted), 4))
        for some in _cut(rows, step):
            try:
                frame = scan.slice(some.start, len(some)).select(pl.nth(list(wanted))).collect()
            except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
                raise TableError(_DAMAGED) from None
            cells = dict(zip(wanted, map(read, frame.get_columns()), strict=True))
            yield Piece(cells, np.arange(some.start, some.stop) + 1, "row {}")

    def split() -> list[Source]:
        parts = _cut(range(n_rows), max(1, PIECE_CELLS // max(len(names), 4)))
        return [replace(whole, pieces=partial(pieces, rows)) for rows in parts]

    coded, index = (
        frozenset(k for k, name in enumerate(names) if name in some)
        for some in (set(noted.categorical), set(noted.index))
    )
    coded |= declared_categories(kinds.dtypes())
    whole = Source(names, True, "", partial(pieces, range(n_rows)), coded, index)
    return replace(whole, split=split)


def _cut(rows: range, step: int) -> list[range]:
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def open_json_lines(path: Path, options: ReadOptions) -> Source:
    """Open a file of one JSON object a line. A key may first appear on any line."""

    def blocks() -> Iterator[dict[int, dict[str, Any]]]:
        for first, block in text_blocks(path, options.encoding):
            lines = enumerate(block.decode().split("\n"), first)
            yield {line: _record(text, line) for line, text in lines if not _NO_ROW.match(text)}

    keys: dict[str, None] = {}
    for records in blocks():
        keys |= {key: None for record in records.values() for key in record}
        require_columns(len(keys))
    names, decimal = tuple(keys), options.decimal or "."

    def pieces(wanted: Collection[int], numeric: Collection[int]) -> Iterator[Piece]:
        for records in filter(None, blocks()):
            columns = {
                k: [_spelled(row.get(names[k]), decimal) for row in records.values()]
                for k in wanted
            }
            cells = {k: pl.Series(column, dtype=pl.String) for k, column in columns.items()}
            yield Piece(cells, np.array(list(records)))

    return Source(tuple(map(_encodable, names)), True, "", pieces)


class _Fraction(str):
    """The spelling of a number that had no quotes around it."""


# Numbers stay as they are spelled, since they may be labels. Polars' reader would respell them.
_DECODER = json.JSONDecoder(parse_float=_Fraction, parse_int=str, parse_constant=str)


def _record(text: str, line: int) -> dict[str, Any]:
    try:
        record = _DECODER.decode(text)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise TableError(
            f"Line {line:,} is not one JSON object: {listed([text])}. Put one row on each line."
        )
    return record


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON allows half a surrogate pair


def _spelled(value: Any, decimal: str) -> str | None:
    if isinstance(value, _Fraction):  # a true number must be spelled as the quoted ones are
        return value.replace(".", decimal)
    if isinstance(value, str):
        return _encodable(value)
    return None if value is None else json.dumps(value)
