"""A t-SNE layout, with the repulsion estimated within random groups of rows.

A group's forces are two small matrix products, so a step costs the same in any number of
dimensions, and needs neither a tree nor a grid.
"""

import numpy as np
from scipy import sparse

from elmwood._core.backends.workers import Workers
from elmwood._models.embedding.neighbours import nearest_rows
from elmwood._utils.progress import track
from elmwood._utils.types import Array, Matrix

_STEPS = 400
_GROUP = 128
_MOMENTUM = 0.9
_START = 0.01  # the first positions' deviation
# Strong attraction at first lets clusters pass through each other. Twice t-SNE's own, at the end,
# leaves the gaps that let a regression tell them apart.
_EXAGGERATION = ((50, 100), (12.0, 2.0))


def tsne_affinities(points: Array, n_neighbors: int, workers: Workers) -> Matrix:
    """Return t-SNE's symmetric affinities, at a perplexity of a third of the neighbours."""
    distances, neighbours = nearest_rows(points, n_neighbors, workers)
    squares = distances**2 - distances[:, :1] ** 2
    squares /= np.maximum(squares[:, -1:], 1e-300)
    entropy = np.log(max(n_neighbors / 3, min(n_neighbors, 2)))
    log_rates = np.zeros((len(squares), 1))
    for step in 8 * 0.5 ** np.arange(16):  # bisection
        exponents = np.exp(log_rates) * squares
        totals = (shares := np.exp(-exponents)).sum(axis=1, keepdims=True)
        shares /= totals
        reached = np.log(totals) + (shares * exponents).sum(axis=1, keepdims=True)
        log_rates += np.where(reached > entropy, step, -step)
    starts = np.arange(0, shares.size + 1, n_neighbors)
    directed = sparse.csr_array((shares.ravel(), neighbours.ravel(), starts), (len(squares),) * 2)
    return (directed + directed.T) / 2


def lay_out(
    points: Array, affinities: Matrix, n_components: int, rng: np.random.Generator, verbose: bool
) -> Array:
    """Return positions that keep rows of a large affinity close, and the others apart."""
    links = sparse.triu(affinities, format="coo").astype(np.float32)
    positions = _start(points, n_components, rng)
    velocity = np.zeros_like(positions)
    for step in track(range(_STEPS), "Laying out", _STEPS, verbose):
        exaggeration = float(np.interp(step, *_EXAGGERATION))
        # The steps die away, so that the noise of the groups does too.
        rate = 2 * min(1, 2 * (1 - step / _STEPS))
        force = attraction(positions, links) + repulsion(positions, rng) / exaggeration
        velocity = _MOMENTUM * velocity + rate * force
        positions += velocity
        if step % 10 == 0:  # where attraction wins, as among a few rows, rounding would take over
            positions -= positions.mean(axis=0)
            gain = max(1, _START / positions.std())
            positions, velocity = gain * positions, gain * velocity
    positions = (positions - positions.mean(axis=0)).astype(float)
    return positions / min(1, positions.std())


def attraction(positions: Array, links: Matrix) -> Array:
    """Return ``Σⱼ pᵢⱼ wᵢⱼ (yⱼ − yᵢ)``, where w is 1 / (1 + d²) and `links` is p's upper half."""
    differences = [column.take(links.row) - column.take(links.col) for column in positions.T.copy()]
    weights = links.data / sum((each * each for each in differences), np.float32(1))
    pulls = sparse.coo_array((weights, (links.row, links.col)), links.shape)
    lifted = np.column_stack([positions, np.ones_like(positions[:, 0])])
    sums = pulls @ lifted + pulls.T @ lifted
    return sums[:, :-1] - sums[:, -1:] * positions


def repulsion(positions: Array, rng: np.random.Generator) -> Array:
    """Estimate ``n Σⱼ wᵢⱼ² (yᵢ − yⱼ) / Σw`` from each row's fellows in a random group."""
    n_groups = -(-len(positions) // _GROUP)
    size = len(positions) // n_groups  # the few rows left over wait for the next step
    members = rng.permutation(len(positions))[: n_groups * size].reshape(n_groups, size)
    points = positions[members]
    ones, norms = np.ones_like(points[..., :1]), (points**2).sum(axis=2, keepdims=True)
    left = np.concatenate([points, ones, norms], axis=2)
    right = np.concatenate([-2 * points, norms + 1, ones], axis=2).transpose(0, 2, 1).copy()
    sums, total, own = np.empty_like(left), 0.0, np.arange(size)
    for start in range(0, n_groups, 8):  # which stay in the cache
        some = slice(start, start + 8)
        weights = np.reciprocal(weights := left[some] @ right[some], out=weights)
        weights[:, own, own] = 0
        total += float(weights.sum())
        np.matmul(np.square(weights, out=weights), left[some], out=sums[some])
    force = np.zeros_like(positions)
    force[members] = (sums[..., -2:-1] * points - sums[..., :-2]) * (members.size / total)
    return force


def _start(points: Array, n_components: int, rng: np.random.Generator) -> Array:
    """Start from the first principal components, which set how the clusters will lie."""
    leading = points[:, :n_components] - points[:, :n_components].mean(axis=0)
    start = rng.normal(0, _START / 100, (len(points), n_components))
    start[:, : leading.shape[1]] += _START * leading / leading.std(axis=0).max()
    return start.astype(np.float32)
