"""Numbers as people write them: decimal commas, thousands separators, currencies, percentages."""

import math
from functools import lru_cache

import polars as pl

from elmwood._tabular.cells import blank_out

CURRENCY = r"\p{Sc}"
EXACT_BELOW = 2**53  # from here up, floats skip whole numbers


def parse_numbers(text: pl.Series, decimal: str = ".") -> pl.Series:
    """Return stripped text as floats, with null where a cell is not a number with this mark."""
    plain = text if decimal == "." else _comma_to_point(text)
    values = plain.cast(pl.Float64, strict=False)
    if values.null_count() == text.null_count():
        return values.fill_nan(None)
    if (failed := values.is_null() & text.str.contains(r"\d").fill_null(False)).any():
        values = values.scatter(failed.arg_true(), _parse_decorated(text.filter(failed), decimal))
    return values.fill_nan(None)


@lru_cache
def marker_numbers(markers: tuple[str, ...]) -> list[float]:
    """Return the numbers among the missing markers: -200 also stands for -200.0 and -200,0."""
    text = pl.Series(markers, dtype=pl.String)
    return parse_numbers(text).fill_null(parse_numbers(text, ",")).drop_nulls().to_list()


def all_finite(values: pl.Series) -> bool:
    """Rule out NaN and infinity quickly. A sum that overflows also gives False."""
    return math.isfinite(values.sum())


def looks_like_codes(text: pl.Series) -> bool:
    """Tell whether digits are a code, such as a postcode, by a leading zero among them."""
    return bool(text.str.contains(r"^0\d\d+$").any() and text.str.contains(r"^\d+$").all())


def too_long_for_floats(cells: pl.Series) -> bool:
    """Tell whether whole numbers are identifiers, by digits that floats would drop, and repeats.

    Times in nanoseconds are as long, but they end in zeros or else all differ.
    """
    known = cells.drop_nulls()
    floats = known.cast(pl.Float64, strict=False)
    if not (is_long := abs(floats.to_numpy()) >= EXACT_BELOW).any():
        return False
    text = known.cast(pl.String)
    if not text.str.contains(r"^-?\d+$").all() or text.filter(is_long).str.ends_with("000").all():
        return False
    return floats.n_unique() <= 0.9 * len(floats)


def _comma_to_point(text: pl.Series) -> pl.Series:
    no_points = blank_out(text, text.str.contains(".", literal=True))
    return no_points.str.replace(",", ".", literal=True)


def _parse_decorated(text: pl.Series, decimal: str) -> pl.Series:
    mark, group = (r"\.", r"[,\s'’]") if decimal == "." else (",", r"[.\s'’]")
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|\d*"
    bare = (
        pl.col("text")
        .str.replace_all("[²³]", "^")  # a power must not be normalised to a digit
        .str.normalize("NFKC")
        .str.replace_all("[−–]", "-")
        .str.replace(rf"\s*{CURRENCY}\s*", "")
        .str.replace(r"^\((.*)\)$|^([^-]+)-$", "-${1}${2}")  # as accountants write a loss
        .str.replace(r"\s*%$", "")
    )
    valid = pl.col("bare").str.contains(rf"^[-+]?(?:{whole})(?:{mark}\d*)?(?:[eE][-+]?\d+)?$")
    digits = pl.col("bare").str.replace_all(group, "").str.replace(mark, ".")
    frame = text.to_frame("text").select(bare=bare)
    return frame.select(pl.when(valid).then(digits.cast(pl.Float64, strict=False))).to_series()
