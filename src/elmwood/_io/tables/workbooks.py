"""One sheet of an Excel workbook, as the text of its cells."""

import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from string import digits
from typing import IO
from xml.parsers import expat

import fastexcel
import numpy as np
import polars as pl

from elmwood._io.tables.layout import HEAD_ROWS, data_rows, find_layout
from elmwood._tabular.names import TableError, fold, listed
from elmwood._tabular.options import (
    MAX_SHEET_CELLS,
    MAX_WORKBOOK,
    Note,
    ReadOptions,
    require_columns,
)
from elmwood._tabular.schema import Schema, decodes
from elmwood._tabular.source import Piece, Source
from elmwood._utils.options import did_you_mean

_LONGEST_DAYS = 1461  # a column that stays so near the epoch holds durations, not dates


def open_workbook(
    path: Path, options: ReadOptions, like: Schema | None, notes: list[Note]
) -> Source:
    """Load the chosen sheet, or the first that is not hidden, and find the table in it."""
    try:
        _require_small(path)
        book = fastexcel.read_excel(path.read_bytes())  # as bytes, its name does not matter
        sheet = _choose_sheet(book, options.sheet)
        if len(book.sheet_names) > 1 and options.sheet is None:
            others = listed((name for name in book.sheet_names if name != sheet), 10)
            notes.append(
                Note(f"Read the sheet {sheet!r}; --sheet chooses among {others}.", guess=True)
            )
        cells = _cells(book, sheet, options.decimal or ".")
        elapsed = _elapsed(book, sheet, cells) if decodes(like) else {}
    except (
        fastexcel.FastExcelError,
        zipfile.BadZipFile,
        zlib.error,
        NotImplementedError,
        expat.ExpatError,
    ):
        raise TableError(
            "The file is not a workbook that can be read: it is damaged, locked with a password, "
            "or another kind of archive. Unpack it, or save it again as xlsx or CSV."
        ) from None
    if cells.is_empty():
        raise TableError(f"The sheet {sheet!r} is empty. Choose another with --sheet.")
    filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "")).to_series()
    lines = filled.arg_true().to_numpy().astype(int) + 1
    cells = cells.filter(filled)
    head = cells.head(HEAD_ROWS).fill_null("").rows()
    layout = find_layout(head, lines[:HEAD_ROWS].tolist(), options.header, like, notes)
    width, body = len(layout.names), cells[layout.start :]
    dated = {fold(each.name) for each in like.columns if each.kind == "date"} if like else set()
    body = body.with_columns(
        _as_shown(body.to_series(k), spans.filter(filled)[layout.start :])
        for k, spans in elapsed.items()
        if k < width and fold(layout.names[k]) not in dated
    )
    if beside := sum(column.count() for column in body.get_columns()[width:]):
        notes.append(Note(f"Ignored {beside:,} cells to the right of the table.", warning=True))

    def pieces(wanted: Collection[int], numeric: Collection[int]) -> Iterator[Piece]:
        whole = [(body[:, :width], np.asarray(lines[layout.start :]))]
        for frame, rows in data_rows(whole.__iter__, layout, notes):
            yield Piece({k: frame.to_series(k) for k in wanted}, rows, "row {}")

    return Source(layout.names, layout.has_header, "", pieces)


def _load(book: fastexcel.ExcelReader, sheet: str, kind: fastexcel.DType) -> pl.DataFrame:
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=kind).to_polars()


def _cells(book: fastexcel.ExcelReader, sheet: str, decimal: str) -> pl.DataFrame:
    text = _load(book, sheet, "string")
    require_columns(text.width)
    columns = []
    for spelled, exact in zip(text, _load(book, sheet, "float"), strict=True):
        # fastexcel rounds a number when it spells it, and dates a bare time 1899.
        rounded = (spelled.cast(pl.Float64, strict=False) != exact).fill_null(False)
        merged = exact.cast(pl.String).zip_with(rounded, spelled)
        columns.append(merged.str.replace(r"^1899-12-3[01] ", ""))
    if decimal != ".":  # a cell that holds a true number must be spelled as the text cells are
        native = _load(book, sheet, "boolean")  # only such cells convert to booleans
        columns = [
            each.str.replace(".", decimal, literal=True).zip_with(flags.is_not_null(), each)
            for each, flags in zip(columns, native, strict=True)
        ]
    return pl.DataFrame(columns)


