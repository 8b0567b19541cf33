"""Operations that read the same on dense and on sparse matrices."""

import numpy as np
from scipy import sparse

from elmwood._utils.blas import one_thread_if_wide
from elmwood._utils.types import Array, Matrix


def dense(matrix: Matrix) -> Array:
    """Return the matrix as a NumPy array, without a copy if it is one."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def squared_norms(rows: Matrix) -> Array:
    """Return each row's squared length."""
    return row_products(rows, rows)


def row_products(left: Matrix, right: Matrix) -> Array:
    """Return the inner product of each row with its counterpart."""
    if sparse.issparse(left):
        return np.asarray(left.multiply(right).sum(axis=1)).ravel()
    return np.einsum("ij,ij->i", left, right)


def scale_rows(rows: Matrix, factors: Array) -> Matrix:
    """Return the rows, each multiplied by its factor."""
    if sparse.issparse(rows):
        return sparse.csr_array(rows.multiply(factors[:, None]))
    return rows * factors[:, None]


def stack_rows(parts: list[Matrix]) -> Matrix:
    """Stack matrices; the result is sparse if any of them is."""
    if any(map(sparse.issparse, parts)):
        return sparse.csr_array(sparse.vstack([sparse.csr_array(part) for part in parts]))
    return np.concatenate(parts)


def append_columns(rows: Matrix, *columns: Array | float) -> Matrix:
    """Return the rows with more columns on their right. A number stands for a constant column."""
    extra = np.empty((rows.shape[0], len(columns)), rows.dtype, "F")
    for k, column in enumerate(columns):
        extra[:, k] = column
    if sparse.issparse(rows):
        return sparse.csr_array(sparse.hstack([rows, sparse.csr_array(extra)]))
    return np.concatenate([rows, extra], axis=1)


def product_into(rows: Matrix, others: Matrix, out: Array) -> Array:
    """Write the inner products of `rows` with `others` into `out`."""
    if sparse.issparse(rows) or sparse.issparse(others):
        out[...] = dense(rows @ others.T)
        return out
    return np.matmul(rows, others.T, out=out)


def gram_of(columns: Array, out: Array | None = None) -> Array:
    """Return ``columns.T @ columns``. NumPy sees the symmetry, and calls syrk."""
    with one_thread_if_wide(columns.shape[1]):
        return np.matmul(columns.T, columns, out=out)


def column_ranges(rows: Matrix) -> tuple[Array, Array]:
    """Return each column's smallest and largest value."""
    return np.ravel(dense(rows.min(axis=0))), np.ravel(dense(rows.max(axis=0)))


def middle_of(points: Array) -> Array:
    """Return a central point that no outlier moves."""
    return np.median(points[:: 1 + len(points) // 64], axis=0)


def as_floats(rows: Matrix) -> Array:
    """Return rows as an array of float32 or float64, without a copy if they are so already."""
    rows = dense(rows)
    return rows if rows.dtype in (np.float32, np.float64) else rows.astype(np.float64)


def aligned(values: Array, dtype: type) -> Array:
    """Return an array as C reads it. One that came from a Dask worker may lie at any address."""
    return np.require(values, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def mean_row(rows: Matrix) -> Array:
    """Return the mean of up to 20,000 evenly spaced rows, in float64 and without overflow."""
    rows = rows[:: 1 + rows.shape[0] // 20_000].astype(float)
    return np.ravel((rows / rows.shape[0]).sum(axis=0))
