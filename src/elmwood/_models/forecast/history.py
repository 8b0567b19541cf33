"""A panel's values as the members see them: without the calendar's effects, spikes or gaps."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from elmwood._models.forecast.calendar import CalendarEffects
from elmwood._models.forecast.clock import Clock
from elmwood._models.forecast.panel import Panel
from elmwood._utils.types import Array

_SHUT = 0.2  # a day with a smaller factor says nothing of the others
_FEWEST_VALUES, _REMEMBERED = 12, 60


@dataclass(frozen=True, eq=False)
class History:
    """The adjusted `panel`, its values with the missing ones `filled`, and each slot's factor."""

    panel: Panel
    filled: Array
    factors: Array | None

    @classmethod
    def of(
        cls, panel: Panel, clock: Clock, calendar: CalendarEffects | None, season: int, spike: float
    ) -> Self:
        """Adjust a panel. A `spike` lies so many times the recent range beyond that range."""
        factors, values = calendar.factors(panel, clock) if calendar else None, panel.values
        if factors is not None:
            values = np.where(factors < _SHUT, np.nan, values / factors)
            first = panel.starts
            values[first] = panel.values[first] / np.maximum(factors[first], _SHUT)
        if spike:
            is_spike = spikes_in(replace(panel, values=values), season, spike)
            values = np.where(is_spike, np.nan, values)
        panel = replace(panel, values=values)
        return cls(panel, panel.filled(season), factors)


def spikes_in(panel: Panel, season: int, reach: float) -> Array:
    """Mark the values far beyond those before them. If the next is as far, it is believed."""
    marked, size = np.zeros(len(panel.values), bool), max(_REMEMBERED, 2 * season)
    for start, end in zip(panel.starts.tolist(), panel.ends.tolist(), strict=True):
        if end - start > (first := max(_FEWEST_VALUES, season + 1)):
            own, trailing = panel.values[start:end], {"origin": (size - 1) // 2, "mode": "nearest"}
            high = maximum_filter1d(np.fmax(own, -np.inf), size, **trailing)[first - 1 : -1]
            low = minimum_filter1d(np.fmin(own, np.inf), size, **trailing)[first - 1 : -1]
            beyond = np.maximum(own[first:] - high, low - own[first:])
            moves = high - low > 1e-9 * abs(high)
            marked[start + first : end] = moves & (beyond > reach * (high - low))
    return marked
