"""The warm-up buffer: a stream's first rows, kept until there are enough to draw its layer from."""

from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.features.centres import FEWEST_ROWS
from elmwood._core.features.layer import Layer
from elmwood._core.features.neurons import USUAL_NEURONS, LayerSpec
from elmwood._core.ridge.fitting import fit_features
from elmwood._core.ridge.problem import Fit
from elmwood._models.online.batch import Batch, Settings, appended
from elmwood._models.online.filters import Filters
from elmwood._models.online.stream import GROWTH, MOST_WAITING, Stream
from elmwood._utils.types import Array

WARM_UP_ROWS = 4000
_ALWAYS_REFITTED = 256  # so few rows are quick to fit afresh
_MOST_COPIED = 50_000


@dataclass(frozen=True, eq=False)
class WarmUp:
    """Rows whose model is their ordinary fit, made when first asked for.

    Fitting afresh for each small batch would be slow. Such batches are `recent` until the rows
    have grown by a quarter, and reach a provisional model: that fit, carried on as a stream. The
    batches alone decide which are recent, so asking for an output changes nothing.
    """

    source: Layer | LayerSpec
    layer_seed: int
    seed: int
    settings: Settings
    coding: ClassCoding | None
    batches: tuple[Batch, ...] = ()
    recent: tuple[Batch, ...] = ()
    _cache: dict[str, Any] = field(default_factory=dict, init=False)

    intervals = None

    @property
    def n_targets(self) -> int:
        """The number of a regressor's targets."""
        return self.batches[0].y.shape[1]

    @property
    def n_rows(self) -> int:
        return sum(map(len, (*self.batches, *self.recent)))

    @property
    def is_too_young(self) -> bool:
        """Whether so few rows could not tell the columns' scales, and no sum would hide them."""
        return self.n_rows < FEWEST_ROWS and isinstance(self.source, LayerSpec)

    def add(self, batch: Batch, workers: Workers) -> "Accumulator":
        """Return the state with these rows too, all of which have weight."""
        fitted, total = sum(map(len, self.batches)), self.n_rows + len(batch)
        if total > max(WARM_UP_ROWS, 2 * (self.source.n_neurons or 0)):
            return self._closed_by(batch, workers)
        if _ALWAYS_REFITTED < total < (1 + GROWTH) * fitted and len(batch) <= MOST_WAITING:
            state = replace(self, recent=(*self.recent, Batch.join((batch,))))
            state._cache.update(self._cache)
        else:
            state = replace(
                self, batches=reduce(appended, (*self.recent, batch), self.batches), recent=()
            )
        if batch.may_overflow:
            state.solved(workers)
        return state

    def changed(self, settings: Settings, coding: ClassCoding | None, workers: Workers) -> "WarmUp":
        """Return these rows under other settings, or with more classes."""
        if settings == self.settings and coding is self.coding:
            return self
        batches = reduce(appended, self.recent, self.batches)
        if coding and self.coding and len(coding.classes) > len(self.coding.classes):
            batches = tuple(batch.recoded(self.coding, coding) for batch in batches)
        return replace(self, settings=settings, coding=coding, batches=batches, recent=())

    def widened(self, sources: Array, past: Array, _: Workers) -> "WarmUp":
        """Return these rows with other columns: each is one of theirs, or else is `past`."""
        rows = Batch.join((*self.batches, *self.recent))
        X = np.where(np.isnan(past), rows.X[:, sources], past)
        return replace(self, batches=(replace(rows, X=X),), recent=())

    def settled(self, workers: Workers) -> Stream:
        """Return the stream that these rows begin, with the layer that they have now."""
        return self._provisional(workers).settled(workers)

    def without_rows(self, workers: Workers) -> "WarmUp | Stream":
        """Fix the layer now, at a size that suits a long stream, and sum the rows."""
        if self.is_too_young:
            return self
        rows, source = Batch.join((*self.batches, *self.recent)), self.source
        if isinstance(source, LayerSpec) and not source.n_neurons:
            source = replace(source, n_neurons=int(np.clip(len(rows), *USUAL_NEURONS)))
        stream = replace(self, source=source, batches=(rows,), recent=())._provisional(workers)
        return replace(stream, warned=False).without_rows(workers)

    def solved(self, workers: Workers) -> tuple[Fit, ClassCoding | None]:
        """Return the model of all the rows so far, and the coding with its temperature."""
        return self._provisional(workers).solved(workers) if self.recent else self._fit(workers)

    def _fit(self, workers: Workers) -> tuple[Fit, ClassCoding | None]:
        if "fit" not in self._cache:
            rows, coding = Batch.join(self.batches), self.coding
            problem = self.settings.problem(rows, coding, workers)
            with workers.limited():
                fit = fit_features(self._layer_for(rows), problem, np.random.default_rng(self.seed))
            self._cache["fit"] = fit, coding and coding.calibrated(fit.held_out, rows.y)
        return self._cache["fit"]

    def _provisional(self, workers: Workers) -> Stream:
        if "stream" not in self._cache:
            (fit, coding), rows = self._fit(workers), Batch.join(self.batches)
            stream = Stream.after(fit, rows, coding, self.settings).settled(workers)
            stream = replace(stream, path=fit.path, until_tuning=GROWTH * len(rows), warned=True)
            self._cache["stream"] = stream, 0
        stream, n_added = self._cache["stream"]
        for batch in self.recent[n_added:]:
            stream = stream.add(batch, workers)
        self._cache["stream"] = stream, len(self.recent)
        return stream

    def _closed_by(self, batch: Batch, workers: Workers) -> Stream:
        """Fix the layer, and add the rows kept and then the batch, which may be too big to copy."""
        kept, step = (*self.batches, *self.recent), max(1, len(batch) // _MOST_COPIED)
        layer = self._layer_for(Batch.join((*kept, batch[::step])) if kept else batch)
        return Stream(layer, self.settings, self.coding, waiting=kept).add(batch, workers)

    def _layer_for(self, rows: Batch) -> Layer:
        return self.source.draw(rows.X, rows.weights, np.random.default_rng(self.layer_seed))


# What an ELM keeps in order to take more rows. Adding some returns another.
Accumulator: TypeAlias = WarmUp | Stream | Filters
