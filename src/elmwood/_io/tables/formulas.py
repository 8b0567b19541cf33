"""Keeping a spreadsheet from running a cell's text as a formula, and getting the text back."""

import polars as pl

# Text that already starts with apostrophes gets one more, so that taking one off is always right.
_STARTS_A_FORMULA = r"^'*(?:\s*[-+=@＋－＝＠]|[\t\r])"
_HARMLESS = r"^'*(?:[-+]+|[=@]|[-+]\p{Sc}?[\d.,:\s]+(?:[eE][-+]?\d+)?%?)$"  # a sign or a number


def inert(text: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not (risky := _risky(text)).any():
        return text
    return ("'" + text).zip_with(risky, text).rename(text.name)


def unescaped(text: pl.Series) -> pl.Series:
    """Undo `inert`."""
    if not text.str.starts_with("'").any():
        return text
    return text.str.strip_prefix("'").zip_with(_risky(text), text)


def _risky(text: pl.Series) -> pl.Series:
    starts = text.str.contains(_STARTS_A_FORMULA).fill_null(False)
    return starts & ~text.str.contains(_HARMLESS) if starts.any() else starts
