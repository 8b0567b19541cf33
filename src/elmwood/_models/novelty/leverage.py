"""A row's leverage, h(x)ᵀ(HᵀH/n + αI)⁻¹h(x), from a Gram matrix that can take more rows.

With cosine neurons it is, but for a factor, the variance of a Gaussian process at the row.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from elmwood._core.backends.passes import moments_of
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.centres import FEWEST_ROWS
from elmwood._core.features.layer import Layer
from elmwood._core.features.samples import column_order, draw_reference, subsample
from elmwood._core.features.scaler import Scaler
from elmwood._core.functions.function import Function
from elmwood._core.functions.shapley import Attribution, Players
from elmwood._core.linalg.factors import factorise
from elmwood._core.linalg.moments import Moments
from elmwood._core.ridge.fitting import require_memory_for_gram
from elmwood._core.ridge.model import Hidden
from elmwood._utils.matrices import append_columns, column_ranges, dense, squared_norms
from elmwood._utils.types import Array, Matrix

NEURONS = 400
SCORES = np.linspace(-25, 5, 1501)  # the edges of the bins in which scores are counted
_ALPHAS = 10 ** np.arange(-5, 0.1, 0.5)  # for cosines whose squares sum to 1
_LINK_GAIN, _MOST_LINKS = 0.3, 100  # the links tell far rows from farther ones
_AUTO_SHARE = 0.05
_SCORED_ROWS, _AUTO_ROWS = 20_000, 2000  # a smaller share than that takes more rows to place
_WARM_UP_ROWS = 1000


@dataclass(frozen=True, eq=False)
class Leverage(Function):
    """Gives ``−log ‖features @ root‖² − offset``, which is negative for a strange row."""

    features: Layer
    root: Array
    offset: float = 0.0
    mean: float = 0.0  # of the held-out scores, before the offset

    n_outputs = 1

    def outputs(self, X: Matrix, workers: Workers) -> Array:
        fill = workers.backend.features(self.features, "float64")

        def leverages(rows: slice) -> Array:
            values = np.empty((rows.stop - rows.start, self.features.n_features))
            fill(X[rows], values)
            return squared_norms(values @ self.root)

        found = workers.map(leverages, split_rows(X.shape[0], 256), "Scoring")
        return -np.log(np.concatenate(found).clip(1e-300, 1e300))[:, None] - self.offset

    def rows_held(self, asked: bool) -> Iterator[str]:
        return Hidden(self.features).rows_held(asked)

    @property
    def is_sampled(self) -> bool:
        return False

    def attribution(self, X: Array, players: Players, workers: Workers) -> Attribution:
        """Share each row's score among the columns by the squared gradient of its leverage.

        The gradient points away from the training rows. Shapley values would need a background of
        such rows, and any that the layer could give would themselves be strange.
        """
        layer, values = self.features, np.zeros((len(X), players.count))
        is_wave, weights = layer.uses("fourier"), dense(layer.weights)
        for rows in split_rows(len(X), 2048):
            angles = (scaled := layer.scaler(X[rows])) @ weights[:, :-2].T + weights[:, -2]
            pulls = np.where(is_wave, np.cos(angles), angles) @ self.root @ self.root.T
            slopes = (pulls * np.where(is_wave, -np.sin(angles), 1)) @ weights[:, :-2]
            slopes *= np.maximum(np.square(scaled), 1)  # far out, the cosines' slopes are noise
            slopes /= abs(slopes).max(axis=1, keepdims=True) + 1e-300
            np.add.at(values[rows].T, players.owners, np.square(slopes).T)
        shares = values / (values.sum(axis=1, keepdims=True) + 1e-300)
        base = np.array([self.mean - self.offset])
        return Attribution((shares * (self.outputs(X, workers) - base))[..., None], base)


@dataclass(frozen=True, eq=False)
class Coverage:
    """What is kept of the rows so far: their moments, and counts of their held-out scores.

    A stream also keeps its first `rows`, from which the layer is drawn again as they grow.
    """

    layer: Layer
    moments: Moments | None = None
    tally: Array | None = None
    rows: Array | None = None
    seed: int = 0
    alpha: float = 0.0

    coding = None

    @classmethod
    def start(cls, X: Array, n_neurons: int, seed: int, is_stream: bool) -> Self:
        """Return the state before any row, with a layer that suits these."""
        require_memory_for_gram(n_neurons)
        return cls(_draw(X, n_neurons, seed), rows=X[:0] if is_stream else None, seed=seed)

    def without_rows(self, _: Workers) -> Self:
        return replace(self, rows=None)

    def add(self, X: Array, share: float | None, workers: Workers) -> tuple["Coverage", Leverage]:
        """Return the state with these rows too, and the function that marks this share of all."""
        if self.rows is not None and len(self.rows):
            X = np.concatenate([self.rows, X])
            return self.start(X, self.layer.counts[0], self.seed, True).add(X, share, workers)
        moments = moments_of(self.layer, X, np.zeros((len(X), 1)), None, "float64", workers)
        moments = self.moments.merge(moments) if self.moments else moments
        size = _AUTO_ROWS if share is None else _SCORED_ROWS
        some = X[subsample(len(X), None, size, np.random.default_rng(self.seed))]
        if self.moments:
            alpha, function = self.alpha, _solved(self.layer, moments, self.alpha)
        else:
            alpha, function = _least_smooth(self.layer, moments, some, workers)
        scores = function.outputs(some, workers)[:, 0]
        held_out = _sherman_morrison(scores, -moments.weight).clip(SCORES[0], SCORES[-1])
        tally = np.histogram(held_out, SCORES)[0] * (len(X) / len(some))
        is_young = self.rows is not None and len(X) < _WARM_UP_ROWS
        state = replace(
            self,
            moments=moments,
            alpha=alpha,
            tally=tally if self.tally is None else tally + self.tally,
            rows=X.copy() if is_young else None,
        )
        if share is None:
            offset = state._quantile(_AUTO_SHARE)
        elif self.moments:
            offset = _sherman_morrison(state._quantile(share), moments.weight)
        else:
            offset = np.quantile(scores, share)
        return state, replace(
            function, offset=float(offset), mean=float(state.typical_scores().mean())
        )

    def share_below(self, score: float) -> float:
        """Return the share of the held-out scores that are below this one."""
        return float(np.interp(score, SCORES, self._shares))

    def typical_scores(self) -> Array:
        """Return as many scores as were counted, spread as the held-out ones are."""
        assert self.tally is not None
        count = min(round(self.tally.sum()), _AUTO_ROWS)
        return self._quantile((np.arange(count) + 0.5) / count)

    def _quantile(self, share: float | Array) -> Array:
        return np.asarray(np.interp(share, self._shares, SCORES))

    @property
    def _shares(self) -> Array:
        assert self.tally is not None
        return np.append(0, self.tally.cumsum()) / self.tally.sum()


def _least_smooth(
    layer: Layer, moments: Moments, X: Array, workers: Workers
) -> tuple[float, Leverage]:
    """Solve at the least α for which a row at the usual threshold has a hat value below 1/3.

    A hat value cannot pass 1. If usual rows come near that, as in a small table at a small α, no
    training row can stand out from them.
    """
    for alpha in _ALPHAS.tolist():
        function = _solved(layer, moments, alpha)
        scores = function.outputs(X[:: 1 + len(X) // 300], workers)
        if np.exp(-np.quantile(scores, _AUTO_SHARE)) < moments.weight / 3:
            break
    return alpha, function


def _sherman_morrison(scores: Array, n_rows: float) -> Array:
    """Return rows' scores once they have joined so many rows or, if that is negative, left them.

    By the Sherman-Morrison formula, 1 / leverage changes by 1 / n.
    """
    return np.log(np.maximum(np.exp(scores) + 1 / n_rows, 1e-300))


def _solved(layer: Layer, moments: Moments, alpha: float) -> Leverage:
    size = layer.n_features
    gram = moments.scatter[:size, :size] / moments.weight + np.outer(*[moments.mean[:size]] * 2)
    if not np.isfinite(gram).all():
        raise ValueError("Some rows are too extreme to square. Correct or remove them.")
    factor = factorise(gram, alpha * layer.counts[0] / 2, 1e-15 * gram.trace())
    return Leverage(layer, factor.root(np.arange(size)) * np.sqrt(factor.gains[:, 0]))


def _draw(X: Array, count: int, seed: int) -> Layer:
    """Return random Fourier features of the kernel exp(−‖z − z'‖² / total variance), and links."""
    rng = np.random.default_rng(seed)
    sample, width = draw_reference(X, None, rng), X.shape[1]
    scaler = Scaler.of(sample, "auto")  # a constant column stays: to leave its value is strange
    spread = np.sqrt(max(1, np.minimum(scaler(sample.rows).var(axis=0), 1).sum()))
    waves = rng.normal(size=(count, width)) * (np.sqrt(2) / spread)
    if width <= _MOST_LINKS:
        links = np.eye(width)
    else:
        links = rng.normal(size=(_MOST_LINKS, width)) / _MOST_LINKS**0.5
    vectors = np.vstack([waves, links * (_LINK_GAIN * np.sqrt(count / 2) / spread)])
    phases = np.append(rng.uniform(0, 2 * np.pi, count), np.zeros(len(links)))
    weights = append_columns(vectors[:, column_order(sample.rows).argsort()], phases, 0)
    ranges = np.array(column_ranges(sample.rows))
    return Layer(
        scaler, weights, ("fourier", "linear"), (count, len(links)), ranges, len(X) < FEWEST_ROWS
    )
