"""Fingerprints of rows, to find identical ones without comparing them."""

import numpy as np
from scipy import sparse

from elmwood._utils.memory import CACHE_BYTES
from elmwood._utils.types import Array, Matrix

MIXER = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(rows: Matrix, salt: int = 0) -> Array:
    """Return 64 bits a row, equal for equal values whatever their type or storage."""
    n_rows, n_columns = rows.shape
    multipliers = column_multipliers(n_columns, salt)
    if sparse.issparse(rows):
        rows = rows.copy()
        rows.sum_duplicates()
        running = np.zeros(rows.nnz + 1, np.uint64)
        np.cumsum(_mix(rows.data) * multipliers[rows.indices], out=running[1:])
        return np.diff(running[rows.indptr])
    step = max(1, CACHE_BYTES // (16 * n_columns))  # the mixing holds two words a value
    chunks = (rows[start : start + step] for start in range(0, max(n_rows, 1), step))
    return np.concatenate([np.einsum("ij,j->i", _mix(chunk), multipliers) for chunk in chunks])


def column_multipliers(n_columns: int, salt: int = 0) -> Array:
    """Return an odd number for each column."""
    return _mix(np.arange(1.0, n_columns + 1) + salt / 2) | np.uint64(1)


def _mix(values: Array) -> Array:
    """Spread each value's bits over a whole word. Zero stays zero, so sparse rows agree."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # adding 0 turns -0.0 into 0.0
    bits ^= bits >> np.uint64(32)
    bits *= MIXER
    bits ^= bits >> np.uint64(29)
    return bits


def find_known(values: Array, known: Array) -> tuple[Array, Array]:
    """Return which values are among the sorted `known`, and where."""
    places = np.minimum(np.searchsorted(known, values), len(known) - 1)
    hits = np.flatnonzero(known[places] == values)
    return hits, places[hits]
