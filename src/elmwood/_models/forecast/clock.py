"""The regular times at which a series has its values: finding them, and continuing them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from elmwood._utils.types import Array

DAY = 86_400_000_000  # microseconds
_YEAR, _MONTH = 365.2425 * DAY, 30.436875 * DAY
_WEEK = 7 * DAY
_CLOSED = 0.1  # a time of the week with this share of the usual rows, or less
_EPOCH = np.datetime64(0, "D")
_UNITS = {"day": DAY, "hour": DAY // 24, "minute": DAY // 1440, "second": DAY // 86_400}


@dataclass(frozen=True)
class Clock:
    """Times as whole ticks, of which `step` lie between two values.

    A tick is a "number" itself, a "moment" in microseconds, a "month" or a "business" day. The last
    two are placed `offset` microseconds into theirs or, if that is negative, before the next month.
    Or it is one of the "open" times, which are `slots` microseconds into each week from a Thursday.
    """

    kind: str = "number"
    step: int = 1
    offset: int = 0
    zone: str | None = None
    slots: tuple[int, ...] = ()
    by_days: bool = False  # whether a time counts for its day

    @classmethod
    def of(cls, times: Array, codes: Array, zone: str | None, adds_up: bool = False) -> "Clock":
        """Find the grid of some times, which are whole numbers or moments in UTC.

        Values that add up, at irregular times of day, are taken by the day.
        """
        if times.dtype.kind == "M" and adds_up and _are_irregular(times):
            days = _midnights(_in_zone(times, zone))
            return replace(cls.of(days, codes, None), zone=zone, by_days=True)
        clock = cls._regular(times, codes, zone)
        if clock.kind not in ("moment", "business") or (step := clock.step) > DAY or DAY % step:
            return clock
        slots = _open_slots(_in_zone(times, zone), codes, DAY if clock.kind == "business" else step)
        if not slots or (clock.kind == "business" and len(slots) == 5):
            return clock
        return cls("open", 1, 0, zone, slots)

    @classmethod
    def _regular(cls, times: Array, codes: Array, zone: str | None) -> Self:
        """Find the usual spacing within series."""
        some = np.flatnonzero(codes <= codes[min(len(codes) - 1, 200_000)])[:2_000_000]
        some = some[np.lexsort((times[some], codes[some]))]
        same = np.diff(codes[some]) == 0

        def spacing(ticks: Array, default: int) -> int:
            gaps = np.diff(ticks)
            gaps, counts = np.unique(gaps[same & (gaps > 0)], return_counts=True)
            is_shortest = len(gaps) and counts[0] >= max(2, counts.max() / 4)
            if is_shortest and not (gaps % gaps[0]).any():
                return int(gaps[0])  # most times may have no row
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
            tallies = (np.unique(each, return_counts=True) for each in (since, until))
            offsets, counts = max(tallies, key=lambda tally: tally[1].max())
            offset = offsets[counts.argmax()]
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
        ticks = {"month": _MONTH, "business": 1.4 * DAY, "open": _WEEK / (len(self.slots) or 1)}
        return self.step * ticks.get(self.kind, 1)

    def ticks(self, times: Array) -> Array:
        """Return the tick of each time."""
        if self.kind == "number":
            return times
        times = _in_zone(times, self.zone) if self.is_local else times
        times = _midnights(times) if self.by_days else times
        if self.kind == "open":
            weeks, places, _ = self._nearest(times)
            return weeks * len(self.slots) + places
        if self.kind == "business":
            return np.busday_count(_EPOCH, times.astype("M8[D]"))
        return times.astype("M8[M]" if self.kind == "month" else times.dtype).view(np.int64)

    def is_open(self, times: Array) -> Array:
        """Tell which times are on the grid, and not on a day or at an hour that it leaves out."""
        if self.kind not in ("business", "open"):
            return np.ones(len(times), bool)
        local = _in_zone(times, self.zone)
        if self.kind == "business":
            return np.is_busday(local.astype("M8[D]"))
        return self._nearest(_midnights(local) if self.by_days else local)[2]

    def _nearest(self, local: Array) -> tuple[Array, Array, Array]:
        """Return each time's week, its open slot in that, and whether it is within the slot."""
        slots = np.array(self.slots)
        half = int(np.diff(slots, append=slots[0] + _WEEK).min()) // 2
        weeks, offsets = np.divmod(local.view(np.int64) - slots[0] + half, _WEEK)
        places: Array = np.asarray(np.searchsorted(slots - slots[0], offsets, "right") - 1)
        return weeks, places, offsets - (slots - slots[0])[places] < 2 * half

    def wall_times(self, ticks: Array) -> Array:
        """Return the time of each tick on the wall clock."""
        times = self.times(ticks)
        return times if self.is_local else _in_zone(times.ravel(), self.zone).reshape(times.shape)

    def times(self, ticks: Array) -> Array:
        """Return the time of each tick, on the wall clock if it `is_local`."""
        if self.kind == "month":
            first = (ticks + (self.offset < 0)).astype("M8[M]").astype("M8[us]")
            return np.minimum(
                first + np.timedelta64(self.offset, "us"),
                (ticks + 1).astype("M8[M]") - np.timedelta64(DAY - self.offset % DAY, "us"),
            )
        if self.kind == "open":
            weeks, places = np.divmod(ticks, len(self.slots))
            return (weeks * _WEEK + np.take(self.slots, places)).astype("M8[us]")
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
        if self.kind == "open":
            sizes = set(np.unique(np.array(self.slots) // DAY, return_counts=True)[1].tolist())
            return [each for each in (*sizes, len(self.slots))[-2 + (len(sizes) > 1) :] if each > 1]
        if self.kind in ("number", "business"):
            return [5] * (self.kind == "business")
        cycles = [each / self.length for each in (DAY, _WEEK, _YEAR)]
        return [
            round(each) for each in cycles if 1.5 < each < 400 and abs(each - round(each)) < 0.3
        ]

    @property
    def steps_a_week(self) -> int:
        """How many steps a week has, or 0 if that is no whole number above 1."""
        count = 0 if self.kind in ("number", "month") else _WEEK / self.length
        return round(count) if count > 1 and abs(count - round(count)) < 1e-6 else 0

    @property
    def steps_a_year(self) -> int:
        """How many steps lead to the same day of the week a year on, or 0 if unknown."""
        return 0 if self.kind == "number" else 52 * self.steps_a_week or round(_YEAR / self.length)

    def calendar(self, ticks: Array, span: float) -> Array:
        """Return waves of the day, week and year: those that `span` steps cover twice."""
        cycles = [c for c in (DAY, _WEEK, _YEAR) if 1.5 < c / self.length < span / 2]
        if self.kind == "number" or not cycles:
            return np.zeros((len(ticks), 0))
        moments = self.wall_times(ticks).astype(np.int64)
        angles = [2 * np.pi * k * (moments % c / c) for c in cycles for k in (1, 2, 3)]
        return np.column_stack([wave(each) for each in angles for wave in (np.sin, np.cos)])

    def describe(self) -> str:
        """Name the step."""
        if self.kind == "open":
            return f"the {len(self.slots):,} open times of a week"
        count = float(self.step)
        unit = {"business": "business day", "month": "month"}.get(self.kind)
        if self.kind == "moment":
            unit = next((name for name in _UNITS if self.step % _UNITS[name] == 0), "second")
            count /= _UNITS[unit]
        return f"{count:g} {unit}{'s' * (count != 1)}" if unit else f"{self.step:,}"


def _are_irregular(times: Array) -> bool:
    """Tell whether most times lie off the quarter hours, and at no usual distance either."""
    distinct = np.unique(times.view(np.int64)[:100_000])
    counts = np.unique(np.diff(distinct), return_counts=True)[1]
    is_off = distinct % (DAY // 96) > 0
    return bool(is_off.mean() > 0.5 and counts.max(initial=0) < len(distinct) / 4)


def _open_slots(local: Array, codes: Array, step: int) -> tuple[int, ...]:
    """Return the times of the week that have rows, if some others surely have next to none."""
    moments = local.view(np.int64)[:: 1 + len(local) // 2_000_000 | 1]
    phase = int(np.median(moments % step))
    counts = np.bincount((moments - phase + step // 2) % _WEEK // step, minlength=_WEEK // step)
    usual = np.median(counts[counts > 0])
    is_open = counts > _CLOSED * usual
    n_weeks = np.ptp(moments) / _WEEK + 1
    fill = min(1, usual / n_weeks / (codes.max() + 1))  # the less, the likelier an empty slot
    is_sure = n_weeks >= 3 and usual >= 3 and (fill > 0.7 or usual >= 20)
    if not is_sure or is_open.sum() < 2 or is_open.all():
        return ()
    return tuple((np.flatnonzero(is_open) * step + phase).tolist())


def _midnights(times: Array) -> Array:
    return times.astype("M8[D]").astype("M8[us]")


def _in_zone(times: Array, zone: str | None) -> Array:
    if zone is None:
        return times
    moments = pl.Series(times).dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return moments.dt.replace_time_zone(None).to_numpy()
