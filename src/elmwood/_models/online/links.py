"""Direct links (RVFL) for a stream whose rows leave the range that its layer was drawn for.

Neurons fall silent or level off out there. With links, the model follows as a linear one would.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from elmwood._core.backends.passes import features_of
from elmwood._core.backends.workers import Workers
from elmwood._core.features.background import background_of
from elmwood._core.features.layer import Layer
from elmwood._core.linalg.moments import Moments
from elmwood._models.online.batch import Batch
from elmwood._models.online.filters import MOST_LINKS
from elmwood._models.online.stream import MOST_WAITING, Stream
from elmwood._utils.types import Array

_ROWS_PER_NEURON, _MOST_ROWS = 4, 10_000


def with_direct_links(stream: Stream, batch: Batch, workers: Workers) -> Stream:
    """Return the stream with links, if these rows and those that wait have left its range."""
    layer, n_waiting = stream.layer, sum(map(len, stream.waiting))
    is_due = len(batch) >= stream.until_tuning or n_waiting + len(batch) > MOST_WAITING
    can_link = "linear" not in layer.activations and not sparse.issparse(layer.weights)
    if not (can_link and (is_due or len(batch) > 1)):
        return stream
    is_short = 0 < n_waiting <= MOST_WAITING and len(batch) <= MOST_WAITING
    rows = Batch.join((*stream.waiting, batch)) if is_short else batch[len(batch) // 2 :]
    if not len(outside := layer.columns_outside(rows.X)):
        return stream
    layer = layer.unmasked(rows.X)
    width = len(layer.scaler.factor)
    columns = np.arange(width) if width <= MOST_LINKS else outside[:MOST_LINKS]
    links = 1.0 * (columns[:, None] == np.arange(width + 2))
    linked = replace(
        layer,
        weights=np.vstack([layer.weights, links]),
        activations=(*layer.activations, "linear"),
        counts=(*layer.counts, len(links)),
    )
    if not (statistics := stream.statistics):
        return replace(stream, layer=linked, warned=True)
    moments = _extended(statistics.moments, *_links_from_neurons(stream.layer, linked, workers))
    statistics = replace(statistics, moments=moments)
    stream = replace(stream, layer=linked, statistics=statistics, needs_float64=True, warned=True)
    return replace(stream.tuned(), until_tuning=0)


def _links_from_neurons(layer: Layer, linked: Layer, workers: Workers) -> tuple[Array, Array]:
    """Return the linear map that gives the links' values within the layer's range.

    The earlier rows are gone, but there the neurons can stand in for a line almost exactly.
    """
    rng, size, known = np.random.default_rng(0), layer.n_features, background_of(layer)
    a, b, c = known[rng.integers(len(known), size=(3, min(_ROWS_PER_NEURON * size, _MOST_ROWS)))]
    assert layer.ranges is not None
    (low, high), margin = layer.ranges, 0.15 * np.ptp(layer.ranges, axis=0)
    rows = (a + rng.random((len(a), 1)) * (b - c)).clip(low - margin, high + margin)
    values = features_of(linked, rows, "float64", workers.quiet())
    values -= (mean := values.mean(axis=0))
    gram = values[:, :size].T @ values
    ridge = (1e-9 * np.trace(gram) / size + 1e-300) * np.eye(size)
    matrix = linalg.cho_solve(linalg.cho_factor(gram[:, :size] + ridge), gram[:, size:])
    return matrix, mean[size:] - mean[:size] @ matrix


def _extended(moments: Moments, matrix: Array, shift: Array) -> Moments:
    """Return the moments of rows ``[features, features @ matrix + shift, targets]``."""
    size = moments.n_features
    places = [size] * len(shift)
    scatter = np.insert(moments.scatter, places, matrix.T @ moments.scatter[:size], axis=0)
    scatter = np.insert(scatter, places, scatter[:, :size] @ matrix, axis=1)
    mean = np.insert(moments.mean, places, moments.mean[:size] @ matrix + shift)
    return replace(moments, mean=mean, scatter=scatter, n_features=size + len(shift))
