"""Each row's influence on each score: to first order, a score varies as the mean of these does."""

from collections.abc import Iterator

import numpy as np

from elmwood._utils.types import Array


def of_numbers(truth: Array, predicted: Array, shares: Array) -> Iterator[tuple[str, Array]]:
    """Yield the name of each score of a regression, and the influences. `shares` sum to 1."""
    size = (errors := abs(predicted - truth)).max() or 1.0
    squares = np.square(errors / size)
    yield "rmse", size * squares / (2 * np.sqrt(shares @ squares) or 1)
    yield "mae", errors
    with np.errstate(all="ignore"):
        spreads = np.square((truth - shares @ truth) / size)
        spreads, squares = spreads / (shares @ spreads), squares / (shares @ spreads)
    if np.ptp(truth) and np.isfinite([spreads, squares]).all():
        yield "r2", (shares @ squares) * spreads - squares


def of_classes(
    truth: Array, probabilities: Array, chosen: Array, shares: Array
) -> Iterator[tuple[str, Array]]:
    """Do the same for classes, of which those that the model does not know are negative."""
    hits, count = 1.0 * (truth == chosen), probabilities.shape[1]
    yield "accuracy", hits
    if present := [k for k in range(count) if shares @ (truth == k)]:
        recalls = (_of_subgroup_mean(truth == k, hits, shares) for k in present)
        yield "balanced_accuracy", sum(recalls, 0 * hits) / len(present)
    if ranked := [k for k in present if shares @ (truth != k) and (k or count > 2)]:
        areas = (_of_auc(truth == k, probabilities[:, k], shares) for k in ranked)
        yield "auc", sum(areas, 0 * hits) / len(ranked)


def _of_subgroup_mean(is_in: Array, values: Array, shares: Array) -> Array:
    """Return the influences on a mean over some of the rows."""
    share = shares @ is_in
    return is_in * (values - shares @ (is_in * values) / share) / share


def _of_auc(is_in: Array, scores: Array, shares: Array) -> Array:
    """Return DeLong's influences on the AUC, from each row's rank in the other class."""
    places = np.unique(scores, return_inverse=True)[1]

    def ranks_among(side: Array) -> Array:
        tied = np.bincount(places, shares * side) / (shares @ side)
        return (tied.cumsum() - tied / 2)[places]

    inside, outside = ranks_among(~is_in), ranks_among(is_in)
    return _of_subgroup_mean(is_in, inside, shares) - _of_subgroup_mean(~is_in, outside, shares)
