"""Choosing terms by the evidence that each would gain alone, from histograms of the residuals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from scipy import sparse

from elmwood._core.backends.histograms import grid_sums
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._models.additive.axes import Axis, Cross, Knots, Levels, Term, place_rows
from elmwood._models.additive.neurons import is_small, pair_side, pair_spectra
from elmwood._utils.types import Array, Matrix

_VARIANCES = 4.0 ** np.arange(-9, 2)[:, None, None]  # those tried, for a term's effect
_PAIR_NODES = 100
_COARSE_KNOTS = (4, 8, 12, 32)
_LEAST_Z_SCORE = 4.5  # standard errors, which few of thousands of pairs reach by chance
_PRODUCT_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Residuals:
    """Some rows, and what a further term would be fitted to there."""

    X: Array
    gradient: Array  # rows × outputs
    curvature: Array
    workers: Workers
    sides: dict[Axis, tuple[Matrix, Array]] = field(default_factory=dict)

    def gains(self, terms: Sequence[Term]) -> tuple[Array, Array]:
        """Return the log evidence that each term would gain, and the variance at which it would."""
        # Half of the weight is the residuals' own squares, so that a few outliers prove nothing.
        mass = (self.curvature + np.square(self.gradient).mean(axis=1)) / 2
        values, found = np.column_stack([mass, self.gradient]), list[tuple[float, float]]()
        for some in split_rows(len(terms), 64):
            grids = place_rows(terms[some], self.X, self.workers)
            sums = np.split(grid_sums(grids, values, self.workers), grids.edges[1:-1])
            found += map(self._gain, terms[some], sums)
        return tuple(np.reshape(found, (-1, 2)).T)  # type: ignore[return-value]

    def _gain(self, term: Term, sums: Array) -> tuple[float, float]:
        mass = sums[:, 0].reshape(-1, term[-1].size)
        gradients = sums[:, 1:].T.reshape(-1, *mass.shape)
        across, spectra = self._side(term[-1], mass.sum(axis=0))
        down = np.ones((1, 1))
        if len(term) == 2:
            down, first = self._side(term[0], mass.sum(axis=1))
            spectra = pair_spectra(first, spectra)
        if not sparse.issparse(down):  # else it is the identity
            mass, gradients = np.square(down).T @ mass, down.T @ gradients
        if not sparse.issparse(across):
            mass, gradients = mass @ np.square(across), gradients @ across
        information = _VARIANCES * (spectra * mass.ravel())
        squares = _VARIANCES * (spectra * np.square(gradients).sum(axis=0).ravel())
        log_determinants = len(gradients) * np.log1p(information)
        gains = (squares / (1 + information) - log_determinants).sum(axis=2) / 2
        return gains.max(), _VARIANCES.ravel()[gains.max(axis=1).argmax()]

    def _side(self, axis: Axis, mass: Array) -> tuple[Matrix, Array]:
        if axis not in self.sides:
            self.sides[axis] = pair_side(axis, mass / mass.sum())
        return self.sides[axis]

    def significant_products(
        self, axes: Sequence[Knots], most: int
    ) -> Iterator[tuple[Knots, Knots]]:
        """Yield pairs whose ranks' product explains the residuals, though neither need alone."""
        rows = slice(None, None, 1 + len(self.X) * len(axes) // _PRODUCT_CELLS)
        ranks = np.array([axis.positions(self.X[rows]) for axis in axes])
        ranks -= ranks.mean(axis=1, keepdims=True)
        weighted = ranks * self.gradient[rows, np.square(self.gradient).sum(axis=0).argmax()]
        errors = np.sqrt(np.square(weighted) @ np.square(ranks).T)
        scores = np.triu(abs(weighted @ ranks.T) / np.maximum(errors, 1e-300), 1)
        significant = np.argwhere(scores > _LEAST_Z_SCORE)
        for a, b in significant[np.argsort(-scores[tuple(significant.T)], kind="stable")[:most]]:
            yield axes[a], axes[b]


def pair_terms(
    pairs: Sequence[tuple[Knots | Levels, Knots | Levels]], X: Array, copies: Array | None
) -> list[Term]:
    """Return a coarse grid for each pair, or the cross of two categories that have many levels.

    Given the rows' copies, a cross pools the cells that one row alone has.
    """
    thinned, terms = cache(Knots.thinned), list[Term]()  # so that pairs share their axes
    for pair in pairs:
        down, across = sorted(pair, key=lambda axis: (axis.width, axis.size))
        if isinstance(across, Knots):
            down = thinned(down, 8) if isinstance(down, Knots) else down
            fitting = (k for k in _COARSE_KNOTS if k * down.size <= _PAIR_NODES)
            terms.append((down, thinned(across, max(fitting, default=_COARSE_KNOTS[0]))))
        else:
            assert isinstance(down, Levels)
            if is_small((down, across)):
                terms.append((down, across))
            elif len((cross := Cross.seen((down, across), X, copies)).keys):
                terms.append((cross,))
    return terms
