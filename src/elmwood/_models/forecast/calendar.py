"""The effects of particular days: public holidays, and days of the year and of the month.

They are divided out before any member sees a series, and put back into its forecast. So every
member places Christmas, whatever it was weighted on.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

import numpy as np
from scipy.ndimage import median_filter

from elmwood._models.forecast.clock import DAY, Clock
from elmwood._models.forecast.panel import Panel
from elmwood._utils.types import Array

_AROUND = (0, -1, 1, -2, 2)  # days from a holiday that may have an effect of their own
_WEEKS = 11  # of the same weekday, whose median is what a day would otherwise have had
_LEAST_FACTOR, _MOST_CELLS = 0.01, 20_000_000


@lru_cache(64)
def holidays_in(country: str, first: int, last: int) -> dict[int, str]:
    """Return the name of each public holiday of some years, by its day since 1970."""
    import holidays  # slow to import

    code, _, region = country.upper().partition("-")
    try:
        known = holidays.country_holidays(
            code, region or None, range(first, last + 1), language="en_US"
        )
    except NotImplementedError:
        raise ValueError(
            'holidays must be the code of a country, such as "US", or of a region, such as '
            f'"DE-BY"; got {country!r}.'
        ) from None
    return {int(np.datetime64(day).astype(int)): name for day, name in known.items()}


def holidays_around(country: str, days: Array) -> dict[int, str]:
    """Return the holidays of the years of these days, and of those next to them."""
    years = np.array([days.min(), days.max()], "M8[D]").astype("M8[Y]").astype(int) + 1970
    return holidays_in(country, int(years[0]) - 1, int(years[1]) + 1)


def _events(days: Array, country: str | None) -> Iterator[tuple[int, Array]]:
    """Yield each kind's name for every day, or "", with the fewest days that it is learnt from."""
    named = holidays_around(country, days) if country else {}
    for shift in _AROUND if named else ():
        names = [
            f"{named[d - shift]} {shift:+}" if d - shift in named else "" for d in days.tolist()
        ]
        yield 1 + bool(shift), np.array(names)
    months = (dates := days.astype("M8[D]")).astype("M8[M]")
    ends = months + np.timedelta64(1, "M")
    since, until = (dates - months).astype(int) + 1, (ends - dates).astype(int)
    yield 4, np.char.add("day ", np.where(until <= 2, -until, since).astype(str))
    yield 2, np.char.add("date ", (100 * (months.astype(int) % 12 + 1) + since).astype(str))


@dataclass(frozen=True, eq=False)
class CalendarEffects:
    """A day's factor is the product of 1 + its events' effects. A loading scales its excess."""

    country: str | None
    events: tuple[str, ...]
    effects: Array
    names: tuple[Any, ...]  # of the series that have a loading other than 1
    loadings: Array

    @classmethod
    def learn(cls, panel: Panel, clock: Clock, country: str | None) -> Self | None:
        """Keep the events that stand out in every year. They suit amounts, by the day or less."""
        if clock.kind in ("number", "month") or clock.length >= 7 * DAY:
            return None
        if np.nanmin(panel.values) < 0:
            return None
        days, table = _by_day(panel, clock)
        if len(days) < 7 * _WEEKS:
            return None
        index = _mean(table, axis=0)
        usual = _usual(index)
        with np.errstate(all="ignore"):
            ratios = np.where(usual > 0, index / usual, np.nan)
        noise, found = 1.48 * np.nanmedian(abs(np.append(ratios, 1) - 1)) + 1e-3, dict[str, float]()
        for fewest, names in _events(days, country):
            levels, codes = np.unique(names, return_inverse=True)
            effects = _significant_effects(ratios - 1, codes, noise, fewest) * (levels != "")
            kept = effects != 0
            found.update(zip(levels[kept].tolist(), effects[kept].tolist(), strict=True))
            ratios /= np.maximum(1 + effects[codes], _LEAST_FACTOR)
            ratios[effects[codes] < -0.8] = np.nan
        if not found:
            return None
        pooled = cls(country, tuple(found), np.array(list(found.values())), (), np.zeros(0))
        if len(table) == 1:
            return pooled
        loadings = _loadings(table, pooled._of_days(days) - 1)
        return cls(country, pooled.events, pooled.effects, tuple(panel.names), loadings)

    def factors(self, panel: Panel, clock: Clock) -> Array:
        """Return the factor of each of a panel's slots."""
        series, days = _days_of(panel, clock)
        distinct, places = np.unique(days, return_inverse=True)
        known = dict(zip(self.names, self.loadings.tolist(), strict=True))
        loadings = np.array([known.get(name, 1.0) for name in panel.names])
        excess = self._of_days(distinct)[places] - 1
        return np.maximum(1 + loadings[series] * excess, _LEAST_FACTOR)

    def _of_days(self, days: Array) -> Array:
        known = dict(zip(self.events, self.effects.tolist(), strict=True))
        factors = np.ones(len(days))
        for _, names in _events(days, self.country):
            factors *= 1 + np.array([known.get(name, 0.0) for name in names.tolist()])
        return factors


