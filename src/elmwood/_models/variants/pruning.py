"""Ranking the neurons of a layer, and keeping the few that earn their place."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, islice

import numpy as np

from elmwood._core.backends.passes import moments_of
from elmwood._core.features.layer import Layer
from elmwood._core.linalg.moments import add_outer
from elmwood._core.linalg.ridge import Primal
from elmwood._core.ridge.fitting import TUNING_ROWS, fit_features
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._utils.progress import track
from elmwood._utils.types import Array

_PANEL = 64  # steps between updates of the whole matrix, each then one matrix product

# A chosen neuron has seen the targets, and so fits more noise than a random one: it is charged
# this many degrees of freedom. Leave-one-out error charges one, and so keeps falling.
_FREEDOM_COST = 1.5

# A few neurons must carry what many did, with larger weights, so they are ranked at a smaller α.
_RANKING_SHARE = 0.1


def prune(
    layer: Layer, problem: Problem, max_neurons: int | None, tol: float, rng: np.random.Generator
) -> tuple[Fit, Array]:
    """Fit the fewest neurons whose estimated RMSE is within the share `tol` of the least.

    Return the fit, and the positions of its neurons in `layer`.
    """
    whole = fit_features(layer, replace(problem, wants_held_out=False), rng)
    moments = whole.moments or moments_of(
        layer, problem.X, problem.Y, problem.weights, "float64", problem.workers
    )
    system = Primal.of(moments, problem.fit_intercept)
    alpha = whole.alpha * (1 if isinstance(problem.penalty, float) else _RANKING_SHARE)
    alpha = max(alpha, 2 * system.noise, 1e-12 * system.norm)
    n_observations = _count_observations(problem, rng)
    most = min(layer.n_features, max_neurons or np.inf, n_observations / _FREEDOM_COST - 1)
    steps = islice(forward_selection(system.matrix, system.right, alpha), max(int(most), 1))
    ranked = list(track(steps, "Ranking neurons", int(most), problem.workers.verbose))
    order, gains = zip(*ranked, strict=True) if ranked else ((0,), (0.0,))

    split = moments.n_features
    total = moments.scatter.diagonal()[split:].sum()
    if not problem.fit_intercept:
        total += moments.weight * np.square(moments.mean[split:]).sum()
    freedom = 1 - _FREEDOM_COST * np.arange(1, len(order) + 1) / n_observations
    errors = np.sqrt(np.maximum(total - np.cumsum(gains), 0)) / np.maximum(freedom, 1e-9)
    count = 1 + np.argmax(errors <= errors.min() * (1 + tol))
    neurons = np.sort(order[:count])
    fit = fit_features(select_neurons(layer, neurons), problem, rng)
    return fit, neurons


def forward_selection(gram: Array, right: Array, alpha: float) -> Iterator[tuple[int, float]]:
    """Yield features, each the one that then lowers ‖Hβ − Y‖² + α‖β‖² most, and by how much.

    This is a Cholesky factorisation of HᵀH + αI whose pivots the targets choose. It takes HᵀH and
    HᵀY, and a positive α.
    """
    size = len(gram)
    remainder, right = gram + alpha * np.eye(size), right.copy()
    lengths = remainder.diagonal().copy()  # squared, of what the chosen features leave of each
    panel = np.empty((_PANEL, size))
    for step in range(size):
        gains = np.einsum("ij,ij->i", right, right) / np.maximum(lengths, alpha)
        # Of features that tie, as copies do, rounding must not decide.
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-7)))
        if not gains[best] > 0:
            return
        yield best, float(gains[best])
        filled, pivot = step % _PANEL, np.sqrt(max(lengths[best], alpha))
        column = panel[filled] = (remainder[best] - panel[:filled, best] @ panel[:filled]) / pivot
        right -= np.outer(column, right[best] / pivot)
        lengths -= column**2
        lengths[best] = np.inf
        if filled == _PANEL - 1:
            add_outer(remainder, -panel.T, panel.T)


def select_neurons(layer: Layer, neurons: Array) -> Layer:
    """Return the layer of these neurons, which are given in rising order."""
    counts = np.diff(np.searchsorted(neurons, np.cumsum([0, *layer.counts]))).tolist()
    activations = tuple(compress(layer.activations, counts))
    return replace(
        layer,
        weights=layer.weights[neurons],
        activations=activations,
        counts=tuple(filter(None, counts)),
    )


def _count_observations(problem: Problem, rng: np.random.Generator) -> float:
    """Estimate how many rows there are, counting copies as one."""
    X, weights = problem.X, problem.weights
    distinct = problem.validation_rows(TUNING_ROWS, rng)
    n_live = X.shape[0] if weights is None else np.count_nonzero(weights)
    return float((distinct.weights / distinct.removed).sum() * max(1, n_live / TUNING_ROWS))
