"""A text file, packed or not and in any encoding, as blocks of whole UTF-8 lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import chardet
import numpy as np

from elmwood._tabular.names import TableError
from elmwood._tabular.options import MAX_LINE, Note

FIRST_BLOCK = 2**19  # small, because it is examined as text
BLOCK = 2**23

_WIDE = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_UNICODE = ("ascii", "utf-8", "utf-8-sig", *_WIDE)
_NOT_LATIN = ("cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "big5", "cp932", "cp949")
_WHOLE_WORD = re.compile(rb"(?<![A-Za-z\x80-\xff])[\x80-\xff]{2,}(?![A-Za-z\x80-\xff])")
_SURE = 0.03  # chardet's confidence, which the digits of a table dilute
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19]")


def detect_encoding(path: Path, notes: list[Note]) -> str:
    """Return a file's encoding, which its first stretch beyond ASCII shows."""
    with _unpacked(path) as file:
        start, stretches = file.peek(4)[:4096], iter(partial(file.read, 2**16), b"")
        sample = next((each for each in stretches if not each.isascii()), start)
        sample += file.read(64)  # the rest of a character that the stretch may have cut
    # Left to choose among all encodings, it takes many a Western table for Thai or Hebrew.
    in_whole_words = sum(map(len, _WHOLE_WORD.findall(sample)))
    is_latin = 2 * in_whole_words <= len(re.findall(rb"[\x80-\xff]", sample))
    candidates = _UNICODE + (("cp1252",) if is_latin else _NOT_LATIN)
    found = chardet.detect(
        sample, max_bytes=2**17, include_encodings=candidates, no_match_encoding=candidates[-1]
    )
    name = found["encoding"] or "utf-8"  # a binary file is refused as it is read
    if not name.lower().startswith(("utf", "ascii")):
        if not is_latin and found["confidence"] < _SURE:
            raise TableError(
                "The file is not UTF-8, and its encoding is unclear. Save it as UTF-8, or give the "
                "--encoding, such as cp1251 or gbk."
            )
        text = f"The file is not UTF-8, so it was read as {name}; see --encoding."
        notes.append(Note(text, warning=True))
    return name


def text_blocks(path: Path, encoding: str | None) -> Iterator[tuple[int, bytes]]:
    """Yield the number of each block's first line, and the block, each line ended by a newline."""
    line, size = 1, FIRST_BLOCK
    with _unpacked(path) as file, io.TextIOWrapper(file, encoding, "surrogateescape") as text:
        while True:
            parts, step = [], min(size, 2**16)  # short pieces stay in the cache to be recoded
            try:
                for _ in range(size // step):
                    parts.append(text.read(step).encode())
                parts.append((end := text.readline(MAX_LINE)).encode())
            except UnicodeError as error:  # which encoding raises for a byte that was not decoded
                before = (
                    error.object[: error.start] if isinstance(error, UnicodeEncodeError) else ""
                )
                line += count_lines(b"".join(parts)) + before.count("\n")
                raise TableError(
                    f"Line {line:,} is binary, or else not valid {encoding}. Repair it, or give "
                    "the --encoding."
                ) from None
            if len(end) == MAX_LINE:
                raise TableError(f"A line is longer than the limit of {MAX_LINE >> 20} MB.")
            block = b"".join(parts).rstrip(b"\x1a")  # which ends a file from DOS
            if line == 1:
                _require_text(block := block.removeprefix(codecs.BOM_UTF8))
            if not block:
                return
            block = block.replace(b"\0", b"")  # fixed-width exports pad with NUL
            yield line, block if block.endswith(b"\n") else block + b"\n"
            line, size = line + count_lines(block), BLOCK


def count_lines(block: bytes) -> int:
    """Count the newlines, several times as fast as `bytes.count` does."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _require_text(block: bytes) -> None:
    if len(_CONTROLS.findall(start := block[:4096])) > 2 + len(start) / 50:
        raise TableError(
            "The file is binary, not a table. Save it as CSV, Parquet or xlsx; "
            "if it is text, give its --encoding."
        )


@contextmanager
def _unpacked(path: Path) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise TableError("The gzip file is cut short or damaged. Copy it again.") from None
