"""Text files with a separator. Polars parses a block if it is regular, and csv if it is not."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl

from elmwood._io.tables.formulas import unescaped
from elmwood._io.tables.layout import HEAD_ROWS, Layout, data_rows, find_layout
from elmwood._io.tables.streams import count_lines, text_blocks
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import MAX_CELL, Note, ReadOptions
from elmwood._tabular.schema import Schema, decodes
from elmwood._tabular.source import Piece, Source
from elmwood._utils.types import Array

# Rarer characters come first: where two fit equally well, the commoner one is part of the cells.
_SEPARATORS = "\t;|,"
_HEAD_BYTES, _FEWEST_LINES = 2**19, 30  # that are examined, where lines are long
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


def open_delimited(
    path: Path, options: ReadOptions, like: Schema | None, notes: list[Note]
) -> Source:
    """Work out a text file's separator and layout from its first lines."""
    start = b""
    for _, block in text_blocks(path, options.encoding):
        start += block
        if start.count(b"\n") >= HEAD_ROWS or len(start) > 2**20:
            break
    n_lines = min(5 * HEAD_ROWS, max(_FEWEST_LINES, start.count(b"\n", 0, _HEAD_BYTES)))
    start = b"\n".join(start.split(b"\n", n_lines)[:-1]) + b"\n"
    sep, first = options.sep, 1
    if declared := re.match(rb'(?i)"?sep=([ -~\t])"?[,;]*\n', start):
        sep, first, start = sep or declared[1].decode(), 2, start[declared.end() :]
    sep = sep or _find_separator(start)
    head = list(islice(_Records(_squeezed(start, sep), sep, first), HEAD_ROWS))
    if not head and b'"' in start.replace(b'""', b""):
        raise _open_quote(first + start.count(b"\n", 0, start.find(b'"')))
    lines, rows = [line for line, _ in head], [row for _, row in head]
    unescapes = decodes(like)
    if unescapes and b"'" in start:
        rows = [unescaped(pl.Series(row)).to_list() for row in rows]
    layout = find_layout(rows, lines, options.header, like, notes)
    body = rows[layout.start :]
    # With no complete row below the header, the data begin on the next line, if anywhere.
    first = lines[layout.start] if body else lines[-1] + 1 + "".join(rows[-1]).count("\n")
    length = max(len(layout.names), _usual(body)[0])
    file = _File(path, options.encoding, sep, layout, first, length, unescapes, notes)
    return Source(layout.names, layout.has_header, sep, file.pieces, index=layout.index)


@dataclass
class _Records:
    """The rows of a block that are not blank, each with its line."""

    block: bytes
    sep: str
    line: int
    unfinished: int | None = None  # the line of a last row whose quote is still open

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        lines = [f"{text}\n" for text in self.block.decode().split("\n")]  # the last is empty
        reader = csv.reader(lines, delimiter=self.sep, skipinitialspace=True)
        done = 0
        try:
            for row in reader:
                if reader.line_num == len(lines) and row:
                    self.unfinished = self.line + done
                elif "".join(row).strip() and not (len(row) == 1 and row[0].startswith("```")):
                    if reader.line_num > done + 1:
                        self._require_closed(lines[done : reader.line_num], self.line + done)
                    yield self.line + done, row
                done = reader.line_num
        except csv.Error:
            raise TableError(
                f"A cell at line {self.line + done:,} is longer than the limit of {MAX_CELL:,} "
                "characters. Look for a quote that is never closed."
            ) from None

    def _require_closed(self, lines: list[str], line: int) -> None:
        """Refuse a stray quote that swallows the rows up to the next quoted cell."""
        text = re.sub(f'" +(?=[{re.escape(self.sep)}\n])', '"', "".join(lines))
        try:
            list(csv.reader([text], delimiter=self.sep, skipinitialspace=True, strict=True))
        except csv.Error:
            raise _open_quote(line) from None


