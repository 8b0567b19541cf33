"""Telling when an embedding sets a few rows apart, and shows nothing of the others."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist

from elmwood._utils.types import Array

_SPECKS = 5
_RADIUS = 0.02  # of a speck, as a share of the picture's width
_MOST = 2 / 3
_LEAST_POINTS = 200  # fewer can be told apart by eye, or crowd by chance


def is_localised(responses: Array) -> bool:
    """Tell whether some response moves less than a quarter of one component's share of the rows."""
    squares = np.square(responses - responses.mean(axis=0))
    moved = squares.mean(axis=0) ** 2 / np.square(squares).mean(axis=0)  # the participation ratio
    return bool(moved.min() < 1 / (4 * responses.shape[1]))


def warn_if_collapsed(points: Array) -> None:
    """Warn if most of these points, a sample of a picture, lie within a few specks."""
    points = np.unique(points, axis=0)  # copies of a row belong together
    if len(points) < _LEAST_POINTS:
        return
    near = cdist(points, points) <= _RADIUS * np.ptp(points, axis=0).max()
    left = np.ones(len(points), bool)
    for _ in range(_SPECKS):
        left &= ~near[near[:, left].sum(axis=1).argmax()]
    if (share := 1 - left.mean()) > _MOST:
        warnings.warn(
            f"{share:.0%} of the rows collapse to {_SPECKS} points or fewer, since the graph falls "
            "into groups that are hardly linked. To see within them, use NeighborEmbedding.",
            stacklevel=6,
        )
