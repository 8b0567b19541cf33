"""Standardising a stream's columns from its first row on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elmwood._core.features.scaler import Scaler
from elmwood._utils.types import Array

_SETTLED = 2000  # rows
_FAR, _CLIPPED, _OUTLYING = 4.0, 30.0, 50.0  # deviations
_UNGUARDED = 10  # values before one can be called an outlier
_CHECKED = 40  # values before those first ones are checked for outliers
_SWOLLEN = 10  # times the deviation of the later values


@dataclass(frozen=True, eq=False)
class RunningScale:
    """Each column's running mean and deviation.

    Once they have settled only far values move them. Otherwise a long idle spell would shrink the
    deviations, and the next real row would seem enormous. An outlier among the first few could
    not be known for one, so the `later` moments, without those, take over if they are far smaller.
    """

    counts: Array
    means: Array
    deviations: Array
    later: Array | None = None  # means and deviations

    @classmethod
    def empty(cls, width: int) -> "RunningScale":
        return cls(np.zeros(width), np.zeros(width), np.zeros(width), np.zeros((2, width)))

    @property
    def scaler(self) -> Scaler:
        varies = self.deviations > 1e-14 * abs(self.means) + 1e-300
        return Scaler(self.means, varies / np.where(varies, self.deviations, 1))

    @cached_property
    def _ignored(self) -> Array:
        """How near the mean a value must lie to change nothing."""
        return np.where(
            self.counts >= _SETTLED, _FAR * self.deviations, np.minimum(self.counts - 1, 0)
        )

    def is_outlier(self, row: Array) -> bool:
        """Tell whether any value lies too far out to be learnt from."""
        is_known = (self.counts >= _UNGUARDED) & (self.deviations > 0)
        return bool((is_known & (abs(row - self.means) > _OUTLYING * self.deviations)).any())

    def was_swollen(self, after: "RunningScale") -> bool:
        """Tell whether the next scale has cast off an outlying value among the first."""
        return bool((self.deviations > _SWOLLEN / 2 * after.deviations).any())

    def after(self, row: Array) -> "RunningScale":
        """Return the scale with this row too; itself, if the row changes nothing."""
        residuals = row - self.means
        counted = abs(residuals) > self._ignored
        if not counted.any():
            return self
        is_free = (self.deviations == 0) | (self.counts < _UNGUARDED)
        limits = np.where(is_free, np.inf, _CLIPPED * self.deviations)
        counts, later = np.minimum(self.counts + counted, _SETTLED), self.later
        moments = _moved(
            self.means, self.deviations, residuals.clip(-limits, limits), counted, counts
        )
        if later is not None and (is_young := counted & (counts <= _CHECKED)).any():
            is_later = is_young & (counts > _UNGUARDED)
            later = np.array(
                _moved(later[0], later[1], row - later[0], is_later, counts - _UNGUARDED)
            )
            swollen = is_young & (counts == _CHECKED) & (moments[1] > _SWOLLEN * later[1])
            moments = tuple(np.where(swollen & (later[1] > 0), later, moments))
        return RunningScale(counts, moments[0], moments[1], later)

    def widened(self, sources: Array, past: Array) -> "RunningScale":
        """Return the scale of other columns: each is one of these, or has always been `past`."""
        is_kept, later = np.isnan(past), self.later
        return RunningScale(
            np.where(is_kept, self.counts[sources], 1),
            np.where(is_kept, self.means[sources], past),
            self.deviations[sources] * is_kept,
            None if later is None else later[:, sources] * is_kept,
        )


def _moved(
    means: Array, deviations: Array, residuals: Array, counted: Array, counts: Array
) -> tuple[Array, ...]:
    shares, residuals = counted / np.maximum(counts, 1), np.where(counted, residuals, 0)
    spreads = np.sqrt(1 - shares) * np.hypot(deviations, np.sqrt(shares) * residuals)
    return means + shares * residuals, spreads