def _days_of(panel: Panel, clock: Clock) -> tuple[Array, Array]:
    """Return each slot's series and day."""
    series = panel.series_of_slots()
    ticks = panel.ticks(series, np.arange(len(series)), clock.step)
    return series, clock.wall_times(ticks).astype("M8[D]").astype(np.int64)


def _by_day(panel: Panel, clock: Clock) -> tuple[Array, Array]:
    """Return the latest days, and each series' mean on each over its own mean, or NaN."""
    series, days = _days_of(panel, clock)
    first = max(days.min(), days.max() - _MOST_CELLS // len(panel.names))
    used = ~np.isnan(panel.values) & (days >= first)
    shape = len(panel.names), int(days.max() - first + 1)
    cells = np.ravel_multi_index((series[used], days[used] - first), shape)
    sums, counts = (np.bincount(cells, w, shape[0] * shape[1]) for w in (panel.values[used], None))
    with np.errstate(all="ignore"):
        table = (sums / counts).reshape(shape)
        return first + np.arange(shape[1]), table / _mean(table, axis=1)[:, None]


def _mean(table: Array, axis: int) -> Array:
    with np.errstate(all="ignore"):
        return np.nansum(table, axis) / (~np.isnan(table)).sum(axis)


def _usual(index: Array) -> Array:
    usual = np.full(len(index), np.nan)
    for weekday in range(7):
        days = weekday + 7 * np.flatnonzero(~np.isnan(index[weekday::7]))
        usual[days] = median_filter(index[days], _WEEKS, mode="reflect") if len(days) else ()
    return usual


def _significant_effects(excess: Array, codes: Array, noise: float, fewest: int) -> Array:
    """Return each level's mean, shrunk to nothing unless chance could hardly have given it."""
    known = ~np.isnan(excess)
    counts, sums, squares = (np.bincount(codes, np.where(known, excess**k, 0)) for k in range(3))
    means = sums / np.maximum(counts, 1)
    own = np.maximum(squares - sums * means, 0) / np.maximum(counts - 1, 1)
    # One odd day gives a mean that equals its standard error. The noise grows with the level.
    variances = np.maximum(own, (noise * np.maximum(1, 1 + means / 2)) ** 2) / np.maximum(counts, 1)
    chance = (4 + 2 * np.log(len(counts))) * variances / (np.square(means) + 1e-300)
    return means * (1 - np.square(chance.clip(max=1))) * (counts >= fewest)


def _loadings(table: Array, effects: Array) -> Array:
    """Regress each series' departures from its usual level on the effects. The prior is 1 ± 1/2."""
    plain, around = np.where(effects == 0, table, np.nan), 7 * np.arange(-4, 5)
    events = np.flatnonzero(effects)
    nearby = (events[:, None] + around).clip(0, table.shape[1] - 1)
    usual = np.column_stack([_mean(plain[:, days], axis=1) for days in nearby])
    expected = usual * effects[events]
    excess = table[:, events] - usual
    expected = np.where(np.isnan(excess), 0, expected)
    noise = np.nan_to_num(_mean(np.square(plain[:, 7:] - plain[:, :-7]), axis=1), nan=1) / 2 + 1e-9
    products, squares = np.nansum(expected * excess, axis=1), np.square(expected).sum(axis=1)
    return ((products + 4 * noise) / (squares + 4 * noise)).clip(-3, 5)
