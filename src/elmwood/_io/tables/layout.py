"""Finding the table within a text file or a sheet: titles, header, blank rows and totals."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_high

import numpy as np
import polars as pl

from elmwood._io.tables.totals import is_total
from elmwood._tabular.cells import MISSING_NUMBER_MARKERS, stacked
from elmwood._tabular.names import TableError, fold, listed
from elmwood._tabular.options import MAX_CELL, Note, require_columns
from elmwood._tabular.periods import period_columns
from elmwood._tabular.schema import Schema
from elmwood._tabular.source import numbered
from elmwood._utils.types import Array

HEAD_ROWS = 200

_MONTHS = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_VALUE = re.compile(rf"(?i)true|false|[-+]?inf|(?=.*\d)(?:[\W\d]|(?<=[\d.])[etz]|[ap]m|{_MONTHS})+")
_MOST_VOTES = 20_000
_ROW_NAMES = "row.names"

Row = Sequence[str]
Part = tuple[pl.DataFrame, Array]  # some rows, and their lines


@dataclass(frozen=True)
class Layout:
    """The column names, and the position among the first rows at which the data begin."""

    names: tuple[str, ...]
    has_header: bool
    start: int
    index: frozenset[int] = frozenset()  # the position of any row names


def find_layout(
    head: Sequence[Row],
    lines: Sequence[int],
    header: bool | None,
    like: Schema | None,
    notes: list[Note],
) -> Layout:
    """Lay out a table from its first rows, of which none is blank."""
    if not head:
        raise TableError("The file is empty.")
    require_columns(max(map(len, head)))
    rows = [[cell.strip() for cell in row] for row in head]
    voters = max(5, min(30, _MOST_VOTES // len(rows[-1])))  # many columns make up for few rows
    typed = _typed_columns(rows[len(rows) // 2 :][-voters:])
    known = None if like is None or header is False else _known_header(rows, like)
    top = (_skip_notes(rows, typed) or _skip_titles(rows, typed)) if known is None else known
    index = frozenset([0] if header is not False and _lacks_row_names(rows[top:]) else [])
    if index:
        rows[top], header = [_ROW_NAMES, *rows[top]], True
        text = (
            f"Line {lines[top]:,} is one cell shorter than the rows, so their first cells, such as "
            f"{listed([rows[top + 1][0]])}, were taken for row names, as R writes them."
        )
        notes.append(Note(text, warning=rows[top + 1][0] != "1"))
    if header is None:
        header = known is not None or _is_header(rows[top:], lines[top], typed, like)
        if not typed and like is None:
            notes.append(_guess_among_words(rows[top], lines[top], header))
    if header and known is None and not index and top + 2 < len(rows):
        upper, lower = rows[top : top + 2]
        top += _is_wording(lower, typed) and len(set(lower) - {""}) > len(set(upper) - {""})
    if top:
        text = f"Skipped what is above line {lines[top]:,}: {listed(map(_joined, rows[:top]), 2)}."
        notes.append(Note(text, warning=not header))
    if not header:
        return Layout(numbered(_bare_width(rows[top:], like)), False, top)
    start = top + 1
    if start + 1 < len(rows) and _is_units(rows[start], typed):
        text = f"Skipped line {lines[start]:,} as units: {listed([_joined(rows[start])])}."
        notes.append(Note(text, warning=True, guess=True))
        start += 1
    width = min(len(rows[top]), max(map(_extent, rows[top:])))
    names = [" ".join(cell.split()) or f"Unnamed: {k}" for k, cell in enumerate(rows[top][:width])]
    return Layout(tuple(names), True, start, index)


def data_rows(
    parts: Callable[[], Iterator[Part]], layout: Layout, notes: list[Note]
) -> Iterator[Part]:
    """Pass on rows and their lines, without blank rows, repeated headers or a final total."""
    held = None
    for part in _filled_rows(parts(), layout):
        if held:
            yield held
        held = part
    if held is None:
        raise TableError("The table has no rows of data. If its one row is data, use --no-header.")
    frame, lines = held
    if is_total(frame, lines[-1], lambda: (each for each, _ in _filled_rows(parts(), layout))):
        notes.append(Note(f"Skipped line {lines[-1]:,} as a row of totals.", warning=True))
        frame, lines = frame[:-1], lines[:-1]
    if len(lines):
        yield frame, lines


def _filled_rows(parts: Iterator[Part], layout: Layout) -> Iterator[Part]:
    for frame, lines in parts:
        _require_short_cells(frame, lines)
        junk = _blank(frame)
        if layout.has_header and all(kind == pl.String for kind in frame.dtypes):
            junk |= _repeats(frame, layout.names)
        if junk.any():
            frame, lines = frame.filter(~junk), lines[~junk]
        if len(lines):
            yield frame, lines


def _extent(row: Row) -> int:
    return next((k for k in range(len(row), 0, -1) if row[k - 1]), 0)


def _joined(row: Row) -> str:
    return " ".join(filter(None, row))


def _is_value(cell: str) -> bool:
    return len(cell) < 50 and bool(_VALUE.fullmatch(cell))


def _typed_columns(rows: Sequence[Row]) -> set[int]:
    """Return the columns of numbers, dates or booleans, in which a name would stand out."""
    votes = [0] * max(map(len, rows))
    for row in rows:
        for k, cell in enumerate(row):
            if cell.lower() not in MISSING_NUMBER_MARKERS:
                votes[k] += 1 if _is_value(cell) else -1
    return {k for k, vote in enumerate(votes) if vote > 0}


def _tally(row: Row, typed: set[int]) -> tuple[int, int]:
    """Count the words and the values that a row has in the typed columns."""
    in_typed = (cell for k, cell in enumerate(row) if k in typed)
    cells = [cell for cell in in_typed if cell.lower() not in MISSING_NUMBER_MARKERS]
    values = sum(map(_is_value, cells))
    return len(cells) - values, values


def _is_wording(row: Row, typed: set[int]) -> bool:
    words, values = _tally(row, typed)
    return words > 0 and values == 0


def _is_units(row: Row, typed: set[int]) -> bool:
    if len(row) > 1 and set(row) <= {"", "-"}:  # a dash is the unit of a plain number
        return True
    others = [cell for k, cell in enumerate(row) if k not in typed and cell.strip("-")]
    return _is_wording(row, typed) and (_tally(row, typed)[0] > 1 or (len(row) > 1 and not others))


def _known_header(rows: Sequence[Row], like: Schema) -> int | None:
    names = set(map(fold, like.names))
    matches = [len(names.intersection(map(fold, row))) for row in rows[:30]]
    best = int(np.argmax(matches))
    enough = max(1, min(len(like.columns), _extent(rows[best])) / 2)
    return best if matches[best] >= enough else None


def _skip_notes(rows: Sequence[Row], typed: set[int]) -> int:
    """Return the header's place below notes of two cells, which may be as wide as the table."""
    top, pairs = 0, 0
    for k, row in enumerate(rows[: min(30, len(rows) - 2)]):
        filled, is_labelled = sum(map(bool, row)), row[0].endswith(":")
        is_plain = all(row[:2]) and not is_labelled and not re.search(r"(?m)^[(\[]", "\n".join(row))
        if k and is_plain and _is_wording(row, typed) and filled >= 2:
            top = k if pairs > 1 or rows[k - 1][0].endswith(":") or (pairs and filled > 2) else top
        if filled > 2 or not (is_labelled or filled == 1 or _tally(row, typed)[0]):
            break
        pairs += filled == 2
    return top


