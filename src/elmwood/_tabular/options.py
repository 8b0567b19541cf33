"""What a user may say about a file, what the reader says back, and the reader's limits."""

import codecs
from dataclasses import dataclass

import polars as pl

from elmwood._tabular.names import TableError

MAX_COLUMNS = 50_000
MAX_CELL = 100_000  # characters; below the csv module's own limit, which is global
MAX_LINE = 32 * 2**20
MAX_WORKBOOK = 2**30  # bytes, unpacked
MAX_SHEET_CELLS = 100_000_000

_SEPARATOR_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class ReadOptions:
    """The flags that settle how a file is read. Whatever is None is worked out from the file.

    Parameters
    ----------
    sep : str, optional
        One character, or "tab", "comma", "semicolon" or "space" (any run of white space).
    decimal : {".", ","}, optional
        The decimal mark. The other one may then separate thousands.
    header : bool, optional
        Whether the table starts with column names.
    encoding : str, optional
        A name that Python knows, such as "cp1251".
    date_format : str, optional
        In strftime's codes, such as "%d/%m/%Y". A time may follow the date.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1.
    missing : tuple of str
        Values that mean a missing value, beyond the usual ones.

    Examples
    --------
    >>> ReadOptions(sep="semicolon", missing=("-200",)).sep
    ';'
    """

    sep: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    date_format: str | None = None
    sheet: str | int | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        markers = [self.missing] if isinstance(self.missing, str) else self.missing or ()
        object.__setattr__(self, "missing", tuple(map(str, markers)))
        if self.sep is not None:
            sep = _SEPARATOR_WORDS.get(self.sep, self.sep)
            if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
                raise TableError(f"--sep must be one ASCII character, tab or space; got {sep!r}.")
            object.__setattr__(self, "sep", sep)
        if self.decimal not in (None, ".", ","):
            raise TableError(f"--decimal must be '.' or ','; got {self.decimal!r}.")
        if self.encoding is not None:
            _check_encoding(self.encoding)
        if self.date_format is not None:
            _check_date_format(self.date_format)


@dataclass(frozen=True)
class Note:
    """Something to tell the user. A `warning` means that the table may not be what they meant.

    A `guess` says where the table was taken to be, which may be the cause of a later error.
    """

    text: str
    warning: bool = False
    guess: bool = False


def require_columns(count: int) -> None:
    """Refuse a table with too many columns."""
    if count > MAX_COLUMNS:
        raise TableError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Check --sep."
        )


def _check_encoding(name: str) -> None:
    try:
        codecs.getincrementaldecoder(name)
        "a".encode(name)  # refuses codecs that are not for text, such as zip
    except (LookupError, ValueError):
        raise TableError(f"--encoding {name!r} is unknown. Try utf-8, utf-16 or cp1252.") from None


def _check_date_format(form: str) -> None:
    try:
        pl.Series(["1"]).str.to_datetime(form, strict=False)
        valid = "%" in form
    except pl.exceptions.PolarsError:
        valid = False
    if not valid:
        raise TableError(f"--date-format must be spelled like %d/%m/%Y; got {form!r}.")
