"""Prediction intervals, by conformal prediction."""

import math
from dataclasses import dataclass

import numpy as np

from elmwood._core.features.samples import weighted_quantile
from elmwood._utils.options import check_number
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class Conformal:
    """The absolute errors of held-out rows, a column for each output, and the rows' weights."""

    residuals: Array
    weights: Array

    def around(self, predicted: Array, coverage: float) -> Array:
        """Return the lower and upper ends, along a new last axis."""
        check_number("coverage", coverage, above=0, at_most=1 - 1e-12)
        count = len(self.weights)
        if (share := coverage * (count + 1) / count) > 1 + 1e-12:  # the new row has a rank too
            raise ValueError(
                f"A coverage of {coverage:g} needs {math.ceil(coverage / (1 - coverage) - 1e-6):,} "
                f"held-out rows. This model has {count:,}, which support at most "
                f"{math.floor(1e4 * count / (count + 1)) / 1e4:g}."
            )
        width = weighted_quantile(self.residuals, self.weights, share)
        return np.stack([predicted - width, predicted + width], axis=-1)
