"""The sufficient statistics of rows: all that is kept once they have been learnt."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from elmwood._core.backends.passes import features_of, moments_of
from elmwood._core.backends.workers import Workers
from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.features.layer import Layer
from elmwood._core.features.samples import subsample
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.penalty import PenaltyPath, cross_validation_path
from elmwood._core.linalg.ridge import Primal
from elmwood._core.ridge.problem import Problem
from elmwood._core.ridge.solve import Solution, solve
from elmwood._models.online.batch import Batch, Settings
from elmwood._models.online.sketch import merge_sketches, novel_rows, sketch_of
from elmwood._utils.types import Array

SAMPLE_ROWS = 1000  # rows that a classifier keeps, to calibrate its probabilities
_FEWEST_TO_CALIBRATE = 200


@dataclass(frozen=True, eq=False)
class Statistics:
    """The moments of some rows, how many they were and, for a classifier, a sample of them."""

    moments: Moments
    n_rows: int
    count: float  # the number of equally weighted rows that would tell as much
    sample: Batch | None = None
    sketch: Array | None = None  # of the rows' hashes, to tell how many are copies
    _cache: dict[Any, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls,
        layer: Layer,
        batch: Batch,
        coding: ClassCoding | None,
        precision: str,
        workers: Workers,
        forgetting: float,
        may_round: bool,
    ) -> Self:
        """Sum rows that all have weight. The sample is uniform or, with forgetting, the latest."""
        sketch, batch = sketch_of(batch, coding, layer.n_features), batch.faded(forgetting)
        targets = batch.targets(coding)
        moments = moments_of(layer, batch.X, targets, batch.weights, precision, workers, may_round)
        statistics = cls.counted(moments, len(batch), batch.weights, sketch)
        if coding is None:
            return statistics
        rows = np.arange(max(0, len(batch) - SAMPLE_ROWS), len(batch))
        if forgetting == 1:
            rng = np.random.default_rng(0)
            rows = subsample(len(batch), batch.weights, SAMPLE_ROWS, rng)
        return replace(statistics, sample=batch[rows].live())

    @classmethod
    def counted(cls, moments: Moments, n_rows: int, weights: Array | None, sketch: Array) -> Self:
        """Return the statistics of rows with these moments and weights."""
        if weights is None:
            return cls(moments, n_rows, float(n_rows), None, sketch)
        shares = weights / weights.max()
        return cls(moments, n_rows, float(shares.sum() ** 2 / (shares @ shares)), None, sketch)

    def followed_by(self, later: "Statistics", forgetting: float) -> "Statistics":
        """Return those of both sets of rows, these having faded once for each later row."""
        return self._faded(forgetting**later.n_rows).merge(later, latest=forgetting < 1)

    def merge(self, later: "Statistics", latest: bool = False) -> "Statistics":
        """Return those of both sets of rows together, with a uniform or the `latest` sample."""
        with np.errstate(over="ignore", invalid="ignore"):
            moments = self.moments.merge(later.moments)
        parts = (self, later)
        count = 1 / sum((part.moments.weight / moments.weight) ** 2 / part.count for part in parts)
        if self.sketch is None and _are_copies(self.moments, later.moments):
            count = max(self.count, later.count)
        sample = self.sample or later.sample
        if self.sample and later.sample:
            sample = Batch.join((self.sample, later.sample))
            if len(sample) > SAMPLE_ROWS:
                arrivals = -np.arange(len(sample)) if latest else self._arrivals(later)
                sample = sample[np.sort(np.argsort(arrivals)[:SAMPLE_ROWS])]
        sketches = [part.sketch for part in parts if part.sketch is not None]
        sketch = merge_sketches(*sketches) if sketches else None
        return Statistics(moments, self.n_rows + later.n_rows, count, sample, sketch)

    def _arrivals(self, later: "Statistics") -> Array:
        """Order both samples' rows at random, so that the first are a uniform sample of all."""
        rng = np.random.default_rng([self.n_rows, later.n_rows])
        times = []
        for part in (self, later):
            size = len(part.sample or ())
            # The least of n exponential draws, without making the others.
            waits = rng.exponential(size=size) / (part.n_rows - np.arange(size))
            times.append(rng.permutation(np.cumsum(waits)))
        return np.concatenate(times)

    def _faded(self, factor: float) -> "Statistics":
        """Return these statistics with every row's weight multiplied by `factor`."""
        if factor == 1:
            return self
        sample = self.sample and replace(self.sample, weights=self.sample.row_weights * factor)
        return replace(self, moments=self.moments.scaled(factor), sample=sample and sample.live())

    def recoded(self, old: ClassCoding, new: ClassCoding) -> "Statistics":
        """Return the statistics of the same rows under a coding of more classes."""
        moments = self.moments.with_targets(*new.map_from(old))
        return replace(self, moments=moments, sample=self.sample and self.sample.recoded(old, new))

    def without_rows(self) -> "Statistics":
        """Return the moments alone, with a count that leaves out the copies among the rows."""
        novel = self.n_rows if self.sketch is None else novel_rows(self.sketch, self.n_rows)
        return Statistics(self.moments, self.n_rows, min(self.count, novel))

    def system(self, settings: Settings, workers: Workers) -> Primal:
        """Return the ridge problem of these rows."""
        return Primal.of(self.moments, settings.fit_intercept, workers.backend)

    def path(self, settings: Settings, workers: Workers) -> PenaltyPath:
        """Return the estimated error of each α that the settings allow."""
        if settings not in self._cache:
            candidates = None if settings.alpha is None else np.atleast_1d(settings.alpha)
            count = self.without_rows().count
            self._cache[settings] = cross_validation_path(
                self.system(settings, workers), self.moments, count, candidates
            )
        return self._cache[settings]

    def solve(self, settings: Settings, workers: Workers, margin: float = 0) -> Solution:
        """Factor the system at the settings' α. `margin` is as in the one solve."""
        system = self.system(settings, workers)
        return solve(
            system, settings.penalty, lambda _: self.path(settings, workers), margin=margin
        )

    def calibrate(
        self, layer: Layer, coding: ClassCoding, settings: Settings, workers: Workers
    ) -> ClassCoding:
        """Fit the temperature to the sample's leave-one-out outputs, if it is large enough."""
        sample, key = self.sample, (settings, "calibration")
        if sample is None or len(sample) < min(_FEWEST_TO_CALIBRATE, self.n_rows):
            return coding
        if key not in self._cache:
            problem = Problem(sample.X, sample.targets(coding), sample.weights, workers=workers)
            distinct = problem.validation_rows(len(sample), np.random.default_rng(0))
            values = features_of(layer, sample.X[distinct.indices], "float64", workers)
            outputs = self.solve(settings, workers).held_out(distinct.scored(values, problem.Y))
            self._cache[key] = coding.calibrated(distinct.held_out(outputs), sample.y)
        return self._cache[key]


def _are_copies(first: Moments, second: Moments) -> bool:
    """Tell, with no sketch, if the same rows have come again: new ones would move the means."""
    deviations = np.sqrt(abs(first.scatter.diagonal()) / first.weight)
    return bool((abs(first.mean - second.mean) <= 1e-6 * deviations).all())
