"""The vectors that spectral regression regresses onto."""

from collections.abc import Callable

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigsh, splu

from elmwood._models.embedding.graph import check_graph
from elmwood._utils.labels import check_labels
from elmwood._utils.options import check_count
from elmwood._utils.types import Array, Matrix, Table

_DENSE_ROWS = 400
_LANCZOS_RESTARTS = 150


def class_responses(y: Table) -> Array:
    """Return orthonormal vectors of zero mean that are constant within each class.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Class labels.

    Returns
    -------
    ndarray of shape (n_rows, n_classes - 1)
        Any rotation of them would do as well.

    Examples
    --------
    >>> class_responses(["a", "a", "b", "b"]).ravel()
    array([ 0.5,  0.5, -0.5, -0.5])
    """
    codes = check_labels(y, len(y)).codes
    return contrasts(np.bincount(codes))[codes]


def graph_responses(graph: Matrix, n_components: int = 2) -> Array:
    """Return the leading solutions of ``Wy = λDy``, less the constant one.

    W is the graph and D holds its degrees. A graph in several pieces has λ = 1 several times; those
    solutions, which are constant on each piece, come first.

    Parameters
    ----------
    graph : array-like or sparse matrix of shape (n_rows, n_rows)
        Symmetric, without negative weights. A row with no link is given one to itself.
    n_components : int, default=2
        The number of solutions, below the number of rows.

    Returns
    -------
    ndarray of shape (n_rows, n_components)
        By falling λ, with ``yᵀDy = 1``.

    Examples
    --------
    >>> path = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> graph_responses(path, 1).ravel().round(3) + 0
    array([ 0.707,  0.   , -0.707])
    """
    graph = check_graph(graph)
    n_rows = graph.shape[0]
    if check_count("n_components", n_components) >= n_rows:
        raise ValueError(
            f"n_components={n_components} is too many for a graph of {n_rows} rows: the limit is "
            f"{n_rows - 1}. Lower it."
        )
    graph = graph + sparse.diags_array((graph.sum(axis=1) == 0) * graph.data.mean())
    degrees = graph.sum(axis=1)
    n_pieces, pieces = connected_components(graph, directed=False)
    volumes = np.bincount(pieces, degrees)
    responses = contrasts(volumes, min(n_pieces - 1, n_components))[pieces]
    if count := n_components - responses.shape[1]:
        # Lanczos would silently miss copies of λ = 1, so those are taken out beforehand.
        constants = sparse.csr_array(
            (np.sqrt(degrees / volumes[pieces]), (np.arange(n_rows), pieces))
        )
        scale = sparse.diags_array(degrees**-0.5)
        others = _leading(scale @ graph @ scale, constants, count)
        responses = np.hstack([responses, scale @ others])
    return responses * signs_of(responses)


def contrasts(sizes: Array, count: int | None = None) -> Array:
    """Return values for groups of these sizes that make orthonormal vectors of zero mean.

    Fewer than all of them are drawn at random, which gives every group a place of its own.
    """
    n_groups = len(sizes)
    if count is None or count == n_groups - 1:
        values = np.eye(n_groups)[:, np.argsort(-sizes, kind="stable")[:-1]]
    else:
        values = np.random.default_rng(0).standard_normal((n_groups, count))
    roots = np.sqrt(sizes)[:, None]
    basis = np.linalg.qr(np.hstack([roots, roots * values]))[0][:, 1:] / roots
    return basis * signs_of(basis)


def signs_of(columns: Array) -> Array:
    """Return the signs that make each column's first large entry positive, so that fits repeat."""
    large = abs(columns) >= 0.9 * abs(columns).max(axis=0, initial=0)
    return np.where(columns[large.argmax(axis=0), np.arange(columns.shape[1])] < 0, -1.0, 1.0)


def _leading(matrix: Matrix, excluded: Matrix, count: int) -> Array:
    """Return a matrix's top eigenvectors, orthogonal to the excluded ones. Its norm is 1."""
    size = matrix.shape[0]
    if size <= max(_DENSE_ROWS, 3 * count + excluded.shape[1]):
        deflated = (matrix - 3 * excluded @ excluded.T).toarray()
        return linalg.eigh(deflated)[1][:, ::-1][:, :count]
    try:
        return _lanczos(lambda x: matrix @ x + 2 * x, excluded, count, _LANCZOS_RESTARTS)
    except ArpackNoConvergence:
        # Rows along a curve or a sheet give eigenvalues too close for plain Lanczos, but then the
        # factors stay sparse, and the inverse spreads those eigenvalues apart.
        shifted = sparse.csc_array((1 + 1e-9) * sparse.eye_array(size) - matrix)
        factors = splu(shifted, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        return _lanczos(factors.solve, excluded, count, None)


def _lanczos(
    apply: Callable[[Array], Array], excluded: Matrix, count: int, restarts: int | None
) -> Array:
    """Return the top eigenvectors of a positive operator, with every copy of a repeated value."""
    size, rng = excluded.shape[0], np.random.default_rng(0)
    transposed = excluded.T.tocsr()
    values, vectors = np.empty(0), np.empty((size, 0))

    def outside(x: Array) -> Array:
        x = x - excluded @ (transposed @ x)
        return x - vectors @ (vectors.T @ x) if len(values) else x

    operator = LinearOperator((size, size), lambda x: outside(apply(outside(x))), dtype=float)
    while True:  # each further run looks for a copy that the earlier ones missed
        wanted = 1 if len(values) else count
        start = outside(rng.standard_normal(size))
        basis_size = min(size, max(40, 2 * wanted + 10))
        found = eigsh(
            operator, wanted, which="LA", v0=start, ncv=basis_size, maxiter=restarts, tol=1e-10
        )
        if len(values) and found[0][0] <= values[-1] * (1 + 1e-9):
            return vectors
        values, vectors = np.append(values, found[0]), np.hstack([vectors, found[1]])
        order = np.argsort(-values)[:count]
        values, vectors = values[order], vectors[:, order]
