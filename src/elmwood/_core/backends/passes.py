"""The passes over a table: for its moments, its features and its outputs.

Rows go through in blocks, so the features of the whole table are never held.
"""

from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from elmwood._core.backends.backend import Backend, GramJob
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.maps import FeatureMap
from elmwood._core.features.samples import MAX_DENSE_COLUMNS, subsample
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


def moments_of(
    features: FeatureMap,
    X: Matrix,
    Y: Targets,
    weights: Array | None,
    precision: str,
    workers: Workers,
    may_round: bool = False,
) -> Moments:
    """Return the moments of ``[features(X), Y]``; they are not finite if `precision` overflows."""
    split = features.n_features
    # Without a shift to a typical row, centring afterwards would cancel the digits.
    with limit_blas(1):  # BLAS threads, once woken, would spin beside those that sum the blocks
        shift, spread = _typical_row(features, X, Y, weights, precision)
        unit = np.ldexp(1.0, np.frexp(spread[split:])[1])
        typical = shift[:split].astype(precision), spread[:split]
        job = GramJob(*typical, Y.shape[1], weights, may_round)
        gram = workers.backend.gram(features, job)

    def products_of(rows: slice) -> Any:
        with np.errstate(over="ignore", invalid="ignore"):
            targets = (Y[rows] - shift[split:]) / unit
            return gram.block(X[rows], targets, None if weights is None else weights[rows])

    blocks = split_rows(X.shape[0], min(gram.block_rows, _rows_for(X, 2**22)))
    with np.errstate(over="ignore", invalid="ignore"):
        workers.feeding().run(
            products_of, blocks, "Fitting", collect=gram.add, bytes_each=gram.block_bytes
        )
        total, shift[:split] = gram.total(), gram.shift
        total[split:-1] *= unit[:, None]
        total[:, split:-1] *= unit
        return replace(
            Moments.from_shifted(total, shift, split, gram.precision), rounding=gram.rounding
        )


def features_of(features: FeatureMap, X: Matrix, precision: str, workers: Workers) -> Array:
    """Return the features of every row."""
    shape = (X.shape[0], features.n_features)
    require_memory(
        float(np.dtype(precision).itemsize) * shape[0] * shape[1],
        f"A matrix of {shape[0]:,} rows and {shape[1]:,} features",
        "Transform the rows in batches.",
    )
    out, fill = np.empty(shape, precision), workers.backend.features(features, precision)
    blocks = _output_blocks(features, X, workers.backend)
    workers.feeding().run(lambda rows: fill(X[rows], out[rows]), blocks, "Computing features")
    return out


def outputs_of(
    features: FeatureMap, readout: Readout, X: Matrix, precision: str, workers: Workers
) -> Array:
    """Return ``features(X) @ coef + intercept``, in float64."""
    coef, unit = readout.in_precision(precision)
    compute = workers.backend.outputs(features, readout, precision)
    out = np.empty((X.shape[0], coef.shape[1]))

    def fill(rows: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            out[rows] = compute(X[rows]) * unit + readout.intercept
        if precision == "float32" and not np.isfinite(out[rows]).all():  # rows absurdly far out
            out[rows] = outputs_of(features, readout, X[rows], "float64", Workers(1))

    blocks = _output_blocks(features, X, workers.backend)
    if workers.backend.fuses(features, readout, precision):  # no block of features is held
        blocks = split_rows(X.shape[0], blocks[0].stop * min(8, 1 + len(blocks) // 8))
    workers.feeding().run(fill, blocks, "Predicting", bytes_each=blocks[0].stop * len(coef) * 8)
    return out


def _rows_for(X: Matrix, n_values: int) -> int:
    """Return how many rows of X, once scaled, hold about `n_values` numbers."""
    stays_sparse = sparse.issparse(X) and X.shape[1] > MAX_DENSE_COLUMNS
    return max(64, n_values // (MAX_DENSE_COLUMNS if stays_sparse else X.shape[1]))


def _output_blocks(features: FeatureMap, X: Matrix, backend: Backend) -> list[slice]:
    """Return blocks small enough for the cache, yet long enough for a fast matrix product."""
    most = max(backend.block_values // features.n_features, 512 if X.shape[1] > 100 else 256)
    most = min(most, max(1, 2**24 // features.n_features))  # but a huge layer must fit in memory
    return split_rows(X.shape[0], min(most, _rows_for(X, 2**21)))


def _typical_row(
    features: FeatureMap, X: Matrix, Y: Targets, weights: Array | None, precision: str
) -> tuple[Array, Array]:
    """Return a central row of ``[features, targets]``, and each column's rough spread."""
    rows = subsample(X.shape[0], weights, 63, np.random.default_rng(0))
    with np.errstate(over="ignore", invalid="ignore"):
        sample = features.fill(X[rows], np.empty((len(rows), features.n_features), precision))
        ordered = np.sort(np.hstack([sample, Y[rows]]).astype(float), axis=0)
        middle, spread = ordered[len(rows) // 2], ordered[-1] - ordered[0]
    split = features.n_features
    if (abs(middle) <= spread)[:split].all() and np.mean(ordered[-1] * ordered[0] < 0) > 0.5:
        middle[:split] = 0  # features that straddle zero need no shift, which saves a pass
    if isinstance(Y, np.ndarray) and not spread[split:].all():  # a target that is seldom otherwise
        with np.errstate(over="ignore"):
            whole = Y.max(axis=0).astype(float) - Y.min(axis=0)
        spread[split:] = np.where(spread[split:] > 0, spread[split:], whole)
    return middle, spread
