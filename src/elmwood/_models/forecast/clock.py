"""The regular times at which a series has its values: finding them, and continuing them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from elmwood._utils.types import Array

DAY = 86_400_000_000  # microseconds
_YEAR, _MONTH = 365.2425 * DAY, 30.436875 * DAY
_EPOCH = np.datetime64(0, "D")
_UNITS = {"day": DAY, "hour": DAY // 24, "minute": DAY // 1440, "second": DAY // 86_400}


@dataclass(frozen=True)
class Clock:
    """Times as whole ticks, of which `step` lie between two values.

    A tick is a "number" itself, a "moment" in microseconds, a "month" or a "business" day. The last
    two are placed `offset` microseconds into theirs or, if that is negative, before the next month.
    """

    kind: str = "number"
    step: int = 1
    offset: int = 0
    zone: str | None = None

    @classmethod
    def of(cls, times: Array, codes: Array, zone: str | None) -> Self:
        """Find the commonest spacing within series. Times are whole numbers, or moments in UTC."""
        some = np.flatnonzero(codes <= codes[min(len(codes) - 1, 200_000)])[:2_000_000]
        some = some[np.lexsort((times[some], codes[some]))]
        same = np.diff(codes[some]) == 0

        def spacing(ticks: Array, default: int) -> int:
            gaps, counts = np.unique(
                np.diff(ticks)[same & (np.diff(ticks) > 0)], return_counts=True
            )
            if len(gaps) and counts.max() < counts.sum() / 4:  # as when a logger's clock jitters
                middle = gaps[np.searchsorted(counts.cumsum(), counts.sum() / 2)]
                unit = next((each for each in _UNITS.values() if each <= 1.05 * middle), 1)
                return int(round(middle / unit) * unit if times.dtype.kind == "M" else gaps[0])
            return int(gaps[counts.argmax()]) if len(gaps) else default

        if times.dtype.kind != "M":
            return cls("number", spacing(times[some], 1))
        if (step := spacing(times[some].astype(np.int64), DAY)) < DAY:
            return cls("moment", step, 0, zone)
        local = _in_zone(times[some], zone)
        days, months = local.astype("M8[D]"), local.astype("M8[M]")
        since = (local - months).astype(np.int64)
        until = (local - (months + np.timedelta64(1, "M"))).astype(np.int64)
        if step >= 28 * DAY and min(np.ptp(since), np.ptp(until)) < 4 * DAY:
            # Months' ends are all alike from the next month, and any other day from its own.
            modes = (np.unique(each, return_counts=True) for each in (since, until))
            offset = max(
                (counts.max(), -k, values[counts.argmax()])
                for k, (values, counts) in enumerate(modes)
            )[2]
            return cls("month", spacing(months.astype(int), 1), int(offset), zone)
        if step == DAY and np.is_busday(days).all() and np.ptp(days).astype(int) > 7:
            return cls("business", 1, int((local - days)[-1].astype(np.int64)), zone)
        return cls("moment", spacing(local.astype(np.int64), DAY), 0, zone)

    @property
    def is_local(self) -> bool:
        """Whether it follows the wall clock, on which every day is as long."""
        return self.kind != "moment" or self.step >= DAY

    @property
    def length(self) -> float:
        """A step's mean length in microseconds."""
        return self.step * {"month": _MONTH, "business": 1.4 * DAY}.get(self.kind, 1)

    def ticks(self, times: Array) -> Array:
        """Return the tick of each time."""
        if self.kind == "number":
            return times
        times = _in_zone(times, self.zone) if self.is_local else times
        if self.kind == "business":
            return np.busday_count(_EPOCH, times.astype("M8[D]"))
        return times.astype("M8[M]" if self.kind == "month" else times.dtype).view(np.int64)

    def times(self, ticks: Array) -> Array:
        """Return the time of each tick, on the wall clock if it `is_local`."""
        if self.kind == "month":
            first = (ticks + (self.offset < 0)).astype("M8[M]").astype("M8[us]")
            return np.minimum(
                first + np.timedelta64(self.offset, "us"),
                (ticks + 1).astype("M8[M]") - np.timedelta64(DAY - self.offset % DAY, "us"),
            )
        if self.kind == "business":
            days = np.busday_offset(_EPOCH, ticks).astype("M8[us]")
            return days + np.timedelta64(self.offset, "us")
        return ticks.astype("M8[us]") if self.kind == "moment" else ticks

    def column(self, name: str, ticks: Array) -> pl.Series:
        """Return those times as the user gave theirs."""
        column = pl.Series(name, self.times(ticks))
        if not self.zone:
            return column
        if self.is_local:
            return column.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
        return column.dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone)

    def seasons(self) -> list[int]:
        """Return the calendar's cycles that are a whole number of steps, the shortest first."""
        if self.kind in ("number", "business"):
            return [5] * (self.kind == "business")
        cycles = [each / self.length for each in (DAY, 7 * DAY, _YEAR)]
        return [
            round(each) for each in cycles if 1.5 < each < 400 and abs(each - round(each)) < 0.3
        ]

    def calendar(self, ticks: Array, span: float) -> Array:
        """Return waves of the day, week and year: those that `span` steps cover twice."""
        cycles = [c for c in (DAY, 7 * DAY, _YEAR) if 1.5 < c / self.length < span / 2]
        if self.kind == "number" or not cycles:
            return np.zeros((len(ticks), 0))
        times = self.times(ticks)
        moments = (times if self.is_local else _in_zone(times, self.zone)).astype(np.int64)
        angles = [2 * np.pi * k * (moments % c / c) for c in cycles for k in (1, 2, 3)]
        return np.column_stack([wave(each) for each in angles for wave in (np.sin, np.cos)])

    def describe(self) -> str:
        """Name the step."""
        count, unit = (
            float(self.step),
            {"business": "business day", "month": "month"}.get(self.kind),
        )
        if self.kind == "moment":
            unit = next((name for name in _UNITS if self.step % _UNITS[name] == 0), "second")
            count /= _UNITS[unit]
        return f"{count:g} {unit}{'s' * (count != 1)}" if unit else f"{self.step:,}"


def _in_zone(times: Array, zone: str | None) -> Array:
    if zone is None:
        return times
    moments = pl.Series(times).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return moments.dt.replace_time_zone(None).to_numpy()
