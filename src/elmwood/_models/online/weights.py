"""The weights of one batch among many, which may lack some classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from elmwood._utils.labels import Labels, apply_class_weight
from elmwood._utils.options import check_number
from elmwood._utils.types import Array


def weigh_batch(by_class: Any, labels: Labels, weights: Array | None) -> Array | None:
    """Return the rows' weights, each multiplied by that of its class."""
    if isinstance(by_class, str) and by_class == "balanced":
        raise ValueError(
            'class_weight="balanced" needs every row at once. Give a dict from class to '
            "weight; sklearn.utils.class_weight.compute_class_weight makes one from a sample."
        )
    if weights is not None and not weights.any():
        return weights
    if isinstance(by_class, Mapping) and not labels.multilabel:
        # A batch may lack some of the classes named, or hold only those of no weight.
        own = (by_class.get(label, 1) for label in labels.classes.tolist())
        factors = np.array([check_number("each class_weight", w, at_least=0) for w in own])
        return factors[labels.codes] * (1 if weights is None else weights)
    return apply_class_weight(by_class, labels, weights)
