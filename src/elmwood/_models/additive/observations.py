"""The rows that the additive model learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.histograms import grid_sums
from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import subsample
from elmwood._core.validation.folds import Folds
from elmwood._core.validation.held_out import DistinctRows
from elmwood._models.additive.axes import Term, place_rows
from elmwood._models.additive.evidence import State
from elmwood._models.additive.links import Link, Log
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

    @classmethod
    def of(cls, X: Array, Y: Array, rows: DistinctRows, workers: Workers) -> "Observations":
        """Scale the weights, since the evidence depends on how many observations there are."""
        weights, removed = rows.weights / rows.weights.max(), rows.removed / rows.weights.max()
        count = np.maximum(weights / np.maximum(removed, 1e-300), 1).sum() / weights.sum()
        kish = weights.sum() / (weights @ removed)
        scale = np.sqrt(count * kish)  # copies are neither one observation nor many
        return cls(X, Y, scale * weights, scale * removed, rows.copies, workers, rows.folds)

    def take(self, rows: Array) -> "Observations":
        """Return these rows, for a quiet fit with no folds."""
        parts = (self.X, self.Y, self.weights, self.removed, self.copies)
        X, Y, weights, removed, copies = (each[rows] for each in parts)
        return Observations(X, Y, weights, removed, copies, self.workers.quiet())

    def shares(self, terms: Sequence[Term]) -> list[Array]:
        """Return the share of the weight at each node of each term."""
        if not terms:
            return []
        grids = place_rows(terms, self.X)
        shares = grid_sums(grids, self.weights / self.weights.sum(), self.workers)
        return np.split(shares, grids.edges[1:-1])

    def residuals(self, state: State, rng: np.random.Generator) -> Residuals:
        """Return what is left to explain, on enough rows to choose terms by."""
        rows = subsample(len(self.X), None, _SCREENING_ROWS, rng)
        here = state.link.expand(state.scores[rows, 0], state.Y[rows, 0])
        weights = self.weights[rows] / state.noise
        X = np.asfortranarray(self.X[rows])
        return Residuals(
            X, weights[:, None] * here.residuals, weights * here.curvature, self.workers
        )

    def scaling(self, link: Link) -> tuple[Array, Array]:
        """Return the origin and the unit that bring the targets to a size of about 1."""
        if not link.has_noise:
            return np.zeros(1), np.ones(1)
        size, mean, spread = relative_moments(self.Y, self.weights)
        return (np.zeros(1), mean * size) if isinstance(link, Log) else (mean * size, spread * size)

    def in_units(self, link: Link, scores: Array) -> Array:
        """Return scores of the scaled targets as those of the targets themselves."""
        origin, unit = self.scaling(link)
        return scores + np.log(unit) if isinstance(link, Log) else scores * unit + origin


def relative_moments(Y: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return each target's size, and its mean and spread in that unit, where nothing overflows."""
    size = np.maximum(abs(Y).max(axis=0), 1e-300)
    mean = np.average(Y / size, axis=0, weights=weights)
    spread = np.sqrt(np.average(np.square(Y / size - mean), axis=0, weights=weights))
    return size, mean, np.where(spread > 1e-15, spread, 1)
