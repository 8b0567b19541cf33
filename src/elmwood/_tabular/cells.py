"""Tidying the text of cells, and knowing a missing value by its spelling."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

import polars as pl

from elmwood._tabular.names import fold
from elmwood._utils.types import Array

STOPS = ".,;:"  # punctuation that may have strayed onto the end of a word
MISSING_MARKERS = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n")

# These may be real categories, so they are missing values only among numbers and dates.
_NO_VALUE = ("-", "--", "–", "—", ".", "..", "none", "nil", "nat", "n.a.", "missing", "unknown")
_SPREADSHEET_ERRORS = ("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!")
MISSING_NUMBER_MARKERS = MISSING_MARKERS + _NO_VALUE + _SPREADSHEET_ERRORS

_COMMON_ROWS, _COMMON_SHARE = 20, 0.15  # a spelling that is rarer is a typo

_SPACES = re.compile(r"[^\S\x1c-\x1f]+")  # Unicode's white space, which Python's goes beyond


def tidy(text: str) -> str:
    """Return text in lower case, with single spaces inside and none around."""
    return _SPACES.sub(" ", unicodedata.normalize("NFKC", text).lower()).strip(" ")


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


def category_key(text: str) -> str | None:
    """Spell a category as its equals are: "1.0" is "1", " Red" is "red", and "N/A" is None."""
    key = _whole(tidy(text))
    return None if key in MISSING_MARKERS else key


def spelling_of(text: str) -> str:
    """Do as `category_key`, but keep the letters as they are: " Aa" is "Aa", and "NA" is "NA"."""
    return _whole(_SPACES.sub(" ", unicodedata.normalize("NFC", text)).strip(" "))


def common_spellings(counts: Mapping[str, int]) -> list[str]:
    """Return those spellings of one word that are too common to be typos, the commonest first."""
    least = max(_COMMON_ROWS, _COMMON_SHARE * sum(counts.values()))
    return sorted((each for each in counts if counts[each] >= least), key=lambda k: (-counts[k], k))


def _whole(text: str) -> str:
    return text[:-2] if text.endswith(".0") and text[:-2].removeprefix("-").isdecimal() else text


def category_keys(values: pl.Series) -> pl.Series:
    """Do as `category_key` for a column of any type."""
    spellings, which = distinct_spellings(values)
    return pl.Series(values.name, [*map(category_key, spellings), None], pl.String).gather(which)


def distinct_spellings(values: pl.Series) -> tuple[list[str], Array]:
    """Return a column's spellings, and each cell's place among them, or past them if it is null."""
    spellings = (text := values.cast(pl.String)).drop_nulls().unique()
    places = text.cast(pl.Enum(spellings)).to_physical().cast(pl.Int64)
    return spellings.to_list(), places.fill_null(len(spellings)).to_numpy()
