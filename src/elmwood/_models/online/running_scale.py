"""Standardising a stream's columns from its first row on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from elmwood._core.features.scaler import Scaler
from elmwood._utils.types import Array

_SETTLED = 2000  # rows
_FAR, _WILD = 4.0, 30.0  # deviations


@dataclass(frozen=True, eq=False)
class RunningScale:
    """Each column's running mean and deviation.

    Once they have settled only far values move them. Otherwise a long idle spell would shrink the
    deviations, and the next real row would seem enormous.
    """

    counts: Array
    means: Array
    deviations: Array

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

    def after(self, row: Array) -> "RunningScale":
        """Return the scale with this row too; itself, if the row changes nothing."""
        residuals = row - self.means
        counted = abs(residuals) > self._ignored
        if not counted.any():
            return self
        is_flat = self.deviations == 0
        limits = np.where(is_flat | (self.counts < 10), np.inf, _WILD * self.deviations)
        residuals = np.where(counted, residuals, 0).clip(-limits, limits)
        counts = np.minimum(self.counts + counted, _SETTLED)
        shares = counted / np.maximum(counts, 1)
        deviations = np.sqrt(1 - shares) * np.hypot(self.deviations, np.sqrt(shares) * residuals)
        return RunningScale(counts, self.means + shares * residuals, deviations)
