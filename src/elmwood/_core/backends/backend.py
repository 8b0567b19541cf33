"""What a backend does, and how NumPy does it. The others override what they can do better.

Each operation is prepared once for a pass over a table, so that weights are converted or uploaded
once, and is then called for each block of rows, from any thread.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.factors import Lapack
from elmwood._utils.types import Array, Matrix


class Backend(Lapack):
    """The operations on which nearly all of a model's time is spent. All take NumPy's arrays."""

    threaded = True  # whether blocks gain from being dealt to several threads
    block_values = 2**19  # features in a block of outputs: few enough for the cache

    def features(self, features: FeatureMap, precision: str) -> Callable[[Matrix, Array], object]:
        """Return a function that writes the features of rows: a layer's, or a block of a kernel."""
        return features.fill

    def outputs(self, features: FeatureMap, coef: Array) -> Callable[[Matrix], Array]:
        """Return the function ``features(rows) @ coef``, in the type of `coef`."""
        buffer = _Buffer(features.n_features, coef.dtype)
        return lambda rows: features.fill(rows, buffer.take(rows.shape[0])) @ coef

    def gram(self, features: FeatureMap, shift: Array, n_targets: int) -> "GramSum":
        """Return an empty sum for rows ``[features - shift, targets, 1]``, in `shift`'s type."""
        return GramSum(features, shift, n_targets)

    def inner_products(self, rows: Array) -> Array:
        """Return ``rows @ rows.T``."""
        return rows @ rows.T


NUMPY = Backend()


class GramSum:
    """A Gram matrix in float64. Any thread may compute a block; one thread adds them, in order."""

    def __init__(self, features: FeatureMap, shift: Array, n_targets: int) -> None:
        self.features, self.shift, self.width = features, shift, len(shift) + n_targets + 1
        width = self.width
        # Long blocks pay for the L² work that each one ends with, and for Python's own overhead.
        self.block_rows = 4096 if width > 1500 else int(np.clip(2**20 // width, 2048, 8192))
        self.block_bytes = (self.block_rows + 3 * width) * width * shift.itemsize
        self._buffer, self._total = _Buffer(width, shift.dtype), np.zeros((width, width))
        self._spares: list[Array] = []  # a large new matrix would be paged in for each block

    def block(self, rows: Matrix, targets: Array, roots: Array | None) -> Any:
        """Return the products of some rows, each multiplied by its root, which is at most 1."""
        block, split = self._buffer.take(len(targets)), len(self.shift)
        self.features.fill(rows, block[:, :split])
        if self.shift.any():
            block[:, :split] -= self.shift
        block[:, split:-1], block[:, -1] = targets, 1
        if roots is not None:
            block[roots == 0] = 0
            block *= roots[:, None]
        try:
            out = self._spares.pop()
        except IndexError:
            out = None
        return np.matmul(block.T, block, out=out)  # NumPy sees the symmetry, and calls syrk

    def add(self, products: Any, weight: float) -> None:
        """Add what `block` gave, times a weight."""
        self._total += products if weight == 1 else np.multiply(products, weight, dtype=float)
        self._spares.append(products)

    def total(self) -> Array:
        """Return the sum of the blocks."""
        return self._total


class _Buffer(threading.local):
    """One block of memory for each thread, reused from block to block within a pass."""

    def __init__(self, width: int, dtype: np.dtype[Any]) -> None:
        self.width, self.flat = width, np.empty(0, dtype)

    def take(self, n_rows: int) -> Array:
        if len(self.flat) < n_rows * self.width:  # blocks differ by a row at most
            self.flat = np.empty((n_rows + 1) * self.width, self.flat.dtype)
        # Column by column, so that any range of neurons is one contiguous run.
        return self.flat[: n_rows * self.width].reshape(self.width, -1).T
