"""The first rows of a stream, which are kept until there are enough to draw its layer from."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.coding import ClassCoding
from elmwood._core.features.layer import Layer
from elmwood._core.features.neurons import LayerRecipe
from elmwood._core.fitting import fit_features
from elmwood._core.problem import Fit
from elmwood._models.elm.batch import Batch, Settings, appended
from elmwood._models.elm.stream import GROWTH, MOST_WAITING, Stream

OPENING_ROWS = 4000
_ALWAYS_REFITTED = 256  # so few rows are quick to fit afresh
_MOST_COPIED = 50_000


@dataclass(frozen=True, eq=False)
class Opening:
    """Rows whose model is their ordinary fit, made when first asked for.

    Where outputs and small batches alternate, fitting afresh each time would be slow. The last fit
    then carries on as a stream, the stand-in, until the rows have grown by a quarter.
    """

    source: Layer | LayerRecipe
    layer_seed: int
    seed: int
    settings: Settings
    coding: ClassCoding | None
    batches: tuple[Batch, ...] = ()
    stand_in: Stream | None = None
    fitted_rows: int = 0  # how many rows the stand-in started from

    @property
    def n_targets(self) -> int:
        """The number of a regressor's targets."""
        return self.batches[0].y.shape[1]

    def add(self, batch: Batch, workers: Workers) -> "Opening | Stream":
        """Return the state with these rows too, all of which have weight."""
        before = sum(map(len, self.batches))
        total = before + len(batch)
        size = self.source.n_features if isinstance(self.source, Layer) else self.source.n_neurons
        if total > max(OPENING_ROWS, 2 * (size or 0)):
            return self._closed_by(batch, workers)
        opening = replace(self, batches=appended(self.batches, batch), stand_in=None)
        asked = "_cache" in vars(self)
        if asked and total > _ALWAYS_REFITTED and len(batch) <= MOST_WAITING:
            fitted = self.fitted_rows if self.stand_in else before
            if total < (1 + GROWTH) * fitted:
                stand_in = self.settled(workers) if self.stand_in is None else self.stand_in
                opening = replace(
                    opening, stand_in=stand_in.add(batch, workers), fitted_rows=fitted
                )
        if batch.may_overflow:
            opening.solution(workers)
        return opening

    def settled(self, workers: Workers) -> Stream:
        """Return the stream that these rows begin, with the layer that they have now."""
        if self.stand_in:
            return self.stand_in.settled(workers)
        fit, coding = self._fitted(workers)
        stream = Stream.after(fit, Batch.join(self.batches), coding, self.settings)
        room = GROWTH * sum(map(len, self.batches))
        return replace(stream.settled(workers), basis=fit.path, until_tuning=room)

    def changed(
        self, settings: Settings, coding: ClassCoding | None, workers: Workers
    ) -> "Opening":
        """Return these rows under other settings, or with more classes."""
        if settings == self.settings and coding is self.coding:
            return self
        batches = self.batches
        if coding and self.coding and len(coding.classes) > len(self.coding.classes):
            batches = tuple(batch.recoded(self.coding, coding) for batch in batches)
        return replace(self, settings=settings, coding=coding, batches=batches, stand_in=None)

    def solution(self, workers: Workers) -> Fit:
        """Return the model of all the rows so far."""
        if self.stand_in is None:
            return self._fitted(workers)[0]
        self._cache["fit"] = (self.stand_in.solution(workers), None)
        return self._cache["fit"][0]

    def calibrated(self, workers: Workers) -> ClassCoding:
        """Return the coding with its temperature."""
        coding = self.stand_in.calibrated(workers) if self.stand_in else self._fitted(workers)[1]
        assert coding is not None
        return coding

    @cached_property
    def _cache(self) -> dict[str, tuple[Fit, ClassCoding | None]]:
        return {}

    def _closed_by(self, batch: Batch, workers: Workers) -> Stream:
        """Fix the layer, and sum the rows kept and then the batch, which may be too big to copy."""
        rows = batch
        if self.batches:
            step = max(1, len(batch) // _MOST_COPIED)
            rows = Batch.join((*self.batches, batch[::step]))
        stream = Stream(self._layer_for(rows), self.settings, self.coding, waiting=self.batches)
        return stream.add(batch, workers)

    def _layer_for(self, rows: Batch) -> Layer:
        if isinstance(self.source, Layer):
            return self.source
        return self.source.draw(rows.X, rows.weights, np.random.default_rng(self.layer_seed))

    def _fitted(self, workers: Workers) -> tuple[Fit, ClassCoding | None]:
        if "fit" not in self._cache:
            rows, coding = Batch.join(self.batches), self.coding
            problem = self.settings.problem(rows, coding, workers)
            with workers.limited():
                fit = fit_features(self._layer_for(rows), problem, np.random.default_rng(self.seed))
            if coding and fit.held_out:
                coding = coding.calibrated(fit.held_out, rows.y)
            self._cache["fit"] = (replace(fit, held_out=None), coding)
        return self._cache["fit"]
