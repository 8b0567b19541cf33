"""Dates and times in their common spellings."""

import re
from collections.abc import Sequence

import polars as pl

from elmwood._tabular.cells import blank_out

ISO = "%Y-%m-%d"
TIME = "%H:%M:%S"

_DAY_FIRST = [f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")]
_MONTH_FIRST = [f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")]
_WORDED = ["%d %B %Y", "%B %d %Y", "%d-%B-%Y", "%d-%B-%y", "%d %B %y", "%B %Y", "%d/%B/%Y"]
_WORDED += ["%Y-%B-%d", "%d%B%Y"]
_FORMATS = [ISO, "%Y/%m/%d", "%Y.%m.%d", "%Y-%m", *_DAY_FIRST, *_MONTH_FIRST, *_WORDED]

_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
_ZONED = ("%H:%M:%S%.f%#z", "%H:%M%#z")


def likely_formats(sample: pl.Series, forms: Sequence[str] = ()) -> list[str]:
    """Return the formats, among `forms` or the common ones, that fit half of some cells."""
    if not forms and not sample.str.contains(r"\d.*[-/.: _Tt年].*\d|\pL ?\d{4}$").any():
        return []
    days = _regular(sample).str.replace(r" \d\d?:\d\d.*", "")

    def fits(form: str) -> bool:
        if form == "%d.%m.%y" and not forms and sample.str.contains(r"^\d\.\d\.").all():
            return False  # version numbers, such as 1.2.10
        if is_compact(form) and sample.str.contains(r"^\d+$").all():  # 123456 is no 1234-5-6
            return (_strictly(sample, form).dt.to_string(form) == sample).sum() >= 0.9 * len(sample)
        # Any format understands ISO dates, so some cell must be in this very one.
        own = form == TIME or _strictly(days, form).count() or _strictly(sample, form).count()
        return bool(own) and parse_dates(sample, form).count() >= len(sample) / 2

    return list(filter(fits, forms or [TIME, *_FORMATS]))


def is_compact(form: str | None) -> bool:
    """Tell whether a format has nothing between its parts, so that its dates look like numbers."""
    return bool(form and re.fullmatch(r"(%\w)+", form))


def parse_dates(text: pl.Series, form: str) -> pl.Series:
    """Return text as datetimes, or as times for `TIME`, with null where a cell is neither.

    A date may be followed by a time. Spellings that can mean only one day are always understood.
    """
    if form == TIME:
        times = text.str.replace(r"(?i)\s*([ap]m)$", " ${1}")
        tries = [times.str.to_time(clock, strict=False) for clock in _CLOCKS]
        return pl.select(pl.coalesce(tries)).to_series()
    dates = _strictly(text, form)
    if dates.null_count() > text.null_count():
        text = _regular(text)
        for day in dict.fromkeys([form, ISO, *_WORDED[:3]]):
            clocks = [] if "%M" in day else [f"{day} {clock}" for clock in _CLOCKS + _ZONED]
            for spelling in [day, *clocks]:
                if dates.null_count() > text.null_count():
                    dates = dates.fill_null(_strictly(text, spelling))
    return dates


def _regular(text: pl.Series) -> pl.Series:
    """Remove what varies freely: weekdays, ordinals, commas, what parts a time from its date."""
    for pattern, replacement in (
        (r"^(\d{4})(\d\d)(\d\d)([Tt]\d\d:?\d\d|[ _]\d\d:?\d\d:?\d\d)", "${1}-${2}-${3}${4}"),
        (r"(-\d\d)[Tt _](\d\d):?(\d\d):?(\d\d)", "${1} ${2}:${3}:${4}"),
        (r"(-\d\d)[Tt](\d\d)(\d\d)", "${1} ${2}:${3}"),
        (r"^(\d{4})年(\d\d?)月(\d\d?)日\s*", "${1}-${2}-${3} "),
        (r"(\pL/?\d{4}):(\d\d:)", "${1} ${2}"),  # as SAS and web servers write
        (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", ""),
        (r"(?i)(\d)(st|nd|rd|th)\b", "${1}"),
        (r"(?i)\bsept\b", "Sep"),
        (r"(\d)[Tt](\d)", "${1} ${2}"),
        (r"(?i)\s*([ap]m)$", " ${1}"),
        (r"(?i)\s*(utc|gmt|z)$", "+00:00"),
        (r"[,\s]+", " "),
    ):
        text = text.str.replace_all(pattern, replacement)
    return text.str.strip_chars()


def _strictly(text: pl.Series, form: str) -> pl.Series:
    dates = text.str.to_datetime(form, time_unit="us", strict=False).dt.replace_time_zone(None)
    return blank_out(dates, dates.dt.year() < 1000)  # %Y would take 24 as the year 24
