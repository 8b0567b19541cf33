"""What a backend does, and how NumPy does it. The others override what they can do better.

Each operation is prepared once for a pass over a table, so that weights are converted or uploaded
once, and is then called for each block of rows, from any thread.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from elmwood._core.features.grids import Grids
from elmwood._core.features.kernels import Kernel
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.factors import Lapack
from elmwood._core.linalg.ridge import Readout
from elmwood._utils.matrices import gram_of
from elmwood._utils.types import Array, Matrix


class Backend(Lapack):
    """The operations on which nearly all of a model's time is spent. All take NumPy's arrays."""

    threaded = True  # whether blocks gain from being dealt to several threads
    block_values = 2**19  # features in a block of outputs: few enough for the cache

    def features(self, features: FeatureMap, precision: str) -> Callable[[Matrix, Array], Array]:
        """Return a function that writes the features of rows: a layer's, or a block of a kernel."""
        return features.fill

    def outputs(
        self, features: FeatureMap, readout: Readout, precision: str
    ) -> Callable[[Matrix], Array]:
        """Return the function from rows to their features times the readout's weights."""
        coef, buffer = readout.in_precision(precision)[0], _Buffer(features.n_features, precision)
        return lambda rows: features.fill(rows, buffer.take(rows.shape[0])) @ coef

    def fuses(self, features: FeatureMap, readout: Readout, precision: str) -> bool:
        """Tell whether `outputs` reads each feature out as it is made."""
        return False

    def gram(self, features: FeatureMap, job: "GramJob") -> "GramSum":
        """Return an empty sum of the products of rows ``[features - shift, targets, 1]``."""
        return GramSum(features, job)

    def kernel(self, kernel: Kernel, rows: Matrix, centres: Matrix, out: Array) -> Array:
        """Write a block of a kernel, between rows and centres that are already scaled."""
        return kernel.fill(rows, centres, out)

    def distances(self, name: str, points: Array, out: Array) -> Array:
        """Write the distances, among points around zero, that this kernel is a function of."""
        if name == "laplacian":
            out[...] = squareform(pdist(points, "cityblock").astype(out.dtype))
            return out
        for start in range(0, len(points), 256):
            rows = points[start : start + 256]
            block = np.empty((len(rows), len(points)), points.dtype)
            out[start : start + 256] = Kernel(name).distances(rows, points, block)
        return out

    def of_distances(self, kernel: Kernel, distances: Array) -> Array:
        """Return the kernel of what `distances` gave."""
        matrix = distances.copy()
        for start in range(0, len(matrix), 64):  # a block stays in the cache for all its passes
            kernel.of_distances(matrix[start : start + 64])
        return matrix

    def inner_products(self, rows: Array) -> Array:
        """Return ``rows @ rows.T``."""
        return gram_of(rows.T)

    def grid_outputs(self, grids: Grids, rows: slice, at_nodes: Array, out: Array) -> None:
        """Add to `out` the rows' neurons times values at the nodes."""
        out += grids.matrix(rows) @ at_nodes

    def grid_sums(self, grids: Grids, rows: slice, at_rows: Array, out: Array) -> None:
        """Add to `out` a histogram of each column of the rows' values."""
        out += grids.matrix(rows).T @ at_rows

    def grid_gram(
        self, grids: Grids, rows: slice, roots: Array, part: int, parts: int, out: Array
    ) -> None:
        """Add HᵀWH on and below the diagonal, in the lines of every `parts`-th grid from `part`."""
        H = sparse.csc_array(sparse.diags(roots) @ grids.matrix(rows))
        owners = np.repeat(np.arange(len(grids.sides)), np.diff(grids.edges))
        lines = np.flatnonzero(owners % parts == part)
        out[lines] += (H[:, lines].T @ H).toarray()


NUMPY = Backend()


@dataclass(frozen=True, eq=False)
class GramJob:
    """What a backend is told of a pass before it begins."""

    shift: Array  # a typical row of features, in the type to compute in
    spread: Array  # the range of each feature over a few rows
    n_targets: int
    weights: Array | None
    may_round: bool  # whether any arithmetic of about float32's accuracy will do


class GramSum:
    """A Gram matrix in float64. Any thread may compute a block; one thread adds them, in order."""

    rounding = 0.0  # as in `Moments`

    def __init__(self, features: FeatureMap, job: GramJob) -> None:
        self.features, self.shift, self.precision = features, job.shift, job.shift.dtype.name
        width = self.width = len(job.shift) + job.n_targets + 1
        # Long blocks pay for the L² work that each one ends with, and for Python's own overhead.
        self.block_rows = 4096 if width > 1500 else int(np.clip(2**20 // width, 2048, 8192))
        self.block_bytes = (self.block_rows + 3 * width) * width * job.shift.itemsize
        self._buffer, self._total = _Buffer(width, self.precision), np.zeros((width, width))
        self._spares: list[Array] = []  # a large new matrix would be paged in for each block

    def block(self, rows: Matrix, targets: Array, weights: Array | None) -> Any:
        """Return the products of some rows, for `add`."""
        if weights is None:
            return self._products(rows, targets, None), 1.0
        heaviest = float(weights.max()) or 1.0  # weights may exceed float32's range
        roots = np.sqrt(weights / heaviest).astype(self.precision)
        return self._products(rows, targets, roots), heaviest

    def add(self, block: Any) -> None:
        """Add what `block` gave."""
        products, weight = block
        self._total += products if weight == 1 else np.multiply(products, weight, dtype=float)
        self._spares.append(products)

    def total(self) -> Array:
        """Return the sum of the blocks."""
        return self._total

    def _products(self, rows: Matrix, targets: Array, roots: Array | None) -> Any:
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
        return gram_of(block, out)


class _Buffer(threading.local):
    """One block of memory for each thread, reused from block to block within a pass."""

    def __init__(self, width: int, precision: str) -> None:
        self.width, self.flat = width, np.empty(0, precision)

    def take(self, n_rows: int) -> Array:
        if len(self.flat) < n_rows * self.width:  # blocks differ by a row at most
            self.flat = np.empty((n_rows + 1) * self.width, self.flat.dtype)
        # Column by column, so that any range of neurons is one contiguous run.
        return self.flat[: n_rows * self.width].reshape(self.width, -1).T
