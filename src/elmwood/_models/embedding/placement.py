"""Placing a row on a layout, by way of its memberships of a few anchors.

A regression on the coordinates themselves would strand a doubtful row between two clusters. One on
the memberships can name both, and the row then goes to the likelier.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.cluster import KMeans

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.functions.function import Function
from elmwood._core.ridge.model import Model
from elmwood._models.embedding.space import Space
from elmwood._utils.blas import single_threaded
from elmwood._utils.options import draw_seed
from elmwood._utils.types import Array, Matrix

SQUARINGS = 4  # of a row's memberships, after which only the strongest count
FAINTEST = 0.05  # of the strongest membership; a fainter one's powers would underflow float32
WEAKEST = 1e-9  # membership, below which it is rounding error

_ANCHORS = (32, 256)
_ROWS_AN_ANCHOR = 8
_SOFTNESS = 1.5  # of memberships, in squared spacings of the anchors
_REACH = 3.0  # likewise, of the anchors that may share a row with the strongest


@dataclass(frozen=True, eq=False)
class Anchors:
    """Points spread over a layout, and the typical distance between two that are neighbours."""

    positions: Array
    spacing: float

    @classmethod
    def on(cls, layout: Array, rng: np.random.Generator) -> Self:
        """Spread them by k-means."""
        count = int(np.clip(len(layout) // _ROWS_AN_ANCHOR, *_ANCHORS))
        count = min(count, len(np.unique(layout.round(4), axis=0)))
        with single_threaded():
            means = KMeans(count, n_init=1, max_iter=20, random_state=draw_seed(rng)).fit(layout)
        distances = np.sort(cdist(means.cluster_centers_, means.cluster_centers_))
        return cls(means.cluster_centers_, float(np.median(distances[:, 1])))

    def responses(self, layout: Array) -> Array:
        """Return each point's memberships, and then the small offset that those leave out."""
        memberships = softmax(-self._squares(layout).clip(max=1e4) / _SOFTNESS, axis=1)
        memberships[memberships < WEAKEST] = 0  # products of subnormal numbers are slow
        return np.hstack([memberships, layout - self._mean(memberships)])

    def place(self, responses: Array) -> Array:
        """Return the points that have these responses."""
        memberships, offsets = np.hsplit(responses, [len(self.positions)])
        return self._mean(memberships) + offsets

    @cached_property
    def nearness(self) -> Array:
        """How far each anchor counts, where another is the strongest."""
        return np.exp(-np.minimum(self._squares(self.positions) / _REACH, 20))

    def _mean(self, memberships: Array) -> Array:
        """Average the anchors around each row's strongest, with no jump where two are as strong."""
        weights = memberships.clip(min=WEAKEST)
        weights /= weights.max(axis=1, keepdims=True)
        strongest = weights.clip(min=FAINTEST)
        for _ in range(SQUARINGS):
            strongest *= strongest
        weights *= strongest @ self.nearness.astype(weights.dtype, copy=False)
        return weights @ self.positions.astype(weights.dtype) / weights.sum(axis=1, keepdims=True)

    def _squares(self, points: Array) -> Array:
        return cdist(points, self.positions, "sqeuclidean") / self.spacing**2


@dataclass(frozen=True, eq=False)
class Placement(Function):
    """Rows go into the space, through the regression, and from its responses onto the layout."""

    space: Space
    model: Model
    anchors: Anchors

    @property
    def n_outputs(self) -> int:
        return self.anchors.positions.shape[1]

    def outputs(self, X: Matrix, workers: Workers) -> Array:
        """Return each row's coordinates."""
        out, precision = np.empty((X.shape[0], self.n_outputs)), self.model.precision
        one = replace(workers, n_jobs=1, verbose=False)

        def fill(rows: slice) -> None:
            responses = self.model.outputs(self.space(X[rows], precision), one)
            out[rows] = self.anchors.place(responses.astype(precision, copy=False))

        workers.run(fill, split_rows(X.shape[0], 256), "Placing")
        return out

    def rows_held(self, asked: bool) -> Iterator[str]:
        return self.model.rows_held(asked)