def _skip_titles(rows: Sequence[Row], typed: set[int]) -> int:
    filled = [sum(map(bool, row)) for row in rows]
    usual, length = median_high(filled[-30:]), median_high(map(_extent, rows[-30:]))
    longest = max(map(len, rows[len(rows) // 2 :]))
    for k, row in enumerate(rows[:-1]):
        if len(row) >= length and filled[k] > usual / 2 and not row[0].startswith("#"):
            return k  # neither sparse nor a comment, whatever lies below
        _, values = _tally(row, typed)
        above_header = any(_is_wording(below, typed) for below in rows[k + 1 : k + 10])
        sparse = filled[k] <= usual / 2
        if len(row) < length:
            is_title = sparse or above_header or row[0].startswith("#")
        else:  # a full row may be data with empty cells, or a header with an unnamed index
            is_title = sparse and not values and (above_header or (not typed and length > 2))
        is_comment = row[0].partition(" ")[0] == "#" and (above_header or len(row) > longest)
        if not (is_title or is_comment):
            return k
    return len(rows) - 1


def _lacks_row_names(rows: Sequence[Row]) -> bool:
    """Tell a header with no cell above the rows' distinct names, as from R's write.table."""
    header, *body = rows
    if not body or any(len(row) != len(header) + 1 for row in body) or not all(header):
        return False
    names = {row[0] for row in body if row[0] and not re.fullmatch(r"-?\d*[.,]\d\d+", row[0])}
    worded = not all(map(_is_value, header))
    return worded and len(names) == len(body) and any(row[-1] for row in body)


def _guess_among_words(row: Row, line: int, header: bool) -> Note:
    taken, flag = ("column names", "--no-header") if header else ("data", "--header")
    return Note(
        f"Took line {line:,} for {taken}: {listed(row)}. If that is wrong, use {flag}.", guess=True
    )


def _is_header(rows: Sequence[Row], line: int, typed: set[int], like: Schema | None) -> bool:
    first, body = rows[0], rows[1:]
    if not typed:  # among words, a name is one that does not come again
        recurs = any(cell and cell == r[k] for r in body for k, cell in enumerate(first[: len(r)]))
        return like is None and not recurs
    words, values = _tally(first, typed)
    if words and words >= values:
        return True
    if body and any(len(first[k]) > 4 for k in period_columns(first)):  # years are judged below
        return not any(map(period_columns, body[:20]))
    counted = [int(cell) for cell in first if cell.isdecimal() and len(cell) < 5]
    counts_up = (  # as the names 0, 1, 2 or 2021, 2022, 2023 do
        len(counted) == values >= 3
        and (counted[0] == 0 or counted[0] >= 1900)
        and all(b == a + 1 for a, b in pairwise(counted))
    )
    fractions = any("." in cell for row in body for k, cell in enumerate(row) if k in typed)
    if counts_up and (words or fractions):
        return True
    if words or counts_up:
        raise TableError(
            f"Line {line:,} could be column names or data: {listed(first)}. "
            "Say which with --header or --no-header."
        )
    return False


def _bare_width(rows: Sequence[Row], like: Schema | None) -> int:
    """Count the columns of a headerless table, whose rows may end with a separator."""
    length = median_high(map(len, rows))
    used = min(length, max(map(_extent, rows)))
    fitting = [w for w in (like.widths if like else ()) if used <= w <= length]
    if not fitting:
        return used
    # In a few rows, the last cells may well be missing values.
    return max(fitting) if len(rows) < 5 else min(fitting)


def _blank(frame: pl.DataFrame) -> Array:
    blank = np.ones(frame.height, bool)
    for cells in frame:
        empty = cells.str.strip_chars() == "" if cells.dtype == pl.String else cells.is_null()
        blank &= empty.fill_null(True).to_numpy()
        if not blank.any():
            break
    return blank


def _repeats(frame: pl.DataFrame, names: tuple[str, ...]) -> Array:
    same = np.full(frame.height, len(names) > 1)
    for cells, name in zip(frame, names, strict=False):
        same &= (cells.str.strip_chars("\ufeff ") == name).fill_null(False).to_numpy()
        if not same.any():
            break
    return same


def _require_short_cells(frame: pl.DataFrame, lines: Array) -> None:
    texts = {k: cells for k, cells in enumerate(frame.get_columns()) if cells.dtype == pl.String}
    if texts and ((whole := stacked(list(texts.values()))).str.len_bytes() > MAX_CELL).any():
        for place in (whole.str.len_chars() > MAX_CELL).arg_true():
            column, row = divmod(place, frame.height)
            raise TableError(
                f"The cell at line {lines[row]:,}, column {list(texts)[column] + 1} is longer than "
                f"the limit of {MAX_CELL:,} characters."
            )
