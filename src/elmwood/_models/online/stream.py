"""A model whose layer is fixed, and which goes on learning."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from elmwood._core.backends.passes import features_of
from elmwood._core.backends.workers import Workers
from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.features.layer import Layer
from elmwood._core.linalg.factors import Cholesky
from elmwood._core.linalg.penalty import PenaltyPath
from elmwood._core.linalg.recursion import Recursion
from elmwood._core.ridge.fitting import require_memory_for_gram
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import Fit
from elmwood._core.ridge.solve import (
    in_least_precision,
    precisions_for,
    require_finite_system,
    solve,
)
from elmwood._models.online.batch import Batch, Settings, appended
from elmwood._models.online.sketch import sketch_of
from elmwood._models.online.statistics import Statistics
from elmwood._utils.types import Array

MOST_WAITING = 128  # rows that may wait outside the statistics, and reach the solution by low rank
GROWTH = 0.25  # the share of new rows at which α and the temperature are chosen again


class OutsideRangeWarning(UserWarning):
    """New rows lie far from those that the layer was drawn for."""


@dataclass(frozen=True, eq=False)
class Stream:
    """The statistics of the rows so far, and the few latest rows. It is solved when first asked."""

    layer: Layer
    settings: Settings
    coding: ClassCoding | None
    statistics: Statistics | None = None
    waiting: tuple[Batch, ...] = ()
    basis: Statistics | None = None  # the statistics from which α and the temperature are chosen
    path: PenaltyPath | None = None  # or else the first fit's own choice of α
    until_tuning: float = 0  # rows to go before the basis is renewed
    checked_rows: int = 0  # how many rows there were when float32 was last found to be enough
    needs_float64: bool = False
    warned: bool = False
    _cache: dict[str, Any] = field(default_factory=dict, init=False)

    intervals = None  # it holds no rows out

    @classmethod
    def after(cls, fit: Fit, rows: Batch, coding: ClassCoding | None, settings: Settings) -> Self:
        """Carry on from an ordinary fit of these rows."""
        layer = fit.model.features
        assert isinstance(layer, Layer)
        if fit.moments is None:  # fewer rows than neurons, which are smaller than their statistics
            return cls(layer, settings, coding, waiting=appended((), rows.live()))
        n_rows = len(rows) if rows.weights is None else int(np.count_nonzero(rows.weights))
        weights = rows.faded(settings.forgetting).weights
        sketch = sketch_of(rows, coding, layer.n_features)
        statistics = Statistics.counted(fit.moments, n_rows, weights, sketch)
        until_tuning = GROWTH * statistics.count
        return cls(layer, settings, coding, statistics, path=fit.path, until_tuning=until_tuning)

    @property
    def n_rows(self) -> int:
        return (self.statistics.n_rows if self.statistics else 0) + self._n_waiting

    @property
    def n_targets(self) -> int:
        """The number of a regressor's targets."""
        if self.statistics is None:
            return self.waiting[0].y.shape[1]
        return len(self.statistics.moments.mean) - self.layer.n_features

    def add(self, batch: Batch, workers: Workers) -> "Stream":
        """Return the stream with these rows too, all of which have weight."""
        if (layer := self.layer.unmasked(batch.X)) is not self.layer:
            return replace(self, layer=layer).add(batch, workers)
        size, remaining = self.layer.n_features, self.until_tuning - len(batch)
        # Beside a batch of twice the neurons, choosing α again is no great cost.
        if remaining <= 0 or len(batch) >= 2 * size:
            return self._summed(batch, workers).tuned()
        if self._n_waiting + len(batch) > MOST_WAITING or batch.may_overflow:
            return replace(self._summed(batch, workers), until_tuning=remaining)
        stream = replace(self, waiting=appended(self.waiting, batch), until_tuning=remaining)
        if "recursion" in self._cache:
            stream._cache["recursion"] = self._cache["recursion"]
        return stream

    def settled(self, workers: Workers) -> "Stream":
        """Return the same stream with every row in its statistics."""
        return self._summed(None, workers) if self.waiting else self

    def without_rows(self, workers: Workers) -> "Stream":
        """Return the stream as one sum of all its rows, with what the others were kept to choose.

        The difference between the statistics and their basis could be the sum of a single row.
        """
        require_memory_for_gram(self.layer.n_features, "Save it with resumable=False.")
        statistics, path = replace(self, warned=True).settled(workers).statistics, self.path
        assert statistics is not None
        if self.basis and not (path or isinstance(self.settings.alpha, float)):
            path = self.basis.path(self.settings, workers)
        summed = replace(self, statistics=statistics.without_rows(), waiting=(), basis=None)
        return replace(summed, coding=self._calibrated(workers), path=path)

    def tuned(self) -> "Stream":
        """Return a settled stream that chooses α and the temperature from the rows so far."""
        assert self.statistics is not None
        # A short memory must not cost an eigendecomposition every few rows.
        rows = max(self.statistics.count, min(2 * self.layer.n_features, self.statistics.n_rows))
        return replace(self, basis=self.statistics, path=None, until_tuning=GROWTH * rows)

    def changed(self, settings: Settings, coding: ClassCoding | None, workers: Workers) -> "Stream":
        """Return the stream under other settings, or with more classes."""
        if settings == self.settings and coding is self.coding:
            return self
        statistics = self.settled(workers).statistics
        if statistics and coding and self.coding and len(coding.classes) > len(self.coding.classes):
            statistics = statistics.recoded(self.coding, coding)
        return replace(
            self, settings=settings, coding=coding, statistics=statistics, waiting=()
        ).tuned()

    def widened(self, sources: Array, past: Array, workers: Workers) -> "Stream":
        """Do as `WarmUp.widened` for columns that keep their places, and have never varied."""
        stream, is_kept = replace(self, warned=True).settled(workers), np.isnan(past)
        scaler, ranges = stream.layer.scaler, stream.layer.ranges
        assert scaler.offset is not None
        scaler = replace(scaler, offset=np.where(is_kept, scaler.offset, past))
        ranges = None if ranges is None else np.where(is_kept, ranges, past)
        layer = replace(stream.layer, scaler=scaler, ranges=ranges)
        return replace(stream, layer=layer, warned=self.warned)

    def solved(self, workers: Workers) -> tuple[Fit, ClassCoding | None]:
        """Return the model of all the rows so far, and the coding with its temperature."""
        if "solved" not in self._cache:
            with workers.limited():
                self._cache["solved"] = self._solve(workers), self._calibrated(workers)
        return self._cache["solved"]

    def _calibrated(self, workers: Workers) -> ClassCoding | None:
        if not (self.coding and self.basis):
            return self.coding
        return self.basis.calibrate(self.layer, self.coding, self.settings, workers)

    @property
    def _n_waiting(self) -> int:
        return sum(map(len, self.waiting))

    def _summed(self, batch: Batch | None, workers: Workers) -> "Stream":
        """Move the waiting rows into the statistics, and then the batch."""
        if batch is not None and len(batch) > MOST_WAITING:  # joining would copy it
            return self.settled(workers)._with_rows(batch, workers)
        rows = Batch.join(self.waiting if batch is None else (*self.waiting, batch))
        return self._with_rows(rows, workers)

    def _with_rows(self, batch: Batch, workers: Workers) -> "Stream":
        size, settings, forgetting = self.layer.n_features, self.settings, self.settings.forgetting
        require_memory_for_gram(size)
        precisions = precisions_for(settings.precision, len(batch), size)
        precisions = precisions[-1:] if self.needs_float64 else precisions

        def attempt(precision: str, has_finer: bool) -> Stream:
            statistics = Statistics.of(
                self.layer, batch, self.coding, precision, workers, forgetting, has_finer
            )
            if self.statistics:
                statistics = self.statistics.followed_by(statistics, forgetting)
            require_finite_system(statistics.system(settings, workers))
            # There is no second pass, so float32 is left while the rows can still double safely.
            if checking := has_finer and statistics.n_rows >= 2 * self.checked_rows:
                statistics.solve(settings, workers, margin=4)
            return replace(
                self,
                statistics=statistics,
                waiting=(),
                checked_rows=statistics.n_rows if checking else self.checked_rows,
                needs_float64=self.needs_float64 or precision != precisions[0],
                warned=self.warned or _warn_if_outside(self.layer, batch),
            )

        return in_least_precision(precisions, attempt)

    def _solve(self, workers: Workers) -> Fit:
        if self.statistics is None:
            return self.settled(workers).tuned()._solve(workers)
        alpha, path = self.settings.alpha, None
        if not isinstance(alpha, float):
            path = self.path or (self.basis or self.statistics).path(self.settings, workers)
            alpha = path.best
        recursion = self._recursion(self.statistics, alpha, workers)
        if recursion is None:
            return replace(self, warned=True).settled(workers)._solve(workers)
        alpha = float(recursion.factor.alphas[0]) * self.settings.forgetting**self._n_waiting
        moments = self.statistics.moments
        coarse = moments.float32_share > 0.5 or (moments.rounding and not self.needs_float64)
        precision = "float32" if coarse else "float64"
        return Fit(Model(self.layer, recursion.readout, precision), alpha, path)

    def _recursion(
        self, statistics: Statistics, alpha: float, workers: Workers
    ) -> Recursion | None:
        """Solve the statistics and add the waiting rows, or return None if they must be summed."""
        forgetting, n_waiting = self.settings.forgetting, self._n_waiting
        # The recursion fades α along with the rows, which will do only where α is ours to choose.
        if forgetting**n_waiting < (0.5 if self.settings.alpha is None else 1):
            return None
        if "recursion" not in self._cache:
            system = statistics.system(self.settings, workers)
            grown = self.basis is None or self.basis.n_rows < statistics.n_rows
            if self.settings.alpha is None and grown and system.precision == "float32":
                alpha = max(alpha, system.noise)  # the floor has risen since α was chosen
            self._cache["recursion"] = Recursion.of(system, solve(system, alpha).factor)
        recursion = self._cache["recursion"]
        if recursion.n_added < n_waiting:
            if not isinstance(recursion.factor, Cholesky):
                return None
            new = n_waiting - recursion.n_added
            rows = self.waiting[-1] if new <= len(self.waiting[-1]) else Batch.join(self.waiting)
            rows = rows[-new:]
            recursion = recursion.add(
                features_of(self.layer, rows.X, "float64", Workers(workers.n_jobs)),
                rows.targets(self.coding)[:],
                rows.row_weights / forgetting ** np.arange(n_waiting - new + 1, n_waiting + 1),
            )
            if recursion is None:
                return None
            self._cache["recursion"] = recursion
        return recursion


def _warn_if_outside(layer: Layer, batch: Batch) -> bool:
    """Warn, and say so, if most of these rows lie far from those that the layer was drawn for."""
    columns = layer.columns_outside(batch.X)
    if len(columns):
        warnings.warn(
            f"In the columns {columns[:10].tolist()} (counting from 0), most new rows lie far "
            "outside the range that the hidden layer was drawn for, so they may be learnt poorly. "
            "Fit that layer on a sample of all the rows, or leave hidden_layer out.",
            OutsideRangeWarning,
            stacklevel=2,
        )
    return bool(len(columns))
