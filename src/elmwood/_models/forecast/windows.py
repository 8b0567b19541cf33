"""Windows of a series' past, the forms in which they are scaled, and the naive forecasts."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd

import numpy as np

from elmwood._models.forecast.clock import Clock
from elmwood._models.forecast.history import History
from elmwood._models.forecast.local import local_forecasts
from elmwood._models.forecast.panel import Panel
from elmwood._utils.types import Array

FORMS = ("window", "differences", "series")
NAIVE = ("last", "season", "long_season", "drift")
LOCAL = ("level", "theta", "damped")
_LONG_SAMPLES = 200  # of the past, for its long-run level and spread
_SHUT_WEEKS = 4
_LIMIT = 12.0  # on a scaled value


@dataclass(frozen=True, eq=False)
class WindowPlan:
    """What a window holds."""

    horizon: int
    lags: int
    seasons: tuple[int, ...]
    span: int  # of the longest training series, which says what the calendar can teach
    known_scale: Array  # the means and the deviations of the known features
    # Earlier files have these defaults.
    members: tuple[str, ...] | None = None  # of the blend: forms, "by_step", `NAIVE` and `LOCAL`
    spike: float = 0.0  # as `History` takes it
    country: str | None = None  # whose holidays count
    cycle: int = 0  # the steps in a year, or in a long season
    least_level: float = 0.0  # if it is not 0, the values are sales whose means are wanted
    known_positive: tuple[bool, ...] = ()
    counts_own: bool = False  # whether `difficulty` leaves out a short series' repeated start

    @property
    def for_means(self) -> bool:
        return self.least_level > 0

    @property
    def n_recent(self) -> int:
        """How many values the local members see."""
        return max(min(96, self.span), min(6 * self.seasons[0], 320), 2 * self.seasons[0] + 1)

    @property
    def stride(self) -> int:
        return next(k for k in (7, 11, 13, 17, 19, 23) if gcd(k, self.seasons[-1]) == 1)

    @property
    def memory(self) -> int:
        """How far back a window looks."""
        return max(self.width, self.stride * _LONG_SAMPLES, self.cycle + self.seasons[0])

    @property
    def width(self) -> int:
        return max(self.lags, 2 * self.seasons[0], self.seasons[-1], 24)


@dataclass(frozen=True, eq=False)
class Scaled:
    """Inputs for a layer, and how its outputs stand to the values: ``centre + unit * output``."""

    inputs: Array
    centre: Array
    unit: Array
    logged: Array  # for each window, whether that gives logarithms

    def targets(self, future: Array) -> Array:
        """Return the outputs that would give these values."""
        future = np.where(self.logged, np.log(np.maximum(future, 1e-300)), future)
        return ((future - self.centre) / self.unit).clip(-_LIMIT, _LIMIT)

    def values(self, outputs: Array) -> Array:
        """Return the values that these outputs give."""
        values = self.centre + self.unit * outputs.clip(-_LIMIT, _LIMIT)
        return np.where(self.logged, np.exp(np.minimum(values, 350)), values)


@dataclass(frozen=True, eq=False)
class Windows:
    """Forecast origins: each is a series, and the slot of the first value to forecast."""

    design: WindowPlan
    clock: Clock
    history: History
    series: Array
    origins: Array

    @property
    def panel(self) -> Panel:
        return self.history.panel

    @property
    def filled(self) -> Array:
        return self.history.filled

    def __len__(self) -> int:
        return len(self.origins)

    def at(self, series: Array, origins: Array) -> "Windows":
        """Return other origins in the same panel."""
        return Windows(self.design, self.clock, self.history, series, origins)

    def __getitem__(self, rows: Array | slice) -> "Windows":
        return self.at(self.series[rows], self.origins[rows])

    @property
    def lengths(self) -> Array:
        """How many values come before each origin."""
        return self.origins - self.panel.starts[self.series]

    @property
    def ahead(self) -> Array:
        """The slots to forecast."""
        return self.origins[:, None] + np.arange(self.design.horizon)

    @property
    def truth(self) -> Array:
        """The values in those slots, or NaN."""
        return self.panel.values[self.ahead]

    def observed(self) -> "Windows":
        """Return those whose first step has a value."""
        return self[~np.isnan(self.panel.values[self.origins])]

    @cached_property
    def past(self) -> Array:
        """The latest values. A series that is too short repeats its first season."""
        season, lengths = self.design.seasons[0], self.lengths[:, None]
        places = lengths + np.arange(-self.design.width, 0)
        if lengths.min() < self.design.width:
            places = np.where(places < 0, places % season * (lengths >= season), places)
        return self.filled[self.origins[:, None] - lengths + places]

    @cached_property
    def recent(self) -> Array:
        """A longer past, with NaN before a series starts."""
        back = np.arange(-self.design.n_recent, 0)
        values = self.filled[np.maximum(self.origins[:, None] + back, 0)]
        return np.where(-back <= self.lengths[:, None], values, np.nan)

    @cached_property
    def local(self) -> dict[str, Array]:
        """The forecasts of the `LOCAL` members."""
        return local_forecasts(self.recent, self.design.seasons[0], self.design.horizon)

    @cached_property
    def long_run(self) -> tuple[Array, Array, Array]:
        """The mean, the deviation and the least value of a sample of a longer past."""
        counts, lengths = np.arange(_LONG_SAMPLES), self.lengths[:, None]
        back = self.design.stride * counts
        back = np.where(lengths > back[-1], back, counts * lengths // _LONG_SAMPLES)
        sample = self.filled[self.origins[:, None] - 1 - back]
        mean, least = sample.mean(axis=1), np.minimum(sample.min(axis=1), self.past.min(axis=1))
        deviation = sample.std(axis=1) + 1e-9 * abs(mean) + 1e-150
        return mean[:, None], deviation[:, None], least[:, None]

    @cached_property
    def difficulty(self) -> Array:
        """The recent size of a naive forecast's errors, by which unlike series are compared."""
        season = self.design.seasons[0]
        changes = abs(self.past[:, season:] - self.past[:, :-season]).mean(axis=1, keepdims=True)
        if self.design.counts_own:
            count = self.design.width - season
            changes *= count / np.clip(self.lengths - season, 1, count)[:, None]
        return changes + 0.003 * self.long_run[1]

    def floored(self, forecasts: Array) -> Array:
        """Keep the forecasts of a series that has not been negative from being so."""
        return np.maximum(forecasts, np.where(self.long_run[2] >= 0, 0, -np.inf))

    def finished(self, forecasts: Array) -> Array:
        """Put the calendar's effects back. A time of the week that has been shut stays so."""
        if (factors := self.history.factors) is not None:
            forecasts = forecasts * factors[self.ahead]
        week = self.clock.steps_a_week
        if self.design.members and week and (self.past == 0).any():
            back = self.origins[:, None] - 1 - np.arange(_SHUT_WEEKS * week)[::-1]
            is_zero = (self.filled[back.clip(0)] == 0).reshape(len(self), _SHUT_WEEKS, week)
            is_shut = is_zero.all(axis=1) & (self.lengths >= _SHUT_WEEKS * week)[:, None]
            other_zeros = (is_zero & ~is_shut[:, None]).sum(axis=(1, 2))
            by_chance = other_zeros > _SHUT_WEEKS * (~is_shut).sum(axis=1) / 10 - 0.1
            is_shut &= ~by_chance[:, None]
            forecasts = np.where(is_shut[:, np.arange(self.design.horizon) % week], 0, forecasts)
        return self.floored(forecasts)

    def naive(self) -> dict[str, Array]:
        """Return the last value, the last season, the last long season, and that season's drift."""
        past, (season, longer) = self.past, (self.design.seasons[0], self.design.seasons[-1])
        reach = np.maximum(np.minimum(self.lengths, past.shape[1]) - season, 0) // season * season
        earlier = np.take_along_axis(past, np.arange(-season, 0) - reach[:, None], axis=1)
        rise = (past[:, -season:] - earlier).mean(axis=1) * season / np.maximum(reach, 1)
        turns = 1 + np.arange(self.design.horizon) // season
        repeats = [self._repeated(past, each) for each in (1, season, longer)]
        return dict(zip(NAIVE, [*repeats, repeats[1] + rise[:, None] * turns], strict=True))

    def scaled(self, form: str) -> Scaled:
        """Return the windows by their own level and spread, as changes, or by the long run's."""
        past, (mean, deviation, lowest), season = self.past, self.long_run, self.design.seasons[0]
        lags, extras = slice(-self.design.lags, None), [self._context]
        logged = (lowest > 0.02 * abs(mean)) & (form != "series")
        if form == "series":
            inputs, centre, unit = past[:, lags] - mean, mean, deviation
        else:
            level = past[:, -season:].mean(axis=1, keepdims=True)
            extras.append(((level - mean) / deviation).clip(-4, 4))
            least = deviation / np.where(logged, np.maximum(abs(mean), deviation), 1)
            past = np.where(logged, np.log(np.maximum(past, 1e-300)), past)
        if form == "window":
            centre = past[:, -max(season, self.design.lags // 8, 1) :].mean(axis=1, keepdims=True)
            inputs, unit = past[:, lags] - centre, past.std(axis=1, keepdims=True) + 0.02 * least
        elif form == "differences":
            centre, changes = self._repeated(past, season), past[:, season:] - past[:, :-season]
            unit = 1.25 * abs(changes).mean(axis=1, keepdims=True) + 1e-3 * least
            inputs, last = changes[:, lags], past[:, -season:]
            spread = last.std(axis=1, keepdims=True) + unit
            shape = last - last.mean(axis=1, keepdims=True)
            extras += [shape[:, :: 1 + season // 50] / spread, np.log(unit / spread) / 2]
        parts = [*extras, (inputs / unit).clip(-_LIMIT, _LIMIT)]  # the latest value comes last
        return Scaled(np.concatenate(parts, axis=1, dtype=np.float32), centre, unit, logged)

    @cached_property
    def _context(self) -> Array:
        """The calendar at the origin, and the known features from a season before it on."""
        design, starts = self.design, self.panel.starts[self.series, None]
        ticks = self.panel.ticks(self.series, self.origins, self.clock.step)
        before = min(design.lags, max(design.seasons[0], 2))
        slots = np.maximum(self.origins[:, None] + np.arange(-before, design.horizon), starts)
        means, deviations = design.known_scale
        known = np.nan_to_num((self.panel.known[slots] - means) / deviations)
        known = known.clip(-_LIMIT, _LIMIT).reshape(len(slots), -1)
        return np.hstack([self.clock.calendar(ticks, design.span), known])

    def _repeated(self, past: Array, season: int) -> Array:
        return past[:, np.arange(self.design.horizon) % season - season]
