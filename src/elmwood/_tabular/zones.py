"""Time zones. Moments are held in UTC, and a time with no zone is in that of training."""

import datetime as dt
from functools import cache

import polars as pl

# Times may have offsets that name no zone. Their series carries this little-used name of UTC.
UNNAMED_ZONE = "Etc/Universal"

_CLOCK = r"(?i)(?::\d\d|t\d{4}|\d{6})(?:[.,]\d+)?\s*(?:[ap]m\s*)?"
_ZONED = _CLOCK + r"(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)(?: \d{4})?$"
_SHIFTED = _CLOCK + r"[-+](?:[1-9]\d|0[1-9]|00:?[1-9])"


def zone_name(zone: dt.tzinfo) -> str:
    """Return the name under which Polars knows one of Python's zones."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None) or ""
    if zone.utcoffset(None) == dt.timedelta(0):
        return "UTC"
    return name if is_zone(name) else UNNAMED_ZONE


@cache
def is_zone(name: str) -> bool:
    """Tell whether this names a zone."""
    try:
        return bool(name and pl.Series([0], dtype=pl.Datetime).dt.convert_time_zone(name).len())
    except pl.exceptions.PolarsError:
        return False


def zone_of(cells: pl.Series) -> str:
    """Return the zone of typed or spelled times, or "" if they have none."""
    if cells.dtype != pl.String:
        return getattr(cells.dtype, "time_zone", None) or ""
    if not has_zone(cells).any():
        return ""
    return UNNAMED_ZONE if cells.str.contains(_SHIFTED).any() else "UTC"


def has_zone(cells: pl.Series) -> pl.Series:
    """Mark the typed or spelled times that have a zone."""
    if cells.dtype == pl.String and (cells.str.len_bytes() > len("2024-01-31")).any():
        return cells.str.strip_chars().str.contains(_ZONED).fill_null(False)
    return cells.is_not_null() & bool(getattr(cells.dtype, "time_zone", None))


def in_utc(cells: pl.Series) -> pl.Series:
    """Return zoned times as naive ones in UTC, and any other column as it is."""
    if getattr(cells.dtype, "time_zone", None) is None:
        return cells
    return cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None)


def from_wall_clock(times: pl.Series, zone: str) -> pl.Series:
    """Return in UTC what a zone's clocks showed, even as they went forward or back."""

    def located(shown: pl.Series) -> pl.Series:
        return in_utc(shown.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null"))

    return located(times).fill_null(located(times + dt.timedelta(hours=1)))