def _elapsed(book: fastexcel.ExcelReader, sheet: str, cells: pl.DataFrame) -> dict[int, pl.Series]:
    """Return the milliseconds since the workbook's epoch, for the columns with cells near it."""
    near = cells.select(pl.all().str.contains(r"^(1899|190\d)-\d\d-\d\d ").any())
    if not (places := [k for k, found in enumerate(near.get_columns()) if found[0]]):
        return {}
    spans = _load(book, sheet, "duration")
    return {k: spans.to_series(k).dt.total_milliseconds() for k in places}


def _as_shown(cells: pl.Series, milliseconds: pl.Series) -> pl.Series:
    """Spell times and durations as hours, where fastexcel has dated them from the epoch."""
    days = milliseconds.drop_nulls().to_numpy() / 86_400_000
    if not len(days) or abs(days).max() > _LONGEST_DAYS:
        return cells
    if days.min() > 366 and not (days % 1).any():
        return cells

    def spelled(count: int) -> str:
        minutes, rest = divmod(abs(count), 60_000)
        seconds = f"{rest / 1000:06.3f}".removesuffix(".000")
        return f"{'-' * (count < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds}"

    shown = [None if count is None else spelled(count) for count in milliseconds]
    return pl.Series(cells.name, shown, pl.String).fill_null(cells)


def _choose_sheet(book: fastexcel.ExcelReader, wanted: str | int | None) -> str:
    names = book.sheet_names
    if wanted is None:
        shown = (name for name in names if book.load_sheet(name, n_rows=0).visible == "visible")
        return next(shown, names[0]) if len(names) > 1 else names[0]
    by_word = {str(k + 1): name for k, name in enumerate(names)} | {fold(n): n for n in names}
    if (word := fold(str(wanted))) in by_word:
        return by_word[word]
    raise TableError(
        f"--sheet {wanted!r} is not among {listed(names, 10)}.{did_you_mean(wanted, names)}"
    )


def _require_small(path: Path) -> None:
    """Refuse a workbook that would unpack to too much, before any of it is parsed."""
    too_large = path.stat().st_size > MAX_WORKBOOK
    if not too_large and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if not entry.flag_bits & 1]
            sheets = (each for each in entries if Path(each.filename).match("worksheets/*.xml"))
            too_large = sum(entry.file_size for entry in entries) > MAX_WORKBOOK or any(
                _spanned_cells(archive.open(sheet)) > MAX_SHEET_CELLS for sheet in sheets
            )
    if too_large:
        raise TableError(
            f"The workbook is past the limits of {MAX_WORKBOOK >> 20:,} MB unpacked and "
            f"{MAX_SHEET_CELLS:,} cells a sheet. Delete any stray cell far from the table, or "
            "save the sheet as CSV."
        )


def _spanned_cells(sheet: IO[bytes]) -> int:
    """Count the cells up to the farthest one that is filled, which fastexcel would allocate.

    The size that a sheet declares may be stale, or may count cells that are only formatted.
    """
    columns, n_rows, cell = {"A"}, 1, ""

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal n_rows, cell
        if cell and tag.rpartition(":")[2] in ("v", "is"):  # a value, within the last cell
            columns.add(letters := cell.rstrip(digits))
            n_rows = max(n_rows, int(cell[len(letters) :][:30] or 0))
        cell = attributes.get("r", cell)

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with sheet:
        parser.ParseFile(sheet)
    return n_rows * max(map(_column_number, columns))


def _column_number(letters: str) -> int:
    return sum((ord(c) - 64) * 26**k for k, c in enumerate(reversed(letters[:30].upper())))
