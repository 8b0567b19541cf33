"""The rows that the additive model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from elmwood._core.backends.histograms import grid_sums
from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import subsample
from elmwood._core.glm.evidence import State
from elmwood._core.validation.folds import Folds
from elmwood._core.validation.held_out import DistinctRows
from elmwood._core.validation.whole import Whole
from elmwood._models.additive.axes import Axis, Cross, Levels, Term, place_rows
from elmwood._models.additive.screening import Residuals
from elmwood._utils.types import Array

_SCREENING_ROWS = 60_000


@dataclass(frozen=True, eq=False)
class Observations:
    """Distinct rows, with their weights counted in observations."""

    X: Array
    Y: Array  # for classes, 0 or 1
    weights: Array
    removed: Array
    copies: Array
    workers: Workers
    folds: Folds | None = None
    whole: Whole | None = None  # if these are only a sample, with its weights counted alike
    cell_counts: dict[Axis, Array] = field(default_factory=dict)  # its rows, for each cross

    @classmethod
    def of(
        cls, X: Array, Y: Array, rows: DistinctRows, workers: Workers, whole: Whole | None = None
    ) -> "Observations":
        """Scale the weights, since the evidence depends on how many observations there are."""
        weights, removed = rows.weights / rows.weights.max(), rows.removed / rows.weights.max()
        count = np.maximum(weights / np.maximum(removed, 1e-300), 1).sum() / weights.sum()
        kish = weights.sum() / (weights @ removed)
        scale = np.sqrt(count * kish)  # copies are neither one observation nor many
        whole = whole and whole.scaled(weights=scale / rows.weights.max())
        return cls(X, Y, scale * weights, scale * removed, rows.copies, workers, rows.folds, whole)

    @property
    def share(self) -> float:
        """The share of the table's rows that these are."""
        return float(self.copies.sum() / self.whole.n_rows) if self.whole else 1.0

    def counts(self, axis: Any, with_copies: bool = False) -> Array:
        """Return the number of the table's rows at each node of some levels or a cross."""
        if self.whole and isinstance(axis, Levels):
            return np.append(self.whole.counts[axis.column], 0)[: axis.size]
        if axis in self.cell_counts:
            return self.cell_counts[axis]
        places = axis.positions(self.X).astype(np.intp)
        return np.bincount(places, self.copies if with_copies else None, axis.size)

    def take(self, rows: Array) -> "Observations":
        """Return these rows, for a quiet fit with no folds."""
        parts = (self.X, self.Y, self.weights, self.removed, self.copies)
        X, Y, weights, removed, copies = (each[rows] for each in parts)
        return Observations(X, Y, weights, removed, copies, self.workers.quiet())

    def shares(self, terms: Sequence[Term]) -> list[Array]:
        """Return the share of the weight at each node of each term."""
        if not terms:
            return []
        grids = place_rows(terms, self.X, self.workers)
        shares = grid_sums(grids, self.weights / self.weights.sum(), self.workers)
        found = np.split(shares, grids.edges[1:-1])
        for k, (axis, *_) in enumerate(terms if self.whole else ()):
            if isinstance(axis, Levels | Cross):  # the sample may have missed some
                found[k] = (counts := self.counts(axis)) / counts.sum()
        return found

    def residuals(self, state: State, rng: np.random.Generator) -> Residuals:
        """Return what is left to explain, on enough rows to choose terms by."""
        rows = subsample(len(self.X), None, _SCREENING_ROWS, rng)
        here = state.family.expand(state.scores[rows, 0], state.response.Y[rows, 0])
        weights = self.weights[rows] / state.dispersion
        gradient, curvature = weights[:, None] * here.residuals, weights * here.curvature
        return Residuals(np.asfortranarray(self.X[rows]), gradient, curvature, self.workers)
