"""What every kind of column offers, and how numbers, booleans, dates and times become features."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import pairwise
from typing import Any, Self, TypeAlias

import numpy as np
import polars as pl

from elmwood._tabular.placeholders import find_codes, find_stray_days
from elmwood._utils.rows import refuse_rows
from elmwood._utils.types import Array

# A median that only fills missing values yet to come is taken from about this many rows.
_MEDIAN_ROWS = 50_000
_LARGEST = float(np.finfo(float).max)

# Each cycle's length in days, and the span of days that training must cover for it to be used.
CYCLES = {"year": (365.2425, 365.0), "week": (7.0, 14.0), "day": (1.0, 1.0)}


CALENDAR = ("month", "day_of_year", "day_of_month", "days_to_month_end", "weekday", "hour")


class Role(IntEnum):
    """What a feature of a detailed encoding is for."""

    NUMBER = 0  # any model
    LEVEL = 1  # a category's place, commonest first, which is no measure of distance
    CODE = 2  # distances only: it says again what a level or a part of the calendar says
    TIME = 3  # the feature before it, a date's day, but not clipped to those of training
    EXPOSURE = 4  # to which the prediction is proportional
    WORD = 5  # one of a text's words: its number, plus half of its weight


# Is told of a column, and of each of its cells that is no known category.
OnUnseen: TypeAlias = Callable[[Any, list[str]], object]


class Column(ABC):
    """A frozen rule, learnt from one column, that turns its typed values into features."""

    name: str
    grows = False  # whether it is a stream's, and goes on learning

    @abstractmethod
    def encode(self, values: pl.Series, on_unseen: OnUnseen) -> Array:
        """Return a line of features for each value."""

    @abstractmethod
    def features(self) -> list[str]:
        """Name the features."""

    @abstractmethod
    def describe(self) -> str:
        """Say in a line how the column is read."""

    def roles(self) -> list[Role]:
        return [Role.NUMBER] * len(self.features())


def missing_indicator(name: str, has_missing: bool) -> list[str]:
    """Return the name of the column's missing indicator, if it has one."""
    return [f"{name}_missing"] if has_missing else []


@dataclass(frozen=True)
class DroppedColumn(Column):
    """A column that gives no features, and need not be in later tables."""

    name: str
    reason: str

    def encode(self, values: pl.Series, on_unseen: OnUnseen) -> Array:
        return np.empty((len(values), 0))

    def features(self) -> list[str]:
        return []

    def describe(self) -> str:
        return f"dropped: {self.reason}"


