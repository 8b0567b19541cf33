"""Telling whether a column has moved, from two lines of counts in a profile's bins.

A move must be both large, and too large for chance. Many rows would make any move significant,
and a few would make any seem large.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc, xlogy

from elmwood._core.validation.profile import ABOVE, BELOW, INSIDE, MISSING
from elmwood._utils.types import Array

_LARGE_PSI = 0.1  # the usual bar for the population stability index
_LARGE_ODDS, _LARGE_SHARE = 1.7, 0.01  # by which one bin's odds and its share must both move
_FALSE_ALARMS = 0.01  # the chance of any, in a table that has not moved
_TESTS = 5  # of each column


@dataclass(frozen=True, eq=False)
class Movement:
    """How one column's counts differ, with a line for training and one for the new rows."""

    counts: Array
    level: float  # of significance

    @classmethod
    def of(cls, before: Array, now: Array, n_columns: int) -> Self:
        return cls(np.array([before, now], dtype=float), _FALSE_ALARMS / (_TESTS * n_columns))

    @property
    def psi(self) -> float:
        """The population stability index, less what chance would give."""
        return _psi(self.counts)

    @property
    def missing(self) -> Array:
        """The share of each line's rows that is missing."""
        return self.counts[:, MISSING] / self.counts.sum(axis=1)

    @property
    def outside(self) -> Array:
        """The share of each line's values that is beyond the range, or a new level."""
        return self.shares[:, [BELOW, ABOVE]].sum(axis=1)

    @property
    def shares(self) -> Array:
        """The share of each line's values that is in each bin."""
        return self._present / np.maximum(self._present.sum(axis=1, keepdims=True), 1)

    @property
    def missing_moved(self) -> bool:
        return self._share_moved(self.counts, [MISSING])

    @property
    def outside_rose(self) -> bool:
        before, now = self.outside
        return now > before and self._share_moved(self._present, [BELOW, ABOVE])

    @property
    def shifted(self) -> bool:
        """Whether the values are spread otherwise.

        If most are alike, as the zeros among claims, the others could change unnoticed. So they
        are also compared alone.
        """
        counts = self._present.copy()
        if self.outside[1] < self.outside[0]:  # levels that were nearly new are as good as rare
            counts[:, counts[0, :ABOVE].cumsum().argmax()] += counts[:, ABOVE]
            counts[:, ABOVE] = 0
        if self._spread_moved(counts):
            return True
        mode = int(counts[0].argmax())
        return counts[0, mode] > 0.8 * counts[0].sum() and (
            self._share_moved(counts, [mode]) or self._spread_moved(np.delete(counts, mode, axis=1))
        )

    @property
    def _present(self) -> Array:
        return self.counts[:, :MISSING]

    def _spread_moved(self, counts: Array) -> bool:
        return _psi(counts) > _LARGE_PSI and _p_value(counts) < self.level

    def _share_moved(self, counts: Array, bins: list[int]) -> bool:
        inside, totals = counts[:, bins].sum(axis=1), counts.sum(axis=1)
        before, now = inside / np.maximum(totals, 1)
        odds = (inside + 0.5) / (totals - inside + 0.5)
        is_large = abs(now - before) >= _LARGE_SHARE and odds.max() > _LARGE_ODDS * odds.min()
        return bool(is_large and _p_value(np.column_stack([inside, totals - inside])) < self.level)


def without_later_dates(counts: Array) -> Array:
    """Put every date from the first of training on in one bin, since time moving on is no news."""
    merged = counts.copy()
    merged[INSIDE] = merged[ABOVE] = 0
    merged[INSIDE.start] = counts[INSIDE].sum() + counts[ABOVE]
    return merged


def _psi(counts: Array) -> float:
    if not (totals := counts.sum(axis=1)).all():
        return 0.0
    counts = counts[:, counts.any(axis=0)]
    before, now = counts / totals[:, None] + 0.5 / totals.min()  # so that no share is 0
    by_chance = (counts.shape[1] - 1) * (1 / totals).sum()
    return max(0.0, float((now - before) @ np.log(now / before) - by_chance))


def _p_value(counts: Array) -> float:
    """Do the G-test of whether both lines come from one distribution."""
    counts = counts[:, counts.any(axis=0)]
    if counts.shape[1] < 2 or not counts.any(axis=1).all():
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(chdtrc(counts.shape[1] - 1, max(0, 2 * xlogy(counts, counts / expected).sum())))
