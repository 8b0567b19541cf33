"""The graph that an estimator builds: on scaled rows and, in a large table, on a sample of them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import draw_reference, subsample
from elmwood._core.features.scaler import Scaler
from elmwood._models.embedding.graph import check_graph, link_neighbours
from elmwood._utils.types import Array, Matrix

# The graph's cost stops growing here. The learnt map places the other rows as it does new ones.
MAX_GRAPH_ROWS = 30_000


@dataclass(frozen=True, eq=False)
class RowGraph:
    """A graph, and the rows of the table that are its nodes."""

    rows: Array
    links: Matrix
    nodes: Matrix | None = None  # those rows, scaled, unless the graph was given


def graph_of(
    X: Matrix,
    n_neighbors: Any,
    affinity: Any,
    scaling: str | None,
    rng: np.random.Generator,
    workers: Workers,
    labelled: Array | None = None,
) -> RowGraph:
    """Build the graph, or check the one given as `affinity`. Labelled rows are preferred."""
    n_rows = X.shape[0]
    if isinstance(affinity, str) and affinity == "precomputed":
        raise ValueError("Give the precomputed graph itself: affinity=graph.")
    if not (isinstance(affinity, str) or affinity is None or callable(affinity)):
        return RowGraph(np.arange(n_rows), check_graph(affinity, n_rows))
    rows = subsample(n_rows, None, MAX_GRAPH_ROWS, rng)
    if labelled is not None and len(rows) < n_rows:
        rows = np.union1d(rows, subsample(n_rows, labelled, MAX_GRAPH_ROWS // 2, rng))
    nodes = X if len(rows) == n_rows else X[rows]
    if callable(affinity):
        return RowGraph(rows, check_graph(affinity(nodes), len(rows)))
    scaler = Scaler.of(draw_reference(X, None, rng), scaling)
    scaled = scaler(nodes, np.float32 if nodes.size > 5_000_000 else np.float64)
    return RowGraph(rows, link_neighbours(scaled, n_neighbors, affinity, workers), scaled)