@dataclass(frozen=True)
class NumberColumn(Column):
    """The number, or `fill` where it is missing; then a missing indicator if `has_missing`.

    Each of `codes`, such as -999, has an indicator, and the number is clipped to the `ends` of the
    others. So a code bends no scale, and nothing is lost if it was a true value.
    """

    name: str
    fill: float
    has_missing: bool
    codes: tuple[float, ...] = field(default=(), kw_only=True)
    ends: tuple[float, float] = field(default=(-_LARGEST, _LARGEST), kw_only=True)

    kinds = ("number", "boolean")  # of the columns that it can encode

    @classmethod
    def learn(cls, name: str, values: Array, has_missing: bool) -> Self:
        step = len(values) // _MEDIAN_ROWS | 1
        known = values[~np.isnan(values)] if has_missing else values[::step]
        ends = -_LARGEST, _LARGEST
        if codes := find_codes(known[:: len(known) // _MEDIAN_ROWS | 1]):
            known = known[~np.isin(known, codes)]
            least, most = float(known.min()), float(known.max())
            ends = least if codes[0] < least else ends[0], most if codes[-1] > most else ends[1]
            codes = tuple(code for code in codes if not least < code < most)  # as a sample may err
        # As np.median, which takes ten times as long on a short column, and may overflow.
        middle = [(len(known) - 1) // 2, len(known) // 2]
        low, high = map(float, np.partition(known, middle)[middle])
        return cls(name, low / 2 + high / 2, has_missing, codes=codes, ends=ends)

    @property
    def fences(self) -> list[tuple[int, float]]:
        """For each code, its side of the others and the number beyond which its indicator is 1."""
        low = [*(each for each in self.codes if each < self.ends[0]), self.ends[0]]
        high = [self.ends[1], *(each for each in self.codes if each > self.ends[1])]
        sides = (-1, low), (1, high)
        return [(side, a / 2 + b / 2) for side, points in sides for a, b in pairwise(points)]

    def encode(self, values: pl.Series, on_unseen: OnUnseen) -> Array:
        return self.of_numbers(values.to_numpy())

    def of_numbers(self, numbers: Array) -> Array:
        """Return the features of numbers, or of NaN."""
        missing = np.isnan(numbers)
        filled = np.where(missing, self.fill, numbers)
        beyond = [side * filled > side * fence for side, fence in self.fences]
        if self.codes:  # infinity stays, to be refused
            filled = np.where(np.isinf(filled), filled, filled.clip(*self.ends))
        marks = [missing] * self.has_missing + beyond
        return np.column_stack([filled, *marks]) if marks else filled[:, None]

    def features(self) -> list[str]:
        codes = [f"{self.name}{'<=' if c < self.fill else '>='}{c:.15g}" for c in self.codes]
        return [self.name, *missing_indicator(self.name, self.has_missing), *codes]

    def describe(self) -> str:
        text = "number"
        if self.codes:
            codes = ", ".join(f"{each:.15g}" for each in self.codes)
            text += f"; set aside as a code, far from the other values: {codes}"
        return text + f"; missing values take the median, {self.fill:g}" * self.has_missing


@dataclass(frozen=True)
class BooleanColumn(NumberColumn):
    """1 for true and 0 for false; otherwise as a number."""

    def describe(self) -> str:
        return "true or false" + "; missing values take the commoner value" * self.has_missing


@dataclass(frozen=True)
class ExposureColumn(Column):
    """A number that is never missing or negative."""

    name: str
    negligible: float = 0.0  # up to here, a training row counts as having none

    kinds = ("number", "boolean")

    @classmethod
    def learn(cls, name: str, values: Array) -> Self:
        if not len(positive := values[values > 0]):
            return cls(name)
        median, high = np.quantile(positive, [0.5, 0.95])
        codes = np.isin(positive, (999, 9999, 99_999, 999_999)) & (positive > 50 * high)
        if codes.any():
            raise ValueError(
                f"The exposure {name!r} holds {positive[codes][0]:g}, which looks like a code for "
                "a missing value. Correct those rows, or drop them."
            )
        # One claim in almost no time is a rate so high that every effect would pass for noise.
        return cls(name, 1e-4 * float(median))

    def encode(self, values: pl.Series, on_unseen: OnUnseen) -> Array:
        numbers = values.to_numpy()
        problem = f"The exposure {self.name!r} is missing or negative"
        refuse_rows(~(numbers >= 0), problem, "It must be zero or more.")
        return numbers[:, None]

    def features(self) -> list[str]:
        return [self.name]

    def roles(self) -> list[Role]:
        return [Role.EXPOSURE]

    def describe(self) -> str:
        return "the exposure, to which the prediction is proportional"


@dataclass(frozen=True)
class DateColumn(Column):
    """Days since 1970, a sine and cosine for each of `cycles`, `calendar`, any missing indicator.

    The days are clipped to `span`, those of training: a neuron is silent far from its rows, so
    a later date is better taken for the last one known. A time of day is the daily cycle alone.
    """

    name: str
    fill: float
    has_missing: bool
    span: tuple[float, float] | None  # None for a time of day
    cycles: tuple[str, ...]
    calendar: tuple[str, ...] = ()
    unclipped: bool = False  # whether the days follow again as they are, for a trend that goes on
    strays: tuple[float, ...] = ()  # whole days that count as missing, such as 1970-01-01

    @classmethod
    def learn(cls, name: str, days: Array, trend: bool, detailed: bool) -> Self:
        known = days[~np.isnan(days)]
        strays = find_stray_days(known) if trend else ()
        known = known[~np.isin(np.floor(known), strays)] if strays else known
        cycles = [cycle for cycle in CYCLES if _shows(cycle, known)] if trend else ["day"]
        has_missing = len(known) < len(days)
        span = (float(known.min()), float(known.max())) if trend else None
        calendar = _calendar_parts(cycles, known) if detailed else ()
        fill = float(np.median(known))
        return cls(
            name, fill, has_missing, span, tuple(cycles), calendar, detailed and trend, strays
        )

    @property
    def trend(self) -> bool:
        return self.span is not None

    @property
    def kinds(self) -> tuple[str]:
        return ("date" if self.trend else "time",)

    def encode(self, values: pl.Series, on_unseen: OnUnseen) -> Array:
        return self.of_days(days_of(values))

    def of_days(self, days: Array) -> Array:
        """Return the features of days since 1970, or of NaN."""
        missing = np.isnan(days)
        for stray in self.strays:
            missing |= np.floor(days) == stray
        days = np.where(missing, self.fill, days)
        parts = [days.clip(*self.span), *[days] * self.unclipped] if self.span else []
        for cycle in self.cycles:
            angle = 2 * np.pi * (days / CYCLES[cycle][0] % 1)
            parts += [np.where(missing, 0, wave(angle)) for wave in (np.sin, np.cos)]
        if self.calendar:
            calendar = _calendar(days)
            parts += [calendar[name] for name in self.calendar]
        return np.column_stack([*parts, missing] if self.has_missing else parts)

    def features(self) -> list[str]:
        waves = [f"{self.name}_{cycle}_{wave}" for cycle in self.cycles for wave in ("sin", "cos")]
        parts = waves + [f"{self.name}_{part}" for part in self.calendar]
        days = [self.name] * self.trend + [f"{self.name}_unheld"] * self.unclipped
        return days + parts + missing_indicator(self.name, self.has_missing)

    def roles(self) -> list[Role]:
        waves = [Role.CODE if self.calendar else Role.NUMBER] * 2 * len(self.cycles)
        first = [Role.NUMBER] * self.trend + [Role.TIME] * self.unclipped + waves
        return first + super().roles()[len(first) :]

    def describe(self) -> str:
        if not self.trend:
            return "time of day"
        text = "date" + f", with its place in the {', '.join(self.cycles)}" * bool(self.cycles)
        strays = ", ".join(str(np.datetime64(int(day), "D")) for day in self.strays)
        return text + f"; set aside as missing, far from the other dates: {strays}" * bool(strays)


def days_of(values: pl.Series) -> Array:
    """Return dates as days since 1970, and times as fractions of a day."""
    per_day = 86_400e9 if values.dtype == pl.Time else 86_400e6
    return values.to_physical().cast(pl.Float64).to_numpy() / per_day


def _shows(cycle: str, days: Array) -> bool:
    """Tell whether the dates cover a cycle and fall at different points of it."""
    length, span = CYCLES[cycle]
    if np.ptp(days) < span:
        return False
    if cycle == "day":
        return bool(np.ptp(days % 1) > 1e-6)
    # Monthly or yearly dates wander through the shorter cycles without meaning anything by it.
    steps = np.diff(np.unique(days))
    return bool(steps.min() < 0.95 * length)


def _calendar_parts(cycles: list[str], days: Array) -> tuple[str, ...]:
    """Return the parts of the calendar that the dates cover more than once."""
    monthly = "week" in cycles and np.ptp(days) >= 59
    shown = ["year" in cycles] * 2 + [monthly] * 2 + ["week" in cycles, "day" in cycles]
    return tuple(part for part, wanted in zip(CALENDAR, shown, strict=True) if wanted)


def _calendar(days: Array) -> dict[str, Array]:
    """Return each part of the calendar, counted from 0. Weeks start on Monday."""
    whole = np.floor(days + 1e-9)  # less than a millisecond, for rounding
    day = whole.astype("M8[D]")
    month = day.astype("M8[M]")
    parts = (
        month.astype(int) % 12,
        day - day.astype("M8[Y]"),
        day - month,
        (month + np.timedelta64(1, "M")) - day - np.timedelta64(1, "D"),
        (whole + 3) % 7,
        (24 * (days - whole)).round(6),
    )
    return {name: part.astype(float) for name, part in zip(CALENDAR, parts, strict=True)}
