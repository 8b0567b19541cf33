"""What must be known of a partitioned table before it can be summed: a sample, and the classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elmwood._core.backends.dask import joined
from elmwood._core.calibration.coding import ClassCoding
from elmwood._utils.labels import Labels
from elmwood._utils.types import Array, Table


@dataclass(frozen=True, eq=False)
class Reservoir:
    """The rows that drew the least random keys, which are a uniform sample however they merge."""

    X: Table
    weights: Array
    keys: Array
    size: int
    n_rows: int  # how many rows with weight they were drawn from

    @classmethod
    def of(cls, X: Table, weights: Array | None, size: int, rng: np.random.Generator) -> Self:
        """Draw up to `size` of the rows that have weight."""
        weights = np.ones(X.shape[0]) if weights is None else weights
        live = np.flatnonzero(weights)
        keys = rng.random(len(live))
        kept = _least(keys, size)
        return cls(_take(X, live[kept]), weights[live[kept]], keys[kept], size, len(live))

    def merge(self, other: "Reservoir") -> "Reservoir":
        """Return a sample of both sets of rows."""
        keys = np.concatenate([self.keys, other.keys])
        kept = _least(keys, self.size)
        X, weights = joined([self.X, other.X]), np.concatenate([self.weights, other.weights])
        return Reservoir(
            _take(X, kept), weights[kept], keys[kept], self.size, self.n_rows + other.n_rows
        )


def _take(X: Table, rows: Array) -> Table:
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]


def _least(keys: Array, size: int) -> Array:
    return np.arange(len(keys)) if len(keys) <= size else np.sort(keys.argpartition(size)[:size])


@dataclass(frozen=True, eq=False)
class ClassTotals:
    """The classes of some rows, and the weight of each."""

    coding: ClassCoding
    totals: Array  # zeros for multi-label rows

    @classmethod
    def of(cls, labels: Labels, weights: Array | None) -> Self:
        """Count these rows."""
        totals = np.zeros(len(labels.classes))
        if not labels.multilabel:
            totals += np.bincount(labels.codes, weights)
        return cls(ClassCoding.of(labels), totals)

    def merge(self, other: "ClassTotals") -> "ClassTotals":
        """Return the classes of both sets of rows."""
        self.coding.require_same_form(other.coding)
        coding = self.coding.including(other.coding.classes, "one_hot")
        totals = np.zeros(len(coding.classes))
        for part in (self, other):
            totals[coding.positions_of(part.coding.classes)] += part.totals
        return ClassTotals(coding, totals)