@dataclass(frozen=True)
class _File:
    path: Path
    encoding: str | None
    sep: str
    layout: Layout
    first_line: int
    length: int  # of a row, with any empty cells at its end
    unescapes: bool
    notes: list[Note]

    def pieces(self, wanted: Collection[int], numeric: Collection[int]) -> Iterator[Piece]:
        for frame, lines in data_rows(lambda: self._parts(numeric), self.layout, self.notes):
            columns = frame.get_columns()
            yield Piece({k: columns[k] for k in wanted}, lines)

    def _parts(self, numeric: Collection[int]) -> Iterator[tuple[pl.DataFrame, Array]]:
        carried, line = b"", 0
        for start, block in text_blocks(self.path, self.encoding):
            if start < self.first_line:
                block, start = _after(block, self.first_line - start), self.first_line
            line = line if carried else start
            block, carried = _squeezed(carried + block, self.sep), b""
            if not block:
                continue
            if (frame := self._parse_regular(block, numeric)) is not None:
                yield self._unescaped(frame, block), np.arange(line, line + frame.height)
                continue
            records = _Records(block, self.sep, line)
            frame, lines = self._parse_irregular(records)
            yield self._unescaped(frame, block), lines
            if records.unfinished is not None:
                carried, line = _after(block, records.unfinished - line), records.unfinished
        if carried:
            raise _open_quote(line)

    def _unescaped(self, frame: pl.DataFrame, block: bytes) -> pl.DataFrame:
        if not (self.unescapes and b"'" in block):
            return frame
        return frame.with_columns(unescaped(cells) for cells in frame if cells.dtype == pl.String)

    def _parse_regular(self, block: bytes, numeric: Collection[int]) -> pl.DataFrame | None:
        """Parse a block that has one complete row on each line, or return None."""
        quoted = b'"' in block
        if quoted and (block.count(b'"') % 2 or not _quotes_are_regular(block, self.sep)):
            return None
        for floats in (numeric, ()) if numeric else ((),):
            schema = {str(k): pl.Float64 if k in floats else pl.String for k in range(self.length)}
            try:
                frame = pl.read_csv(block, has_header=False, separator=self.sep, schema=schema)
            except pl.exceptions.PolarsError:
                continue
            width = len(self.layout.names)
            if frame.height != count_lines(block):
                return None
            # Polars pads a short row with nulls, which only the count of separators shows.
            padded = frame.to_series(-1).has_nulls()
            if padded and _count_separators(block, self.sep) != frame.height * (self.length - 1):
                return None
            extra = any(cells.count() for cells in frame.get_columns()[width:])
            return None if extra else pl.DataFrame(frame.get_columns()[:width])
        return None

    def _parse_irregular(self, records: _Records) -> tuple[pl.DataFrame, Array]:
        width, rows, lines = len(self.layout.names), [], []
        for line, row in records:
            if len(row) < width and row[0].startswith("# "):  # a comment
                continue
            if len(row) < width or "".join(row[width:]).strip():
                raise TableError(
                    f"The table has {width:,} columns, but line {line:,} has {len(row):,}: "
                    f"{listed([self.sep.join(row)])}. Correct the line, or give the right --sep."
                )
            rows.append(row[:width])
            lines.append(line)
        columns = zip(*rows, strict=True) if rows else [()] * width
        series = [pl.Series(str(k), cells, pl.String) for k, cells in enumerate(columns)]
        return pl.DataFrame(series), np.array(lines, int)


def _find_separator(start: bytes) -> str:
    # csv.Sniffer errs under a title or comments, and CleverCSV on one column or decimal commas.
    start = re.sub(rb"(?m)^# .*\n", b"", start)  # comments are prose
    present = [sep for sep in _SEPARATORS if sep.encode() in start]
    heads = {sep: _try_separator(start, sep) for sep in [*present, " "]}
    shapes = {sep: _usual(rows) for sep, rows in heads.items()}
    fitting = [sep for sep in present if shapes[sep][0] > 1]
    best = max(fitting, key=lambda sep: shapes[sep][1], default=None)
    width, share = shapes[" "]
    if best is None and re.match(rb'"[^"\n]*" "', start):  # quoted names, as R writes them
        return " "
    if width > 1 and share > 0.6:
        numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in heads[" "][-1])
        if best is None and (numbers or len(heads[" "][0]) == width):
            return " "
        if best == "," and numbers == width and share >= shapes[","][1]:  # decimal commas
            return " "
    if best == "," and re.fullmatch(rb"[^,\n]+\n(-?\d+(,\d+)?\n+)+", start):
        raise TableError(
            "The file could be one column with decimal commas, or two columns under a title. "
            "Use --sep ';' for the first, or --sep ',' for the second."
        )
    return best or ","


def _try_separator(start: bytes, sep: str) -> list[list[str]]:
    try:
        return [row for _, row in islice(_Records(_squeezed(start, sep), sep, 1), HEAD_ROWS)]
    except TableError:
        return []


def _usual(rows: list[list[str]]) -> tuple[int, float]:
    """Return the commonest length of a row, the longest on a tie, and its share of the rows."""
    counts = Counter(map(len, rows))
    length = max(counts, key=lambda each: (counts[each], each), default=0)
    return length, counts[length] / max(len(rows), 1)


def _squeezed(block: bytes, sep: str) -> bytes:
    """Make each run of white space one separator, if that is what separates."""
    if sep != " ":
        return block
    block = block.replace(b"\t", b" ")
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    return block.replace(b"\n ", b"\n").replace(b" \n", b"\n").lstrip(b" ")


def _after(block: bytes, n_lines: int) -> bytes:
    return block.split(b"\n", n_lines)[-1]


def _quotes_are_regular(block: bytes, sep: str) -> bool:
    """Tell whether quotes only open and close cells, or are doubled: there all parsers agree."""
    codes = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))
    outside = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    return bool(np.isin(outside, list(f'{sep}"\n'.encode())).all())


def _count_separators(block: bytes, sep: str) -> int:
    codes = np.frombuffer(block, np.uint8)
    found = codes == ord(sep)
    if b'"' in block:
        found &= ~np.logical_xor.accumulate(codes == ord('"'))
    return int(np.count_nonzero(found))


def _open_quote(line: int) -> TableError:
    return TableError(f"A quote opened at line {line:,} is never closed. Close it or remove it.")
