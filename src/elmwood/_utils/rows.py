"""Refusing one row, which the library names by its position and the command by its line."""

from collections.abc import Iterator
from contextlib import contextmanager

from elmwood._utils.types import Array


class RowError(ValueError):
    """Arguments: the text before the row's name, its position, and the text after."""

    def __str__(self) -> str:
        before, row, after = self.args
        return f"{before} in row {row} (counting from 0). {after}"


def refuse_rows(is_bad: Array, before: str, after: str) -> None:
    """Raise an error that names the first bad row, if there is one."""
    if is_bad.any():
        raise RowError(before, int(is_bad.argmax()), after)


@contextmanager
def naming_lines(lines: Array | None) -> Iterator[None]:
    """Have such an error give the row's line in its file, if it comes from one."""
    try:
        yield
    except RowError as error:
        if lines is None:
            raise
        before, row, after = error.args
        raise ValueError(f"{before} in line {lines[row]:,}. {after}") from None
