"""The backend of compiled kernels. What they do not cover is left to NumPy."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from elmwood._core.backends.backend import NUMPY, Backend, GramJob, GramSum
from elmwood._core.backends.integer_gram import IntegerGramSum, output_ranges, suits, unit_weight
from elmwood._core.backends.panels import LARGEST_WEIGHT, PackedLayer, pack
from elmwood._core.features.grids import Grids
from elmwood._core.features.kernels import Kernel, KernelMap
from elmwood._core.features.layer import Layer
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.ridge import Readout
from elmwood._native import KERNELS, PANELS, instruction_set, kernels
from elmwood._utils.matrices import aligned, as_floats
from elmwood._utils.types import Array, Matrix

_MOST_FUSED_OUTPUTS = 48  # with more, BLAS reads the features out sooner than the kernel
_WIDEST_L2 = 64  # with more columns, BLAS finds Euclidean distances sooner by a matrix product


@cache
def native_backend(name: str) -> "NativeBackend":
    """Return the backend of an instruction set."""
    return NativeBackend(name)


class NativeBackend(Backend):
    """Layers in float32 and in rounded integers, and the kernels of a distance in float64."""

    def __init__(self, name: str) -> None:
        self.name, self.panel = name, PANELS[name]

    def __reduce__(self) -> tuple[Any, ...]:
        return backend_here, ()  # a Dask worker may have another processor, or no compiler

    def features(self, features: FeatureMap, precision: str) -> Callable[[Matrix, Array], Array]:
        if isinstance(features, KernelMap) and precision == "float64":
            kernel, scaler = features.kernel, features.scaler
            return lambda rows, out: self.kernel(kernel, scaler(rows), features.centres, out)
        if precision != "float32" or not (packed := self.packed(features)):
            return super().features(features, precision)

        def fill(rows: Matrix, out: Array) -> Array:
            kernels.features(self.name, packed.arrays, as_floats(rows), out)
            if len(far := np.flatnonzero(np.isnan(out[:, 0]))):
                out[far] = features.fill(rows[far], out[far])
            return out

        return fill

    def outputs(
        self, features: FeatureMap, readout: Readout, precision: str
    ) -> Callable[[Matrix], Array]:
        packed = self.packed(features) if precision == "float32" else None
        is_kernel = isinstance(features, KernelMap) and precision == "float64"
        if is_kernel or (packed and not self.fuses(features, readout, precision)):
            fill, width = self.features(features, precision), features.n_features
            weights = readout.in_precision(precision)[0]
            return lambda rows: fill(rows, np.empty((rows.shape[0], width), precision)) @ weights
        if not packed:
            return super().outputs(features, readout, precision)
        if (coef := packed.readouts.get(readout)) is None:
            coef = packed.readouts[readout] = packed.spread(readout.in_precision(precision)[0].T)

        def compute(rows: Matrix) -> Array:
            out = np.empty((rows.shape[0], len(coef)), np.float32)
            kernels.outputs(self.name, packed.arrays, as_floats(rows), coef, out)
            return out

        return compute

    def fuses(self, features: FeatureMap, readout: Readout, precision: str) -> bool:
        is_packed = precision == "float32" and self.packed(features) is not None
        return is_packed and len(readout.intercept) <= _MOST_FUSED_OUTPUTS

    def gram(self, features: FeatureMap, job: GramJob) -> GramSum:
        if job.may_round and isinstance(features, Layer) and self.packed(features):
            ranges, unit = output_ranges(features), unit_weight(job.weights)
            if ranges is not None and unit is not None and suits(features, ranges, job.spread):
                return IntegerGramSum(features, job, self.name, ranges, unit)
        return super().gram(features, job)

    def kernel(self, kernel: Kernel, rows: Matrix, centres: Matrix, out: Array) -> Array:
        if not (_covers(kernel.name, rows, centres) and kernel.gamma > 0):
            return super().kernel(kernel, rows, centres, out)
        kernels.kernel(self.name, KERNELS.index(str(kernel.name)), kernel.rate, rows, centres, out)
        return out

    def distances(self, name: str, points: Array, out: Array) -> Array:
        if not _covers(name, points, points):
            return super().distances(name, points, out)
        kernels.kernel(self.name, KERNELS.index(name), 0, points, points, out)
        return out

    def of_distances(self, kernel: Kernel, distances: Array) -> Array:
        if distances.dtype != np.float32 or not kernel.rate < LARGEST_WEIGHT:
            return super().of_distances(kernel, distances)
        out, kind = np.empty_like(distances), KERNELS.index(str(kernel.name))
        kernels.of_distances(self.name, kind, kernel.rate, distances, out)
        return out

    def grid_outputs(self, grids: Grids, rows: slice, at_nodes: Array, out: Array) -> None:
        kernels.grid_outputs(self.name, _placed(grids, rows), at_nodes, out)

    def grid_sums(self, grids: Grids, rows: slice, at_rows: Array, out: Array) -> None:
        kernels.grid_sums(self.name, _placed(grids, rows), out, at_rows)

    def grid_gram(
        self, grids: Grids, rows: slice, roots: Array, part: int, parts: int, out: Array
    ) -> None:
        kernels.grid_gram(self.name, _placed(grids, rows), roots, part, parts, out)

    def packed(self, features: FeatureMap) -> PackedLayer | None:
        """Return a layer's packed form, if the kernels can compute it."""
        return pack(features, self.panel) if isinstance(features, Layer) else None


def backend_here() -> Backend:
    """Return the backend for this machine's processor."""
    return native_backend(name) if (name := instruction_set()) else NUMPY


def _placed(grids: Grids, rows: slice) -> tuple[Array, Array, int, int]:
    positions = aligned(grids.positions, np.uint32)  # which another worker may have sent
    return positions, aligned(grids.sides, np.int32), rows.start, rows.stop


def _covers(name: Any, rows: Matrix, centres: Matrix) -> bool:
    plain = not (sparse.issparse(rows) or sparse.issparse(centres))
    return plain and name in KERNELS and (name == "laplacian" or rows.shape[1] <= _WIDEST_L2)
