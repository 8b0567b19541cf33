"""One sheet of an Excel workbook, as the text of its cells."""

import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from elmwood.common.options import did_you_mean
from elmwood.tables.layout import HEAD_ROWS, data_rows, find_layout
from elmwood.tables.names import TableError, fold, listed
from elmwood.tables.options import MAX_SHEET_CELLS, MAX_WORKBOOK, Note, ReadOptions, require_columns
from elmwood.tables.readings import TableReading
from elmwood.tables.source import Piece, Source


def open_workbook(
    path: Path, options: ReadOptions, like: TableReading | None, notes: list[Note]
) -> Source:
    """Load the chosen sheet, or the first, and find the table in it."""
    try:
        _require_small(path)
        book = fastexcel.read_excel(path.read_bytes())  # as bytes, its name does not matter
        sheet = _choose_sheet(book.sheet_names, options.sheet)
        if len(book.sheet_names) > 1 and options.sheet is None:
            others = listed(book.sheet_names[1:], 10)
            notes.append(Note(f"Read the sheet {sheet!r}; --sheet chooses among {others}."))
        cells = _cells(book, sheet, options.decimal or ".")
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, NotImplementedError):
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
    if beside := sum(column.count() for column in body.get_columns()[width:]):
        notes.append(Note(f"Ignored {beside:,} cells to the right of the table.", warning=True))

    def pieces(wanted: Collection[int], numeric: Collection[int]) -> Iterator[Piece]:
        whole = iter([(body[:, :width], np.asarray(lines[layout.start :]))])
        for frame, rows in data_rows(whole, layout, notes):
            yield Piece({k: frame.to_series(k) for k in wanted}, rows, "row {}")

    return Source(layout.names, layout.has_header, "", pieces)


def _cells(book: fastexcel.ExcelReader, sheet: str, decimal: str) -> pl.DataFrame:
    text = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    require_columns(text.width)
    numbers = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for spelled, exact in zip(text, numbers, strict=True):
        # fastexcel rounds a number when it spells it, and dates a bare time 1899.
        rounded = (spelled.cast(pl.Float64, strict=False) != exact).fill_null(False)
        merged = exact.cast(pl.String).zip_with(rounded, spelled)
        columns.append(merged.str.replace(r"^1899-12-3[01] ", ""))
    if decimal != ".":  # a cell that holds a true number must be spelled as the text cells are
        # Only such cells convert to booleans.
        native = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="boolean").to_polars()
        columns = [
            each.str.replace(".", decimal, literal=True).zip_with(flags.is_not_null(), each)
            for each, flags in zip(columns, native, strict=True)
        ]
    return pl.DataFrame(columns)


def _choose_sheet(names: list[str], wanted: str | int | None) -> str:
    by_word = {str(k + 1): name for k, name in enumerate(names)} | {fold(n): n for n in names}
    if (word := fold(str(1 if wanted is None else wanted))) in by_word:
        return by_word[word]
    raise TableError(
        f"--sheet {wanted!r} is not among {listed(names, 10)}.{did_you_mean(wanted, names)}"
    )


def _require_small(path: Path) -> None:
    """Refuse, from its index alone, a workbook that would unpack to too much."""
    size, n_cells = path.stat().st_size, 0
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
            for entry in archive.infolist():
                if "worksheets/" in entry.filename and not entry.flag_bits & 1:
                    with archive.open(entry) as sheet:
                        n_cells = max(n_cells, _declared_cells(sheet.read(4096)))
    if size > MAX_WORKBOOK or n_cells > MAX_SHEET_CELLS:
        raise TableError(
            f"The workbook is past the limits of {MAX_WORKBOOK >> 20:,} MB unpacked and "
            f"{MAX_SHEET_CELLS:,} cells a sheet. Save the sheet as CSV."
        )


def _declared_cells(start: bytes) -> int:
    corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d+)"', start)
    if corner is None:
        return 0
    return int(corner[2]) * sum((c - 64) * 26**k for k, c in enumerate(reversed(corner[1])))
