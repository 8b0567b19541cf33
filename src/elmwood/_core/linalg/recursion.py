"""Adding rows to a solved ridge problem at O(L²) each: the recursion of the online sequential ELM.

The inverse is never updated itself. It is kept as the first factor, less a thin product that grows
by a column a row, so a step writes O(L) numbers a row and leaves the step before it intact.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elmwood._core.linalg.factors import Factor
from elmwood._core.linalg.ridge import Primal, Readout
from elmwood._utils.types import Array

_MOST_LEVERAGE = 1e6  # the correction cancels about as many digits as this has


@dataclass(frozen=True, eq=False)
class Recursion:
    """A solution for rows ``[features - mean, 1]``, in which the intercept starts uncoupled."""

    factor: Factor
    mean: Array
    intercept_leverage: float
    solution: Array
    correction: Array  # the inverse is the factor's, less ``correction.T @ correction``

    @classmethod
    def of(cls, system: Primal, factor: Factor) -> Self:
        """Solve a system, ready for more rows."""
        solution = np.vstack([system.solve(factor).coef, system.target_mean])
        correction = np.empty((0, len(solution)))
        return cls(factor, system.feature_mean, system.intercept_leverage, solution, correction)

    @property
    def n_added(self) -> int:
        return len(self.correction)

    @property
    def readout(self) -> Readout:
        coef = self.solution[:-1]
        return Readout(coef, self.solution[-1] - self.mean @ coef)

    def add(self, features: Array, targets: Array, weights: Array) -> "Recursion | None":
        """Return the solution with these rows too, or None if rounding would spoil it."""
        roots = np.sqrt(weights)[:, None]
        rows = np.hstack([(features - self.mean) * roots, roots])
        gains = np.hstack([self.factor.solve(rows[:, :-1].T).T, self.intercept_leverage * roots])
        if not np.vdot(gains, rows) < _MOST_LEVERAGE:
            return None
        gains -= (rows @ self.correction.T) @ self.correction
        try:
            whiten = np.linalg.inv(np.linalg.cholesky(np.eye(len(rows)) + gains @ rows.T))
        except np.linalg.LinAlgError:
            return None
        gains = whiten @ gains
        solution = self.solution + gains.T @ (whiten @ (targets * roots - rows @ self.solution))
        correction = np.vstack([self.correction, gains])
        return Recursion(self.factor, self.mean, self.intercept_leverage, solution, correction)
