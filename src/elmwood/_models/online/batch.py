"""Rows on their way into a stream, and the settings that they are learnt under."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from elmwood._core.backends.passes import Targets
from elmwood._core.backends.workers import Workers
from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.linalg.penalty import Penalty
from elmwood._core.ridge.problem import Problem
from elmwood._utils.matrices import stack_rows
from elmwood._utils.types import Array, Matrix, Rows

_FORGOTTEN = 1e-16  # a row that has faded this far is lost in rounding
_HUGE = 1e20


@dataclass(frozen=True, eq=False)
class Batch:
    """Checked rows, with a matrix of targets or with their positions among the classes."""

    X: Matrix
    y: Array
    weights: Array | None = None

    @classmethod
    def join(cls, batches: "tuple[Batch, ...]") -> Self:
        """Return a copy of all these rows, in order."""
        weights = None
        if any(each.weights is not None for each in batches):
            weights = np.concatenate([each.row_weights for each in batches])
        X = stack_rows([each.X for each in batches])
        return cls(X, np.concatenate([each.y for each in batches]), weights)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Rows) -> "Batch":
        weights = None if self.weights is None else self.weights[rows]
        return Batch(self.X[rows], self.y[rows], weights)

    @property
    def row_weights(self) -> Array:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def may_overflow(self) -> bool:
        """Tell whether the statistics must be tried now, while the batch can still be refused."""
        parts = (self.X.data if sparse.issparse(self.X) else self.X, self.y, self.weights)
        floats = (part for part in parts if part is not None and part.dtype.kind == "f")
        return any(float(abs(part).max(initial=0)) > _HUGE for part in floats)

    def live(self) -> "Batch":
        """Return the rows that have weight."""
        if self.weights is None or self.weights.all():
            return self
        return self[np.flatnonzero(self.weights)]

    def targets(self, coding: ClassCoding | None) -> Targets:
        """Return what the outputs are fitted to."""
        return self.y if coding is None else coding.targets(self.y)

    def faded(self, forgetting: float) -> "Batch":
        """Return these rows, each weighted down once for every row that follows it."""
        return replace(self, weights=fade(self.weights, len(self), forgetting))

    def recoded(self, old: ClassCoding, new: ClassCoding) -> "Batch":
        """Return these rows with their positions among more classes."""
        return replace(self, y=new.positions_of(old.classes)[self.y])


def fade(weights: Array | None, n_rows: int, forgetting: float) -> Array | None:
    """Return the weights that rows are left with at the end of their batch."""
    if forgetting == 1:
        return weights
    live = np.ones(n_rows, bool) if weights is None else weights > 0
    with np.errstate(under="ignore"):
        factors = forgetting ** (live.sum() - np.cumsum(live))
    factors[factors < _FORGOTTEN] = 0
    return factors if weights is None else factors * weights


def appended(batches: tuple[Batch, ...], batch: Batch) -> tuple[Batch, ...]:
    """Add a copy of a batch, joining it to those no longer than itself so that they stay few."""
    kept, size = len(batches), len(batch)
    while kept and len(batches[kept - 1]) <= size:
        kept -= 1
        size += len(batches[kept])
    return (*batches[:kept], Batch.join((*batches[kept:], batch)))


@dataclass(frozen=True)
class Settings:
    """The checked parameters of a model that learns in parts."""

    alpha: float | tuple[float, ...] | None
    fit_intercept: bool
    precision: str
    forgetting: float

    @classmethod
    def of(cls, penalty: Penalty, fit_intercept: bool, precision: str, forgetting: float) -> Self:
        """Take the settings, with any candidates for α in a form that can be compared."""
        alpha = tuple(penalty.tolist()) if isinstance(penalty, np.ndarray) else penalty
        return cls(alpha, fit_intercept, precision, forgetting)

    @property
    def penalty(self) -> Penalty:
        return np.array(self.alpha) if isinstance(self.alpha, tuple) else self.alpha

    def problem(self, batch: Batch, coding: ClassCoding | None, workers: Workers) -> Problem:
        """Return the ordinary fit of these rows."""
        return Problem(
            batch.X,
            batch.targets(coding),
            batch.faded(self.forgetting).weights,
            self.penalty,
            self.fit_intercept,
            self.precision,
            workers,
            wants_held_out=coding is not None,
        )
