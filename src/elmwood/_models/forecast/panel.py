"""Series on their regular grids, one after another in one array."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from elmwood._models.forecast.clock import Clock
from elmwood._models.forecast.gaps import Gaps
from elmwood._models.forecast.rows import LongRows, called, spelled
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_SPARSEST = 10_000  # more slots, where most may be zeros
_MOST_SLOTS = 8  # for each row given; more means that the times are not regular
_MOST_CORRECTED = 0.25  # of the totals that come again, if all their rows have been sent


@dataclass(frozen=True, eq=False)
class Panel:
    """Series k has its values from ``starts[k]`` up to ``ends[k]``, then slots for a forecast."""

    names: Sequence[Any]
    starts: Array
    ends: Array
    last: Array  # the tick of each one's last value
    values: Array  # NaN where there is none
    known: Array
    static: Array | None = None  # each series' features

    @classmethod
    def of(cls, rows: LongRows, clock: Clock, gaps: Gaps, horizon: int, notes: list[str]) -> Self:
        """Put each row in the nearest slot."""
        count, given, names = len(rows.names), ~np.isnan(rows.values), rows.names
        sizes = np.bincount(rows.codes, given, count)
        if not sizes.all():
            raise ValueError(f"{called(names[int(sizes.argmin())])} has no values.")
        first, last = np.full((2, count), np.iinfo(np.int64).max) * [[1], [-1]]
        np.minimum.at(first, rows.codes[given], rows.ticks[given])
        np.maximum.at(last, rows.codes[given], rows.ticks[given])
        if gaps.absent == "zero":  # a series with no later rows has sold nothing since
            last += (last.max() - last) // clock.step * clock.step
        lengths = np.rint((last - first) / clock.step).astype(np.int64) + 1
        places = (rows.ticks - last[rows.codes]) / clock.step
        strays = np.bincount(rows.codes, abs(places - np.rint(places)) > 0.3, count)
        most = _MOST_SLOTS * sizes + 100 + _SPARSEST * (gaps.absent == "zero")
        if (irregular := (lengths > most) | (strays > 0.2 * sizes)).any():
            k = irregular.argmax()
            raise ValueError(
                f"{called(names[k])} is not regular: its {sizes[k]:,.0f} values run from "
                f"{' to '.join(map(spelled, clock.times(np.array([first[k], last[k]]))))}, and the "
                f"usual step is {clock.describe()}. Correct stray times, or resample it first. "
                'For order lines, use repeats="sum" and absent="zero".'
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
        values /= np.where(counts, counts if gaps.repeats == "mean" else 1, np.nan)
        has_no_row = np.bincount(slots[inside], minlength=size) == 0
        has_no_row[(ends[:, None] + np.arange(horizon)).ravel()] = False
        if gaps.absent == "fill":
            has_no_row &= _always_absent(has_no_row, starts, clock.steps_a_week)
        values[has_no_row] = 0
        if n_returns := gaps.without_returns(values):
            notes.append(f"Returns made {n_returns:,} of the totals negative. They count as zero.")
        known = np.full((size, rows.known.shape[1]), np.nan)
        if known.size:
            known[slots[inside]] = rows.known[inside]
        repeats = np.add.reduceat(counts > 1, starts[:-1], dtype=int)
        absent = np.add.reduceat(np.isnan(values), starts[:-1], dtype=int) - horizon
        merged = "averaged" if gaps.repeats == "mean" else "added up"
        notes += _note(repeats, names, f"Values that share a time were {merged}, at")
        zeros = np.add.reduceat(has_no_row, starts[:-1], dtype=int)
        notes += _note(zeros, names, "Times with no row were taken for zero, at")
        if rows.n_closed:
            where = "at times of the week that seldom have any"
            notes.append(f"{rows.n_closed:,} values lie {where}, and were left out.")
        notes += _note(absent, names, "Missing values were filled from earlier ones, at")
        if not known.size:  # with known columns, such rows are how their future is given
            later = np.bincount(rows.codes, ~given & (slots >= ends[rows.codes]), count).astype(int)
            notes += _note(
                later, names, "The forecast follows the last value, and so covers empty rows at"
            )
        static = rows.static if rows.static.size else None
        return cls(names, starts[:-1], ends, last, values, known, static)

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

    def series_of_slots(self) -> Array:
        """Return the series that each slot belongs to."""
        return np.repeat(np.arange(len(self.names)), np.diff(self.starts, append=len(self.values)))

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
        starts = self.starts[series[inside]]
        for k, start in zip(missing[inside].tolist(), starts.tolist(), strict=True):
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

    def followed_by(self, new: LongRows, clock: Clock, gaps: Gaps) -> LongRows:
        """Return these series' rows and some new ones, which replace any at the same times."""
        step = clock.step
        places = {name: k for k, name in enumerate(dict.fromkeys([*self.names, *new.names]))}
        new_places = np.array([places[name] for name in new.names], int)
        codes = new_places[new.codes]
        slots, series = np.arange(len(self.values)), self.series_of_slots()
        own, old = np.flatnonzero(codes < len(self.names)), self.values.copy()
        steps = np.rint((new.ticks[own] - self.last[codes[own]]) / step).astype(int)
        at = self.ends[codes[own]] - 1 + steps
        hit = (series[at.clip(0, len(slots) - 1)] == codes[own]) & (at >= 0) & (at < len(slots))
        hit &= ~np.isnan(new.values[own])
        if gaps.repeats == "sum":
            self._require_resent(at[hit], new.values[own[hit]], clock)
        old[at[hit]] = np.nan
        parts = (
            (series, codes),
            (self.ticks(series, slots, step), new.ticks),
            (old, new.values),
            (self.known, new.known),
        )
        static = np.full((len(places), new.static.shape[1]), np.nan)
        if self.static is not None:
            static[: len(self.names)] = self.static
        is_given = ~np.isnan(new.static).any(axis=1)
        static[new_places[is_given]] = new.static[is_given]
        codes, ticks, values, known = map(np.concatenate, parts)
        rows = LongRows(list(places), codes, ticks, values, known, static, new.n_closed)
        # Known columns go on past the end.
        held = (slots < self.ends[series]) | ~np.isnan(self.known).all(axis=1)
        held = np.append(held, np.ones(len(new.codes), bool))
        return rows.where(held) if self.known.size else rows.take(held)

    def _require_resent(self, slots: Array, values: Array, clock: Clock) -> None:
        """Refuse to replace totals by what may be late rows, which should add to them."""
        slots, places = np.unique(slots, return_inverse=True)
        old, new = self.values[slots], np.bincount(places, values, len(slots))
        differs = (is_known := abs(old) > 0) & ~np.isclose(old, new)
        if differs.sum() > _MOST_CORRECTED * is_known.sum():
            k = differs.argmax()
            series = self.series_of_slots()[slots[[k]]]
            time = spelled(clock.times(self.ticks(series, slots[[k]], clock.step))[0])
            raise ValueError(
                f"{called(self.names[series[0]])} already has a total of {old[k]:g} at {time}, and "
                f"the new rows give {new[k]:g}, which could add to it or replace it. To correct "
                "totals, send all their rows again, with those of several earlier times."
            )


def _always_absent(has_no_row: Array, starts: Array, week: int) -> Array | bool:
    """Mark the times of the week at which one series is closed, though others are open."""
    if not (week and has_no_row.any()):
        return False
    series = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    phases = series * week + np.arange(len(series)) % week
    absent, every = np.bincount(phases, has_no_row), np.bincount(phases)
    return ((absent >= 4) & (absent >= 0.85 * every - 1))[phases]


def _note(counts: Array, names: Sequence[Any], text: str) -> list[str]:
    if not (total := counts.sum()):
        return []
    worst = names[int(counts.argmax())]
    where = "" if worst is None else f" in {np.count_nonzero(counts):,} series, most in {worst!r}"
    return [f"{text} {total:,} {'time' if total == 1 else 'times'}{where}."]
