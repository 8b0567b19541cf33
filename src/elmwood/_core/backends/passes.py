"""The two passes over a table: summing its features, and mapping them to outputs.

Rows go through in blocks, so the features of the whole table are never held.
"""

import threading
from typing import Protocol

import numpy as np
from scipy import sparse

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.maps import FeatureMap
from elmwood._core.features.samples import MAX_DENSE_COLUMNS, subsample
from elmwood._core.linalg.devices import Block, Device, beside, library_of, to_host
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.ridge import Readout
from elmwood._utils.blas import limit_blas
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array, Matrix, Rows


class Targets(Protocol):
    """A matrix of targets, or anything that gives rows of one when asked."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of outputs."""

    def __getitem__(self, rows: Rows, /) -> Array: ...


def sum_over_rows(
    features: FeatureMap,
    X: Matrix,
    Y: Targets,
    weights: Array | None,
    precision: str,
    workers: Workers,
) -> Moments:
    """Return the moments of ``[features(X), Y]``; they are not finite if `precision` overflows."""
    workers, split = workers.placed(precision), features.n_features
    width = split + Y.shape[1] + 1
    with limit_blas(1):  # BLAS threads, once woken, would spin beside those that sum the blocks
        shift, unit = _typical_row(features, X, Y, weights, precision)
    feature_shift = workers.device.put(shift[:split].astype(precision))
    shifting = shift[:split].any()
    # Long blocks pay for the L² work that each one ends with, and for Python's own overhead.
    most = 4096 if width > 1500 else int(np.clip(2**20 // width, 2048, 8192))
    blocks = split_rows(X.shape[0], min(most, _rows_for(X, 2**22)))
    buffers = _Buffers(blocks, width, precision, workers.device)

    spares: list[Block] = []  # a large new matrix would have to be paged in for each block

    def spare_matrix() -> Block:
        try:
            return spares.pop()
        except IndexError:
            return workers.device.empty((width, width), precision)

    def products_of(rows: slice) -> tuple[Block, float]:
        block = buffers.take(rows)
        heaviest = 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            features.fill(X[rows], block[:, :split])
            if shifting:  # without it, centring afterwards would cancel the digits
                block[:, :split] -= feature_shift
            block[:, split:-1] = beside(block, (Y[rows] - shift[split:]) / unit)
            block[:, -1] = 1
            if weights is not None:
                heaviest = float(weights[rows].max()) or 1.0
                roots = beside(block, np.sqrt(weights[rows] / heaviest).astype(precision))
                block[roots == 0] = 0
                block *= roots[:, None]
            # NumPy sees the symmetry, and calls syrk.
            return library_of(block).matmul(block.T, block, out=spare_matrix()), heaviest

    adder = workers.device.taking("float64")
    total = adder.put(np.zeros((width, width)))
    xp = library_of(total)

    def add(result: tuple[Block, float]) -> None:
        products, heaviest = adder.put(result[0]), result[1]
        with np.errstate(over="ignore", invalid="ignore"):
            if heaviest != 1:
                products = heaviest * xp.asarray(products, dtype=xp.float64)
            xp.add(total, products, out=total)
        spares.append(result[0])

    bytes_each = buffers.n_bytes + 3 * width**2 * buffers.dtype.itemsize
    workers.run(products_of, blocks, "Fitting", collect=add, bytes_each=bytes_each)
    summed = to_host(total)
    with np.errstate(over="ignore", invalid="ignore"):
        summed[split:-1] *= unit[:, None]
        summed[:, split:-1] *= unit
        return Moments.from_shifted(summed, shift, split, precision)


def features_of(features: FeatureMap, X: Matrix, precision: str, workers: Workers) -> Array:
    """Return the features of every row."""
    shape = (X.shape[0], features.n_features)
    require_memory(
        float(np.dtype(precision).itemsize) * shape[0] * shape[1],
        f"A matrix of {shape[0]:,} rows and {shape[1]:,} features",
        "Transform the rows in batches.",
    )
    out, workers = np.empty(shape, precision), workers.placed(precision)
    device = workers.device

    def fill(rows: slice) -> None:
        if device.name is None:
            features.fill(X[rows], out[rows])
        else:
            out[rows] = to_host(features.fill(X[rows], device.empty(out[rows].shape, precision)))

    workers.run(fill, _output_blocks(features, X, device), "Computing features")
    return out


def outputs_of(
    features: FeatureMap, readout: Readout, X: Matrix, precision: str, workers: Workers
) -> Array:
    """Return ``features(X) @ coef + intercept``, in float64."""
    workers = workers.placed(precision)
    blocks = _output_blocks(features, X, workers.device)
    buffers = _Buffers(blocks, features.n_features, precision, workers.device)
    coef, unit = readout.in_precision(precision)
    coef = workers.device.put(coef)
    out = np.empty((X.shape[0], coef.shape[1]))

    def fill(rows: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            block = features.fill(X[rows], buffers.take(rows))
            out[rows] = to_host(block @ coef) * unit + readout.intercept
        if precision == "float32" and not np.isfinite(out[rows]).all():  # rows absurdly far out
            out[rows] = outputs_of(features, readout, X[rows], "float64", Workers(1))

    workers.run(fill, blocks, "Predicting", bytes_each=buffers.n_bytes)
    return out


class _Buffers(threading.local):
    """One block of memory for each thread, reused from block to block within a call."""

    def __init__(self, blocks: list[slice], width: int, precision: str, device: Device) -> None:
        self.width, self.dtype = width, np.dtype(precision)
        self.flat = device.empty((blocks[0].stop - blocks[0].start + 1) * width, precision)
        self.n_bytes = self.flat.nbytes

    def take(self, rows: slice) -> Block:
        # Column by column, so that any range of neurons is one contiguous run.
        return self.flat[: (rows.stop - rows.start) * self.width].reshape(self.width, -1).T


def _rows_for(X: Matrix, n_values: int) -> int:
    """Return how many rows of X, once scaled, hold about `n_values` numbers."""
    stays_sparse = sparse.issparse(X) and X.shape[1] > MAX_DENSE_COLUMNS
    return max(64, n_values // (MAX_DENSE_COLUMNS if stays_sparse else X.shape[1]))


def _output_blocks(features: FeatureMap, X: Matrix, device: Device) -> list[slice]:
    """Return blocks small enough for the cache, yet long enough for a fast matrix product."""
    n_values = 2**19 if device.name is None else 2**24  # a device pays for each call, not its cache
    most = max(n_values // features.n_features, 512 if X.shape[1] > 100 else 256)
    return split_rows(X.shape[0], min(most, _rows_for(X, 2**21)))


def _typical_row(
    features: FeatureMap, X: Matrix, Y: Targets, weights: Array | None, precision: str
) -> tuple[Array, Array]:
    """Return a central row of ``[features, targets]``, and each target's rough spread."""
    rows = subsample(X.shape[0], weights, 63, np.random.default_rng(0))
    with np.errstate(over="ignore", invalid="ignore"):
        sample = features.fill(X[rows], np.empty((len(rows), features.n_features), precision))
        ordered = np.sort(np.hstack([sample, Y[rows]]).astype(float), axis=0)
        middle, spread = ordered[len(rows) // 2], ordered[-1] - ordered[0]
    split = features.n_features
    if (abs(middle) <= spread)[:split].all() and np.mean(ordered[-1] * ordered[0] < 0) > 0.5:
        middle[:split] = 0  # features that straddle zero need no shift, which saves a pass
    return middle, np.ldexp(1.0, np.frexp(spread[split:])[1])
