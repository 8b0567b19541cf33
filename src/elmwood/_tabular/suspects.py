"""Spotting values that were read as they are spelled, but likely mean something else."""

import re
from collections.abc import Collection

import polars as pl

from elmwood._tabular.cells import STOPS
from elmwood._tabular.names import listed
from elmwood._tabular.options import Note

_DATE_NAME = re.compile(
    r"(?i)(?<![a-z])(date|day|datum|fecha|datetime|timestamp|dob|when|created|updated|sold)(?![a-z])"
    r"|[ _](at|on)$|(?-i:[a-z]Date)"
)
_SERIAL_DAYS = (25_569, 55_153)  # 1970 to 2050
_DAY = r"^(19|20)\d\d(0[1-9]|1[012])[0-3]\d"
_COMPACT = {"%Y%m%d": _DAY + "$", "%Y%m%d%H%M": _DAY + r"\d{4}$", "%Y%m%d%H%M%S": _DAY + r"\d{6}$"}


def suspect_values(values: pl.DataFrame, labels: Collection[str]) -> list[Note]:
    """Return a warning for each thing that may have been misread. `labels` keep their spelling."""
    sample = values.gather_every(values.height // 20_000 + 1)
    inputs = (column for column in sample if column.name not in labels)
    by_column = (check(column) for column in inputs for check in (_serial_dates, _stray_stops))
    return [Note(text, warning=True) for text in by_column if text][:10]


def _serial_dates(column: pl.Series) -> str | None:
    if not (column.dtype.is_float() and _DATE_NAME.search(column.name) and column.count()):
        return None
    digits = column.drop_nulls().cast(pl.String).str.strip_suffix(".0")
    for form, pattern in _COMPACT.items():
        if digits.str.contains(pattern).all():
            return (
                f"Column {column.name!r} looks like dates, and was read as numbers. If it holds "
                f"dates, use --date-format {form}."
            )
    if not column.is_between(*_SERIAL_DAYS).all():
        return None
    return (
        f"Column {column.name!r} looks like a spreadsheet's serial dates, and was read as numbers. "
        "For its weekly and yearly cycles, format it as dates and save the file again."
    )


def _stray_stops(column: pl.Series) -> str | None:
    if column.dtype != pl.String or not column.str.contains(rf"\w[{STOPS}]$").any():
        return None
    words = set(column.drop_nulls().unique().str.to_lowercase())
    if not (stopped := sorted(w for w in words if w[-1:] in STOPS and w[:-1] in words)):
        return None
    return (
        f"Column {column.name!r} has both {listed([stopped[0][:-1]])} and {listed(stopped[:1])}, "
        "which count as different. If they are the same, correct the file."
    )
