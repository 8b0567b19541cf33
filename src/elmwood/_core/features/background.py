"""Rows like those of training, as far as a feature map tells of them. They are for explanations."""

from typing import Any

import numpy as np

from elmwood._core.features.activations import RADIAL
from elmwood._core.features.kernels import KernelMap, PrecomputedMap
from elmwood._core.features.layer import Layer
from elmwood._utils.matrices import dense
from elmwood._utils.types import Array, Matrix

_MOST_ROWS, _FEWEST_CENTRES, _DRAWN_ROWS = 1000, 20, 128


def evenly(rows: Matrix) -> Array:
    """Return enough of some rows for a background."""
    return dense(rows[:: -(-rows.shape[0] // _MOST_ROWS)]).astype(float)


def background_of(features: Any) -> Array:
    """Return a map's centres or, if it has none, draws with each column's mean and spread."""
    if isinstance(features, PrecomputedMap):
        raise ValueError("A precomputed kernel has no columns to explain it by.")
    if isinstance(features, KernelMap):
        return features.scaler.undone(evenly(features.centres))
    ranges = getattr(features, "ranges", None)
    if isinstance(features, Layer) and len(centres := _centres(features)) >= _FEWEST_CENTRES:
        rows = features.scaler.undone(centres)
        return rows if ranges is None else rows.clip(*ranges)
    draws = np.random.default_rng(0).normal(size=(_DRAWN_ROWS // 2, len(features.scaler.factor)))
    middle = features.scaler.undone(0 * draws[0])
    steps = features.scaler.undone(draws) - middle
    if ranges is not None:
        if not middle.any() or np.array_equal(middle, ranges[0]):  # the scaler does not centre
            middle, steps = (ranges / 2).sum(axis=0), draws * np.diff(ranges / 4, axis=0)
        reach = abs(ranges - middle).min(axis=0)
        steps = steps.clip(-reach, reach)
    return middle + np.vstack([steps, -steps])


def _centres(layer: Layer) -> Array:
    """Return those of the radial neurons, whose weights are a multiple of ``[−2a, …, 1]``."""
    if not len(radial := np.flatnonzero(layer.uses(*RADIAL))):
        return np.zeros(0)
    weights = evenly(layer.weights[radial])
    weights = weights[weights[:, -1] != 0]
    return weights[:, :-2] / (-2 * weights[:, -1:])
