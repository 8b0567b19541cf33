"""Writing tables as the sheets of a workbook, in which users' text stays text."""

import datetime as dt
import re
from collections.abc import Iterable
from itertools import count
from typing import IO, Any

import polars as pl
import xlsxwriter

MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL, _LONGEST_NAME = 1_048_575, 16_384, 32_767, 31
_FORMATS = {dt.date: "yyyy-mm-dd", dt.datetime: "yyyy-mm-dd hh:mm:ss", dt.time: "hh:mm:ss"}
_FIRST_DAY = dt.date(1900, 3, 1)  # Excel's calendar is wrong before it


def sheet_names(titles: Iterable[str]) -> list[str]:
    """Return distinct names that Excel accepts, as near to these as can be."""
    names, taken = list[str](), {"history"}
    for title in titles:
        plain = re.sub(r"[][:*?/\\\x00-\x1f]", "_", title).strip("' ") or "sheet"
        endings = (f" {k}" * (k > 1) for k in count(1))
        tries = (plain[: _LONGEST_NAME - len(end)].rstrip("'") + end for end in endings)
        names.append(next(each for each in tries if each.lower() not in taken))
        taken.add(names[-1].lower())
    return names


def write_sheets(sheets: dict[str, Iterable[pl.DataFrame]], file: IO[bytes]) -> int:
    """Write each table's chunks to its sheet, in bounded memory. Return the number of rows."""
    options = {
        "constant_memory": True,
        "remove_timezone": True,
        "use_zip64": True,
        "nan_inf_to_errors": True,
    }
    with xlsxwriter.Workbook(file, options) as book:
        styles = {kind: book.add_format({"num_format": form}) for kind, form in _FORMATS.items()}
        bold = book.add_format({"bold": True})
        return sum(
            _write(book.add_worksheet(name), frames, styles, bold)
            for name, frames in sheets.items()
        )


def _write(sheet: Any, frames: Iterable[pl.DataFrame], styles: dict[Any, Any], bold: Any) -> int:
    line = 0
    for frame in frames:
        if line + frame.height > MOST_ROWS or frame.width > _MOST_COLUMNS:
            raise ValueError(
                f"A sheet holds at most {MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. Name a "
                ".csv or .parquet file."
            )
        if not line:
            sheet.freeze_panes(1, 0)
            for k, column in enumerate(frame):
                is_text = column.dtype == pl.String
                longest = max(map(len, column.head(100).drop_nulls()), default=0) if is_text else 17
                sheet.set_column(k, k, min(60, max(len(column.name), longest) + 2))
                _write_cell(sheet, 0, k, column.name, bold)
        for row in frame.iter_rows():
            line += 1
            for k, cell in enumerate(row):
                _write_cell(sheet, line, k, cell, styles.get(type(cell)))
    return line


def _write_cell(sheet: Any, line: int, place: int, cell: Any, style: Any) -> None:
    is_early = isinstance(cell, dt.date) and cell.toordinal() < _FIRST_DAY.toordinal()
    if not (isinstance(cell, str) or is_early or (type(cell) is int and abs(cell) >= 10**15)):
        sheet.write(line, place, cell, style)
    elif len(text := str(cell)) > _LONGEST_CELL:
        raise ValueError(
            f"A sheet's cell holds at most {_LONGEST_CELL:,} characters. Name a .csv file."
        )
    elif text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter takes it for its markup
        sheet.write_rich_string(line, place, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(line, place, text, style)
