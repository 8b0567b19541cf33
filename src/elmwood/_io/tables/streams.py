"""A text file, packed or not and in any encoding, as blocks of whole UTF-8 lines."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from elmwood._tabular.names import TableError
from elmwood._tabular.options import MAX_LINE, Note

FIRST_BLOCK = 2**19  # small, because it is examined as text
BLOCK = 2**23

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROLS = re.compile(rb"[\x00-\x08\x0e-\x19]")


def text_blocks(path: Path, encoding: str | None, notes: list[Note]) -> Iterator[tuple[int, bytes]]:
    """Yield the number of each block's first line, and the block, each line ended by a newline."""
    line, seen_utf8, western = 1, False, False
    for block in _whole_lines(_transcoded(path, encoding)):
        if line == 1:
            block = block.removeprefix(codecs.BOM_UTF8)
            if len(_CONTROLS.findall(start := block[:4096])) > 2 + len(start) / 50:
                raise TableError(
                    "The file is binary, not a table. Save it as CSV, Parquet or xlsx; "
                    "if it is text, give its --encoding."
                )
        if not block.isascii():
            try:
                block.decode()
                seen_utf8 = seen_utf8 or not western
            except UnicodeDecodeError as error:
                where = line + block.count(b"\n", 0, error.start)
                if not western:
                    _allow_western(block, where, seen_utf8 or bool(encoding), notes)
                western = True
            if western:
                block = _from_western(block, line)
        yield line, block.replace(b"\0", b"")  # fixed-width exports pad with NUL
        line += count_lines(block)


def count_lines(block: bytes) -> int:
    """Count the newlines, several times as fast as `bytes.count` does."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))


def _allow_western(block: bytes, line: int, is_utf8: bool, notes: list[Note]) -> None:
    readable = block.decode(errors="ignore")
    good = len(readable) - len(readable.encode("ascii", errors="ignore"))
    if is_utf8 or good >= len(block) - len(readable.encode()):
        raise TableError(f"Line {line:,} is not valid UTF-8. Repair it, or give the --encoding.")
    text = f"Line {line:,} is not UTF-8, so the file was read as Windows-1252; see --encoding."
    notes.append(Note(text, warning=True))


def _from_western(block: bytes, line: int) -> bytes:
    try:
        return block.decode("cp1252").encode()
    except UnicodeDecodeError as error:
        line += block.count(b"\n", 0, error.start)
        raise TableError(
            f"Line {line:,} is neither UTF-8 nor Windows-1252. Give the file's --encoding."
        ) from None


def _unpacked(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            yield stream.read(FIRST_BLOCK)
            while piece := stream.read(BLOCK):
                yield piece
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise TableError("The gzip file is cut short or damaged. Copy it again.") from None


def _transcoded(path: Path, encoding: str | None) -> Iterator[bytes]:
    pieces = _unpacked(path)
    first = next(pieces)
    encoding = encoding or _wide_encoding(first)
    if encoding is None or codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
        yield first
        yield from pieces
        return
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        yield decoder.decode(first).encode()
        yield from (decoder.decode(piece).encode() for piece in pieces)
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError:
        raise TableError(f"The file is not valid {encoding}. Give its --encoding.") from None


def _wide_encoding(start: bytes) -> str | None:
    for mark, name in _MARKS:
        if start.startswith(mark):
            return name
    # Without a mark, UTF-16 shows as a zero in every other byte.
    even, odd = start[:400:2], start[1:400:2]
    for zeros, others, name in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if zeros.count(0) > len(zeros) / 2 and others.count(0) < len(others) / 10:
            return name
    return None


def _whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece, following in pairwise(chain(filter(None, pieces), [b""])):
        rest += piece
        if not following:  # a last line with no end joins its block, as if it had one
            break
        # A final carriage return may be half of a Windows line end.
        end = rest.rfind(b"\n") + 1
        end = max(end, rest.rfind(b"\r", end, -1) + 1)
        if end:
            yield _unix_ends(rest[:end])
            rest = rest[end:]
        if len(rest) > MAX_LINE:
            raise TableError(f"A line is longer than the limit of {MAX_LINE >> 20} MB.")
    if rest := _unix_ends(rest.rstrip(b"\x1a")):
        yield rest if rest.endswith(b"\n") else rest + b"\n"


def _unix_ends(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
