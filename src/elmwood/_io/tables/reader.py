"""Opening a file, a folder or a stream as a table."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from elmwood._io.tables.formats import open_source
from elmwood._tabular.names import TableError
from elmwood._tabular.options import Note, ReadOptions
from elmwood._tabular.schema import Schema
from elmwood._tabular.table import OpenTable

_DEFAULTS = ReadOptions()


@contextmanager
def open_table(
    file: str | PathLike[str] | BinaryIO,
    options: ReadOptions = _DEFAULTS,
    like: Schema | None = None,
) -> Iterator[OpenTable]:
    r"""Open a table for the length of a ``with`` block.

    Parameters
    ----------
    file : path or binary stream
        A file or a folder of files, or "-" for standard input. A stream is copied to a temporary
        file, since it must be read more than once.
    options : ReadOptions, optional
    like : Schema, optional
        The schema of the training table, which tells whether this one has a header, and names
        its columns if not.

    Examples
    --------
    >>> from io import BytesIO
    >>> with open_table(BytesIO(b"size;zone\n1,5;NA\n?;EU\n")) as table:
    ...     rows = table.read(table.learn(target="zone"), exact=["zone"])
    >>> rows.values["size"].to_list(), rows.exact["zone"].to_list()
    ([1.5, None], ['NA', 'EU'])
    """
    notes: list[Note] = []
    with ExitStack() as stack:
        try:
            path = _as_path(sys.stdin.buffer if file == "-" else file, stack)
            source = open_source(path, options, like, notes)
        except OSError as error:
            raise TableError(f"Cannot read {str(file)!r}: {error.strerror or error}.") from None
        try:
            yield OpenTable(source, options, like, notes)
        except TableError as error:
            guesses = dict.fromkeys(note.text for note in notes if note.guess)
            raise TableError(" ".join([str(error), *list(guesses)[:2]])) from None


def _as_path(file: str | PathLike[str] | BinaryIO, stack: ExitStack) -> Path:
    if isinstance(file, str | PathLike):
        path = Path(file)
        if path.is_file() or path.is_dir():
            return path
        file = stack.enter_context(path.open("rb"))  # a pipe, or an error that says why not
    path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "table"
    with path.open("wb") as copy:
        shutil.copyfileobj(file, copy)
    return path
