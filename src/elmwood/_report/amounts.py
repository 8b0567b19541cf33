"""The scores by which an actuary judges predictions of counts and amounts."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from elmwood._core.glm.losses import Tweedie
from elmwood._utils.types import Array
from elmwood.plot._bins import bins_of


@dataclass(frozen=True, eq=False)
class Rates:
    """Targets and predictions for each unit of exposure, of the rows that have any."""

    rows: Array
    truth: Array
    predicted: Array
    shares: Array  # of the exposure

    @classmethod
    def of(cls, truth: Array, predicted: Array, shares: Array, exposures: Array | None) -> Self:
        """Divide totals by their exposures, which are otherwise 1."""
        exposures = np.ones(len(truth)) if exposures is None else exposures
        rows = np.flatnonzero(mass := shares * exposures)
        own = exposures[rows]
        return cls(rows, truth[rows] / own, predicted[rows] / own, mass[rows] / mass.sum())

    def deviances(self, power: float, predicted: Array | float) -> Array:
        """Return each row's, from these rates."""
        return Tweedie(power).deviances(np.maximum(predicted, 1e-100), self.truth)

    def gini(self) -> float:
        """Return twice the area between the diagonal and the Lorenz curve, by rising prediction."""
        # Rounded, since dividing by the exposure may have parted equal rates.
        ties = np.unique(self.predicted.astype(np.float32), return_inverse=True)[1]
        widths, rises = (np.bincount(ties, self.shares * each) for each in (1, self.truth))
        return float(1 - widths @ (2 * rises.cumsum() - rises) / rises.sum())

    def deciles(self) -> list[dict[str, float]]:
        """Return the actual and the expected rate in each tenth of the predictions."""
        bins = bins_of(self.predicted.astype(np.float32), 10)
        mass, actual, expected = (
            np.bincount(bins, self.shares * each) for each in (1, self.truth, self.predicted)
        )
        pairs = zip((actual / mass).tolist(), (expected / mass).tolist(), strict=True)
        return [{"actual": a, "expected": e} for a, e in pairs]


def amount_scores(rates: Rates, power: float | None, mean_rate: float) -> tuple[Any, Any]:
    """Return the scores of some rates, and those of a constant one."""
    found, baseline = dict[str, Any](), dict[str, Any]()
    if rates.truth.min(initial=0) < 0 or not rates.truth.any() or not rates.predicted.any():
        return found, baseline
    for scores, predicted in ((found, rates.predicted), (baseline, mean_rate + 0 * rates.truth)):
        if power and (power < 2 or rates.truth.all()):
            scores["deviance"] = float(rates.shares @ rates.deviances(power, predicted))
        actual, expected = rates.shares @ rates.truth, rates.shares @ predicted
        scores["actual_over_expected"] = float(actual / expected)
    return found | {"gini": rates.gini(), "deciles": rates.deciles()}, baseline | {"gini": 0.0}
