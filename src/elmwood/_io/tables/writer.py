"""Writing a table a chunk at a time, in the format that its name asks for."""

import gzip
import shutil
import sys
import tempfile
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import polars as pl

from elmwood._io.tables.formulas import inert
from elmwood._io.tables.sheets import write_sheets
from elmwood._utils.files import write_atomically
from elmwood._utils.text import printable

_FORMATS = {".tsv": "tsv", ".parquet": "parquet", ".pq": "parquet", ".xlsx": "xlsx"}
_FORMATS |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl")


def format_of(path: Path | None, as_json: bool = False) -> str:
    """Return "csv", "tsv", "jsonl", "parquet" or "xlsx". No path means standard output."""
    suffix = "" if path is None else Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix == ".xls":
        raise ValueError("The old format of workbooks cannot be written. Name an .xlsx file.")
    return "jsonl" if as_json else _FORMATS.get(suffix, "csv")


def write_table(
    frames: Iterable[pl.DataFrame],
    path: Path | None,
    as_json: bool = False,
    *,
    header: bool = True,
    separator: str = ",",
) -> int:
    """Write the frames as one table, and return its rows. A file appears whole or not at all."""
    form, n_rows = format_of(path, as_json), 0
    with ExitStack() as stack:
        file: Any = stack.enter_context(write_atomically(path)) if path else sys.stdout.buffer
        if path and path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        if form == "parquet":
            return _write_parquet(frames, file)
        if form == "xlsx":
            return write_sheets({"Sheet1": frames}, file)
        for frame in frames:
            if form == "jsonl":
                text = frame.write_ndjson()
            else:
                text = _as_csv(frame, "\t" if form == "tsv" else separator, header and not n_rows)
            if not path and sys.stdout.isatty():  # which would obey a label's escape codes
                text = "\n".join(map(printable, text.split("\n")))
            file.write(text.encode())  # Polars would turn a closed pipe into an error of its own
            n_rows += frame.height
        file.flush()
    return n_rows


def _as_csv(frame: pl.DataFrame, separator: str, header: bool) -> str:
    safe = frame.with_columns(inert(column) for column in frame if column.dtype == pl.String)
    body = safe.write_csv(separator=separator, include_header=False)
    if not header:
        return body
    names = pl.DataFrame([inert(pl.Series(frame.columns)).to_list()], orient="row")
    return names.write_csv(separator=separator, include_header=False) + body


def _write_parquet(frames: Iterable[pl.DataFrame], file: IO[bytes]) -> int:
    """Go by way of a file for each chunk, since Polars cannot append."""
    with tempfile.TemporaryDirectory() as folder:
        parts, n_rows = [], 0
        for k, frame in enumerate(frames):
            parts.append(Path(folder, f"{k}.arrow"))
            frame.write_ipc(parts[-1])
            n_rows += frame.height
        pl.scan_ipc(parts).sink_parquet(whole := Path(folder, "whole.parquet"))
        with whole.open("rb") as source:
            shutil.copyfileobj(source, file)
    return n_rows
