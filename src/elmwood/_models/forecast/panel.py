"""Series on their regular grids, one after another in one array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from elmwood._models.forecast.clock import Clock
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_MOST_SLOTS = 8  # for each row given; more means that the times are not regular


@dataclass(frozen=True, eq=False)
class LongRows:
    """Rows in any order: each one's series, tick, value or NaN, and known features."""

    names: Sequence[Any]  # of the series; None names the only one
    codes: Array
    ticks: Array
    values: Array
    known: Array

    def take(self, rows: Array) -> "LongRows":
        """Return these rows, and only the series that they give a value."""
        used = np.bincount(self.codes[rows], ~np.isnan(self.values[rows]), len(self.names)) > 0
        rows = rows & used[self.codes]
        names = [self.names[k] for k in np.flatnonzero(used).tolist()]
        parts = (self.ticks[rows], self.values[rows], self.known[rows])
        return LongRows(names, (used.cumsum() - 1)[self.codes[rows]], *parts)


@dataclass(frozen=True, eq=False)
class Panel:
    """Series k has its values from ``starts[k]`` up to ``ends[k]``, then slots for a forecast."""

    names: Sequence[Any]
    starts: Array
    ends: Array
    last: Array  # the tick of each one's last value
    values: Array  # NaN where there is none
    known: Array

    @classmethod
    def of(cls, rows: LongRows, clock: Clock, horizon: int, notes: list[str]) -> Self:
        """Put each row in the nearest slot, and average those that share one."""
        count, given, names = len(rows.names), ~np.isnan(rows.values), rows.names
        sizes = np.bincount(rows.codes, given, count)
        if not sizes.all():
            raise ValueError(f"{called(names[int(sizes.argmin())])} has no values.")
        first, last = np.full((2, count), np.iinfo(np.int64).max) * [[1], [-1]]
        np.minimum.at(first, rows.codes[given], rows.ticks[given])
        np.maximum.at(last, rows.codes[given], rows.ticks[given])
        lengths = np.rint((last - first) / clock.step).astype(np.int64) + 1
        places = (rows.ticks - last[rows.codes]) / clock.step
        strays = np.bincount(rows.codes, abs(places - np.rint(places)) > 0.3, count)
        if (irregular := (lengths > _MOST_SLOTS * sizes + 100) | (strays > 0.2 * sizes)).any():
            k = irregular.argmax()
            raise ValueError(
                f"{called(names[k])} is not regular: its {sizes[k]:,.0f} values run from "
                f"{' to '.join(map(spelled, clock.times(np.array([first[k], last[k]]))))}, and the "
                f"usual step is {clock.describe()}. Correct stray times, or resample it first."
            )
        starts = np.append(0, np.cumsum(lengths + horizon))
        size, ends = int(starts[-1]), starts[:-1] + lengths
        require_memory(size * (40.0 + 16 * rows.known.shape[1]), f"{size:,} values", "Use fewer.")
        slots = np.rint(places, out=places).astype(np.int64)
        del places
        inside = (slots > -lengths[rows.codes]) & (slots <= horizon)
        slots += (ends - 1)[rows.codes]
        counts = np.bincount(slots[given], minlength=size)
        values: Array = np.bincount(slots[given], rows.values[given], size)
        values /= np.where(counts, counts, np.nan)
        known = np.full((size, rows.known.shape[1]), np.nan)
        if known.size:
            known[slots[inside]] = rows.known[inside]
        repeats = np.add.reduceat(counts > 1, starts[:-1], dtype=int)
        absent = np.add.reduceat(counts == 0, starts[:-1], dtype=int) - horizon
        if (mixed := (repeats > lengths / 2) & (lengths > 3)).any():
            raise ValueError(
                f"{called(names[mixed.argmax()])} has several values at most of its times. "
                "Name the column that tells the series apart, or add the values up first."
            )
        notes += _note(repeats, names, "Values that share a time were averaged, at")
        notes += _note(absent, names, "Missing values were filled from earlier ones, at")
        if not known.size:  # with known columns, such rows are how their future is given
            later = np.bincount(rows.codes, ~given & (slots >= ends[rows.codes]), count).astype(int)
            notes += _note(
                later, names, "The forecast follows the last value, and so covers empty rows at"
            )
        return cls(names, starts[:-1], ends, last, values, known)

    @property
    def lengths(self) -> Array:
        return self.ends - self.starts

    @cached_property
    def idle(self) -> Array:
        """How many values each series has before its first change; all, if it has none."""
        runs = []
        for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True):
            changed = abs(self.values[start:end] - self.values[start]) > 0  # not where missing
            runs.append(changed.argmax() or end - start)
        return np.array(runs)

    def ticks(self, series: Array, slots: Array, step: int) -> Array:
        """Return the ticks of some slots of these series."""
        return self.last[series] + (slots - self.ends[series] + 1) * step

    def filled(self, season: int) -> Array:
        """Return the values with missing ones filled from the past, as a season before moved."""
        missing = np.flatnonzero(np.isnan(self.values))
        series = np.searchsorted(self.starts, missing, "right") - 1
        if not (inside := missing < self.ends[series]).any():
            return self.values
        values = self.values.copy()
        for k, start in zip(
            missing[inside].tolist(), self.starts[series[inside]].tolist(), strict=True
        ):
            values[k] = before = values[k - 1]
            if season > 1 and k - season > start:
                moved = before + (then := values[k - season]) - values[k - season - 1]
                values[k] = max(moved, 0) if min(before, then) >= 0 else moved
        return values

    def latest(self, count: int, horizon: int) -> "Panel":
        """Return the last values of each series."""
        if self.lengths.max() <= count:
            return self
        given = np.flatnonzero(~np.isnan(self.values))
        begins = np.maximum(self.ends - count, self.starts)
        begins = given[np.searchsorted(given, begins, "right") - 1]
        kept = np.concatenate(list(map(np.arange, begins, self.ends + horizon)))
        ends = np.cumsum(self.ends - begins + horizon) - horizon
        starts = ends - (self.ends - begins)
        return replace(
            self, starts=starts, ends=ends, values=self.values[kept], known=self.known[kept]
        )

    def followed_by(self, new: LongRows, step: int) -> LongRows:
        """Return these series' rows and some new ones, which replace any at the same times."""
        places = {name: k for k, name in enumerate(dict.fromkeys([*self.names, *new.names]))}
        codes = np.array([places[name] for name in new.names], int)[new.codes]
        slots = np.arange(len(self.values))
        series = np.searchsorted(self.starts, slots, "right") - 1
        own, old = np.flatnonzero(codes < len(self.names)), self.values.copy()
        steps = np.rint((new.ticks[own] - self.last[codes[own]]) / step).astype(int)
        at = self.ends[codes[own]] - 1 + steps
        hit = (series[at.clip(0, len(slots) - 1)] == codes[own]) & (at >= 0) & (at < len(slots))
        old[at[hit & ~np.isnan(new.values[own])]] = np.nan
        parts = (
            (series, codes),
            (self.ticks(series, slots, step), new.ticks),
            (old, new.values),
            (self.known, new.known),
        )
        rows = LongRows(list(places), *map(np.concatenate, parts))
        held = np.append(slots < self.ends[series], codes >= 0)  # known columns go on past the end
        return rows if self.known.size else rows.take(held)


def called(name: Any) -> str:
    """Name a series at the start of a sentence."""
    return "The series" if name is None else f"Series {name!r}"


def spelled(time: Any) -> str:
    """Write a time briefly."""
    return str(time).removesuffix(".000000").removesuffix("T00:00:00").replace("T", " ")


def _note(counts: Array, names: Sequence[Any], text: str) -> list[str]:
    if not (total := counts.sum()):
        return []
    worst = names[int(counts.argmax())]
    where = "" if worst is None else f" in {np.count_nonzero(counts):,} series, most in {worst!r}"
    return [f"{text} {total:,} {'time' if total == 1 else 'times'}{where}."]
