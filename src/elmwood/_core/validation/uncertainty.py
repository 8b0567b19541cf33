"""The standard error of a score, where rows may depend on one another."""

import numpy as np

from elmwood._utils.types import Array

_BLOCKS = 10


def standard_error(influences: Array, weights: Array, clusters: Array) -> float:
    """Return the cluster-robust standard error of a weighted mean of these values."""
    size = abs(influences).max() or 1.0  # so that no square overflows
    shares, values = weights / weights.max(), influences / size
    shares /= shares.sum()
    clusters = np.unique(clusters, return_inverse=True)[1]
    sums, count = np.bincount(clusters, shares * (values - shares @ values)), clusters.max() + 1
    return float(size * np.sqrt(sums @ sums * count / (count - 1))) if count > 1 else np.nan


def blocks_of(times: Array) -> Array:
    """Return clusters of rows that are neighbours in time, whose errors may go together."""
    return np.searchsorted(np.sort(times), times) * _BLOCKS // len(times)
