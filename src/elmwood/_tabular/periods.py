"""Labels of periods, such as 2005Q1, 202412 and 2024-W05: reading them, and going on alike."""

import datetime as dt
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from elmwood._tabular.inference import type_of
from elmwood._tabular.names import TableError
from elmwood._utils.types import Array

# As strftime spells them, with %q for the quarter. %-m and %-V have no leading zero.
_QUARTERS = ("%YQ%q", "%Y-Q%q", "%Y Q%q", "%Y/Q%q", "Q%q %Y", "Q%q-%Y", "Q%q/%Y", "%qQ%Y", "%qQ%y")
_MONTHS = ("%Y%m", "%YM%m", "%YM%-m", "%Y-M%m", "%m/%Y", "%-m/%Y", "%m-%Y", "%m.%Y")
_NAMED_MONTHS = ("%b-%y", "%b %y", "%b-%Y", "%Y %b", "%Y-%b")
_WEEKS = ("%G-W%V", "%GW%V", "%G W%V", "%G-W%-V", "%GW%-V", "W%V %G", "W%V-%G", "%G%V")
FORMS = (*_QUARTERS, *_MONTHS, *_NAMED_MONTHS, *_WEEKS, "%Y%m%d", "%Y%m%d%H")
_YEARS = range(1850, 2150)  # beyond which digits are a plain number
_FEWEST_PERIODS = 4
_LIKE_A_PERIOD = re.compile(r"(?i)[\d\W]*[a-z]{0,9}[\d\W]*\d[\d\W]*")


def form_of(cells: pl.Series) -> str | None:
    """Return the form that spells every cell of a column, if one does."""
    labels = _labels(cells.drop_nulls().unique())
    return next((f for f in FORMS if labels and all(_start(each, f) for each in labels)), None)


def starts_of(cells: pl.Series, form: str) -> Array:
    """Return the start of each cell's period."""
    labels, places = np.unique(_labels(cells), return_inverse=True)
    starts = [_start(label, form) for label in labels.tolist()]
    if None in starts:
        example, label = spell(dt.datetime(2024, 1, 1), form), labels[starts.index(None)]
        raise ValueError(
            f"Column {cells.name!r} has periods such as {example}, and {str(label)!r}."
        )
    return np.array(starts, "M8[us]")[places]


def labels_of(name: str, starts: Array, form: str, as_numbers: bool) -> pl.Series:
    """Undo `starts_of`."""
    distinct, places = np.unique(starts, return_inverse=True)
    labels = pl.Series(name, [spell(each, form) for each in distinct.tolist()]).gather(places)
    return labels.cast(pl.Int64) if as_numbers else labels


def spell(start: dt.datetime, form: str) -> str:
    """Return the label of a period."""
    own = {"%q": (start.month + 2) // 3, "%-m": start.month, "%-V": start.isocalendar().week}
    return start.strftime(re.sub("|".join(own), lambda code: str(own[code[0]]), form))


def period_columns(names: Sequence[str]) -> list[int]:
    """Return the columns that are named by times, if most are, as in a sheet with one a month."""
    places = [k for k, name in enumerate(names) if _LIKE_A_PERIOD.fullmatch(name)]
    if len({names[k] for k in places}) < max(_FEWEST_PERIODS, len(names) / 2):
        return []
    labels = pl.Series([names[k] for k in places])
    are_years = labels.str.contains(r"^(19|20)\d\d$").all()
    in_order = labels.is_sorted() or labels.reverse().is_sorted()
    if labels.str.contains(r"^\d+$").all() and not in_order:
        return []  # mere numbers
    return places if are_years or holds_times(labels) else []


def holds_times(cells: pl.Series) -> bool:
    """Tell whether a column holds dates or labels of periods."""
    if cells.dtype.is_integer():  # a few amounts could be mistaken for them
        return cells.n_unique() > 12 and form_of(cells.head(1000)) is not None
    if cells.dtype != pl.String:
        return False
    with suppress(TableError):
        some = with_first_days(cells.head(1000))
        return bool(form_of(some)) or type_of("", some).kind == "date"
    return bool(cells.head(1000).str.contains(r"^\d+[-/.]\d+[-/.]\d+").all())  # ambiguous dates


def with_first_days(cells: pl.Series) -> pl.Series:
    """Let a month such as 2024-01 stand for its first day."""
    return cells.str.replace(r"^\s*(\d{4})[-/](\d\d)\s*$", "$1-$2-01")


def _labels(cells: pl.Series) -> Sequence[str]:
    return cells.cast(pl.String).str.strip_chars().str.strip_suffix(".0").to_list()


def _start(label: str, form: str) -> dt.datetime | None:
    plain = form.replace("%q", "%m").replace("%-", "%")
    with suppress(ValueError):
        if "V" in form:  # a week needs its day
            start = dt.datetime.strptime(f"{label} 1", f"{plain} %u")
        else:
            start = dt.datetime.strptime(label, plain)
        start = start.replace(month=3 * start.month - 2) if "%q" in form else start
        if start.year in _YEARS and spell(start, form).lower() == label.lower():
            return start
    return None
