"""Tidying the text of cells, and knowing a missing value by its spelling."""

from collections.abc import Iterable, Sequence

import polars as pl

from elmwood._tabular.names import fold

STOPS = ".,;:"  # punctuation that may have strayed onto the end of a word
MISSING_MARKERS = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n")

# These may be real categories, so they are missing values only among numbers and dates.
_NO_VALUE = ("-", "--", "–", "—", ".", "..", "none", "nil", "nat", "n.a.", "missing", "unknown")
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING_NUMBER_MARKERS = MISSING_MARKERS + _NO_VALUE + _SPREADSHEET_ERRORS


def tidy(text: pl.Series) -> pl.Series:
    """Return text in lower case, with single spaces inside and none around."""
    plain = text.str.normalize("NFKC").str.to_lowercase()
    return plain.str.replace_all(r"\s\s+|[^\S ]", " ").str.strip_chars()


def without_markers(text: pl.Series, markers: Iterable[str]) -> pl.Series:
    """Return text with no spaces around it, and null in place of each marker."""
    text = text.str.strip_chars()
    return blank_out(text, text.str.to_lowercase().is_in([fold(each) for each in markers]))


def blank_out(values: pl.Series, unwanted: pl.Series) -> pl.Series:
    """Return the values with null where `unwanted` is true."""
    return values.clone().scatter(unwanted.arg_true(), None) if unwanted.any() else values


def stacked(columns: Sequence[pl.Series]) -> pl.Series:
    """Set columns of one type end to end, so that one call serves them all."""
    return pl.concat(columns, rechunk=True)


def category_keys(values: pl.Series) -> pl.Series:
    """Spell any column so that equal categories are equal text: 1.0 is "1", " Red" is "red"."""
    keys = tidy(values.cast(pl.String)).str.replace(r"^(-?\d+)\.0$", "${1}")
    return blank_out(keys, keys.is_in(MISSING_MARKERS))
