"""Sparse graphs that link similar rows."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from elmwood._core.backends.workers import Workers
from elmwood._core.features.hashing import hash_rows
from elmwood._models.embedding.neighbours import nearest_rows
from elmwood._utils.labels import check_partial_labels
from elmwood._utils.options import check_choice, check_size
from elmwood._utils.types import Array, Matrix, Table

AFFINITIES = ("heat", "binary")

_NEIGHBOURS = 5

_GROUP_ROWS = 30  # for each component, among which a row's far links are chosen
_FAR_LINKS = 2
_FAR_SHARE = 0.1  # of the weight of the near ones

_CLASS_LINKS = 4_000_000  # the most links that joining labelled rows may add


def neighbor_graph(X: Table, n_neighbors: int | str = "auto", *, affinity: str = "heat") -> Matrix:
    """Link each row to its nearest rows, and them back to it.

    The search costs the square of the rows. Where rows² × columns passes 10¹¹, it runs on the
    leading 32 principal components. Copies of a row do not count as its neighbours: each is linked
    to the first copy and to that one's neighbours, so that they never form an island.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_rows, n_columns)
        Distances are taken as they are, so scale the columns first.
    n_neighbors : int or "auto", default="auto"
        Neighbours of each row, itself not counted. "auto" is 5, or fewer on tiny tables.
    affinity : {"heat", "binary"}, default="heat"
        A link weighs ``exp(−d²/σᵢσⱼ)``, where σ is the distance to a row's last neighbour, or 1.

    Returns
    -------
    sparse array of shape (n_rows, n_rows)
        Symmetric, with an empty diagonal.

    Examples
    --------
    >>> neighbor_graph([[0], [1], [3]], 1, affinity="binary").toarray()
    array([[0., 1., 0.],
           [1., 0., 1.],
           [0., 1., 0.]])
    """
    X = check_array(X, accept_sparse="csr", dtype=[np.float64, np.float32])
    return link_neighbours(X, n_neighbors, affinity, Workers())


def link_neighbours(X: Matrix, n_neighbors: Any, affinity: Any, workers: Workers) -> Matrix:
    """Do `neighbor_graph` for checked rows, on these workers."""
    check_choice("affinity", affinity, AFFINITIES)
    n_rows, asked = X.shape[0], check_size("n_neighbors", n_neighbors)
    if asked is not None and asked >= n_rows:
        raise ValueError(
            f"n_neighbors={asked} is too many for {n_rows} rows. Lower it to {n_rows - 1} or less."
        )
    _, first, group = np.unique(hash_rows(X), return_index=True, return_inverse=True)
    if len(first) == 1:
        raise ValueError(
            f"All rows are identical (n_samples={n_rows}), so none is nearer than another. A graph "
            "needs at least two different rows."
        )
    # Back in the table's order, so that ties between neighbours do not fall by the hashes.
    first, group = np.sort(first), np.argsort(np.argsort(first))[group]
    count = min(asked or _NEIGHBOURS, len(first) - 1)
    distances, neighbours = nearest_rows(X[first], count, workers)
    weights = np.ones_like(distances)
    if affinity == "heat":
        reach = np.maximum(distances[:, -1], 1e-150)
        exponents = (distances / reach[:, None]) * (distances / reach[neighbours])
        weights = np.exp(-np.minimum(exponents, 10))  # an outlier keeps a weak link

    rows, copies = np.arange(n_rows), np.flatnonzero(first[group] != np.arange(n_rows))
    starts = np.append(np.repeat(rows, neighbours.shape[1]), copies)
    ends = np.append(first[neighbours][group], first[group[copies]])
    values = np.append(weights[group], np.ones(len(copies)))
    directed = sparse.csr_array((values, (starts, ends)), shape=(n_rows, n_rows))
    return _compact(directed.maximum(directed.T))


def link_afar(graph: Matrix, X: Matrix, n_components: int, workers: Workers) -> Matrix:
    """Also link each row, weakly, to its nearest among a few random rows.

    Those lie outside any clump of much less than a component's share of the table, so the clump is
    tied to its surroundings, and gets no response of its own. Large clusters stay apart.
    """
    n_rows = X.shape[0]
    if (n_groups := n_rows // (_GROUP_ROWS * max(n_components, 2))) < 2:
        return graph
    groups = np.array_split(np.random.default_rng(0).permutation(n_rows), n_groups)
    quiet = workers.quiet()
    ends = np.concatenate([rows[nearest_rows(X[rows], _FAR_LINKS, quiet)[1]] for rows in groups])
    starts = np.repeat(np.concatenate(groups), _FAR_LINKS)
    weights = np.full(ends.size, _FAR_SHARE * graph.sum() / (2 * ends.size))
    far = sparse.csr_array((weights, (starts, ends.ravel())), shape=graph.shape)
    return _compact(graph + (far + far.T))


def link_classes(graph: Matrix, y: Table, *, unlabeled: Any = None) -> Matrix:
    """Overwrite the links among labelled rows: 1 within a class, and 0 across classes.

    Where that would add more than 4,000,000 links, each row is linked to a random part of its
    class, with weights that give it the same degree.

    Parameters
    ----------
    graph : array-like or sparse matrix of shape (n_rows, n_rows)
        Symmetric, without negative weights.
    y : array-like of shape (n_rows,)
        Labels, with None or NaN for rows that have none.
    unlabeled : object, optional
        A further value that means no label.

    Returns
    -------
    sparse array of shape (n_rows, n_rows)

    Examples
    --------
    >>> chain = neighbor_graph([[0], [1], [3]], 1, affinity="binary")
    >>> link_classes(chain, ["a", "b", "a"]).toarray()
    array([[0., 0., 1.],
           [0., 0., 0.],
           [1., 0., 0.]])
    """
    graph = check_graph(graph)
    return link_codes(graph, check_partial_labels(y, graph.shape[0], unlabeled).codes)


def link_codes(graph: Matrix, codes: Array) -> Matrix:
    """Do `link_classes` for class positions, of which −1 is no label."""
    links = graph.tocoo()
    kept = (codes[links.row] < 0) | (codes[links.col] < 0)
    parts = [(links.row[kept], links.col[kept], links.data[kept])]
    partners, rng = _CLASS_LINKS // int((codes >= 0).sum()), np.random.default_rng(0)
    for code in range(codes.max() + 1):
        members = np.flatnonzero(codes == code)
        size = len(members)
        offsets = np.arange(1, size)
        if size - 1 > partners:
            half = rng.choice(offsets, max(8, partners // 2))
            offsets = np.append(half, -half)
        ends = members[(np.arange(size)[:, None] + offsets) % size].ravel()
        weight = (size - 1) / max(len(offsets), 1)
        parts.append((np.repeat(members, len(offsets)), ends, np.full(len(ends), weight)))
    starts, ends, values = map(np.concatenate, zip(*parts, strict=True))
    return _compact(sparse.csr_array((values, (starts, ends)), shape=graph.shape))


def check_graph(graph: Any, n_rows: int | None = None) -> Matrix:
    """Return a user's graph as a sparse array, if it is one that has a spectrum to speak of."""
    graph = check_array(graph, accept_sparse="csr", dtype=float, input_name="graph")
    graph = _compact(sparse.csr_array(graph, copy=True))
    n_rows = n_rows or graph.shape[0]
    if graph.shape != (n_rows, n_rows):
        raise ValueError(f"The graph must be {n_rows:,} × {n_rows:,}; got the shape {graph.shape}.")
    if graph.min() < 0 or not graph.nnz:
        raise ValueError("The graph's weights must be similarities: none negative, some positive.")
    if abs(graph - graph.T).max() > 1e-6 * graph.max():
        raise ValueError("The graph must be symmetric. Make it so with (graph + graph.T) / 2.")
    return graph


def _compact(graph: Matrix) -> Matrix:
    """Drop stored zeros, which would count as links, and use 32-bit indices, as LU needs."""
    graph.eliminate_zeros()
    parts = graph.data, graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    return sparse.csr_array(parts, shape=graph.shape)
