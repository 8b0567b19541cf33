"""A target's quantiles, from those of the held-out errors of rows with similar predictions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from elmwood._core.features.samples import weighted_quantile
from elmwood._utils.types import Array

_TAIL_ROWS = 2  # that a band must have beyond a quantile, or all the bands share it


@dataclass(frozen=True, eq=False)
class ErrorQuantiles:
    """One output's scaled errors, at each level and in each band of predictions.

    Given `means`, the table holds the target's own quantiles instead, at those predictions.
    """

    table: Array  # levels × bands or means, rising
    whole: bool  # whether the targets are whole numbers, as their quantiles then are
    means: Array | None = None

    @classmethod
    def of(cls, errors: Array, weights: Array, bands: Array, levels: Array, whole: bool) -> Self:
        """Tabulate some scaled errors."""
        members = [bands == k for k in range(bands.max() + 1)]
        own = np.column_stack([_quantiles(errors[k], weights[k], levels) for k in members])
        too_few = np.minimum(levels, 1 - levels) * min(map(np.count_nonzero, members)) < _TAIL_ROWS
        shared = _quantiles(errors, weights, levels)[:, None]
        outermost = np.where(
            levels[:, None] < 0.5, np.minimum(own, shared), np.maximum(own, shared)
        )
        return cls(np.sort(np.where(too_few[:, None], outermost, own), axis=0), whole)


def levels_of(coverages: Array) -> Array:
    """Return the levels at which central intervals of these coverages end."""
    return 0.5 + np.append(-coverages[::-1], coverages) / 2


def check_levels(quantiles: Any) -> Array:
    """Return the levels that a user asked for."""
    try:
        levels = np.atleast_1d(np.asarray(quantiles, float))
    except (TypeError, ValueError):
        levels = np.zeros(0)
    if levels.ndim > 1 or not len(levels) or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(
            f"quantiles must be numbers between 0 and 1, such as [0.1, 0.9]; got {quantiles!r}."
        )
    return levels


def _quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Move each quantile outwards a little, since a new value has a rank too."""
    shares = 0.5 + (levels - 0.5) * (len(values) + 1) / len(values)
    return weighted_quantile(values, weights, shares.clip(0, 1))
