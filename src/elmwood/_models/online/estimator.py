"""The base of an estimator that goes on learning, by adding batches to an accumulator."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from sklearn.utils import Tags

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.base import undoable
from elmwood._core.estimator.predictor import Numbers, Predictor
from elmwood._core.estimator.ridge import RidgeEstimator
from elmwood._core.features.layer import Layer
from elmwood._core.features.neurons import LayerSpec
from elmwood._models.online.batch import Batch, Settings
from elmwood._models.online.filters import Filters, with_means
from elmwood._models.online.links import with_direct_links
from elmwood._models.online.stream import Stream
from elmwood._models.online.warm_up import Accumulator, WarmUp
from elmwood._utils.inputs import (
    as_records,
    check_batch_weights,
    check_rows,
    require_finite,
    surely_finite,
    text_columns,
)
from elmwood._utils.lazy import is_dask
from elmwood._utils.options import check_choice, check_number, fixed_seed, is_auto
from elmwood._utils.types import Array, Matrix, Table

NOT_RESUMABLE = (
    "This model was saved with resumable=False, so it has no Gram matrix to add rows to. Use a "
    "copy that was saved with resumable=True, or fit it afresh."
)


class OnlineEstimator(RidgeEstimator):
    """Its accumulator is solved when an output is first asked for."""

    forgetting: Any
    hidden_layer: Any
    random_state: Any

    _may_encode = True
    _accumulator: Accumulator | None = None

    def _layer_source(self) -> tuple[Layer | LayerSpec, Any]:
        """Return a fitted layer or else how to draw one, and its seed."""
        raise NotImplementedError

    @property
    def _is_adaptive(self) -> bool:
        """Whether `Filters` predict each row and then learn it. They take missing values."""
        if is_word := isinstance(self.forgetting, str):
            check_choice("forgetting, if a word,", self.forgetting, ["auto"])
        return is_word

    @property
    def _forgetting_factor(self) -> float:
        if self._is_adaptive:  # each filter has its own
            return 1.0
        return check_number("forgetting", self.forgetting, above=0, at_most=1)

    def _settings(self) -> Settings:
        return Settings.of(*self._ridge_settings(), self._forgetting_factor)

    def _state(self) -> Accumulator:
        if self._accumulator is None:
            raise ValueError(NOT_RESUMABLE)
        return self._accumulator

    @undoable
    def _fit_in_order(self, X: Table, y: Table, sample_weight: Table, groups: Table) -> Self:
        if is_dask(X) or not (self.cv is None and groups is None):  # type: ignore[attr-defined]
            raise ValueError(
                'forgetting="auto" tests on each row and then learns it, in order, so it takes no '
                "Dask table, cv or groups. Leave those out, or give forgetting a number."
            )
        for name in ("n_features_in_", "feature_names_in_", "_predictor", "_accumulator"):
            self.__dict__.pop(name, None)
        return self.partial_fit(X, y, sample_weight=sample_weight)  # type: ignore[attr-defined]

    def _streamed(self, X: Table, y: Table, first: bool) -> tuple[Matrix, Table]:
        """Return a batch as numbers. Raw columns get an encoding that goes on learning."""
        if not first and isinstance(self._state(), Filters) != self._is_adaptive:
            raise ValueError(
                'A stream cannot change between forgetting="auto" and a number. Fit it afresh.'
            )
        encoding = None if first else self._predictor.encoding
        y = [y] if isinstance(X, Mapping) and np.ndim(y) == 0 else y
        is_free = first and not hasattr(self.hidden_layer, "n_features_in_")
        is_raw = is_free and (as_records(X) or (self._is_adaptive and text_columns(X)))
        if encoding is None and not is_raw:
            check = _check_rows_with_nan if self._is_adaptive else check_rows
            return check(self, X, reset=first), y
        # These bring Polars, which those who have only arrays should not wait for.
        from elmwood._models.table.encoder import adopt
        from elmwood._tabular.growing import learn_more, start_encoding, with_late_columns

        known, change = with_late_columns(encoding, X) if encoding else (start_encoding(X), None)
        learnt, rows = learn_more(known, X, self._stores_rows)
        if change:
            if isinstance(self._accumulator, Stream):
                change.require_same_width('Start again with it, or use forgetting="auto".')
            self._accumulator = self._state().widened(change.sources, change.past, self._workers())
            self._resume(self._accumulator, self._predictor.output)
            adopt(self, replace(self._predictor, encoding=learnt))
        elif first:
            adopt(self, Predictor(encoding=learnt))
        elif learnt is not encoding:
            self._predictor = replace(self._predictor, encoding=learnt)
        return rows, y

    def _batch_weights(self, sample_weight: Table, n_rows: int, first: bool) -> Array | None:
        if sample_weight is None and not first and self._weight_unit != 1:
            sample_weight = 1.0
        return self._in_weight_unit(check_batch_weights(sample_weight, n_rows), reset=first)

    def _learn(self, batch: Batch, output: ClassCoding | Numbers, first: bool) -> Self:
        settings, workers, batch = self._settings(), self._workers(), batch.live()
        coding = output if isinstance(output, ClassCoding) else None
        if first and not len(batch):
            raise ValueError("Every weight in the first batch is zero; one must be positive.")
        if first:
            source, random_state = self._layer_source()
            seeds = fixed_seed(random_state), fixed_seed(self.random_state)
            if self._is_adaptive:
                self._accumulator = Filters.start(source, seeds[0], batch, settings, coding)
            else:
                self._accumulator = WarmUp(source, *seeds, settings, coding)
            coding = self._state().coding
        state = self._state().changed(settings, coding, workers)
        if isinstance(state, Stream) and self.hidden_layer is None and len(batch):
            state = with_direct_links(state, batch, workers)
        state = state.add(batch, workers) if len(batch) else state
        return self if state is self._accumulator else self._resume(state, output)

    def _resume(self, state: Accumulator, output: ClassCoding | Numbers) -> Self:
        """Take an accumulator as the model."""
        encoding = self._predictor.encoding if hasattr(self, "_predictor") else None
        self._accumulator, self._predictor = state, Predictor(output=output, encoding=encoding)
        if self._is_adaptive:  # it is solved already, and has later errors
            output = Numbers(output.flat) if isinstance(output, Numbers) else output
            self._predictor = self._solved(output)
        return self

    def _fitted(self) -> Predictor:
        predictor = super()._fitted()
        return self._solved(predictor.output) if predictor.function is None else predictor

    def _solved(self, output: ClassCoding | Numbers) -> Predictor:
        fit, coding = self._state().solved(self._workers())
        return Predictor(fit.model, coding or output, self._predictor.encoding, fit.alpha, fit.path)

    def _rows(self, X: Table) -> Matrix:
        if encoding := self._predictor.encoding:
            return encoding.apply(X)
        # The parameter may have changed since the fit, and a file may hold no accumulator.
        if not (isinstance(self._accumulator, Filters) or is_auto(self.forgetting)):
            return check_rows(self, X, reset=False)
        rows, layer = _check_rows_with_nan(self, X, reset=False), self._function.features
        return with_means(cast(Layer, layer), rows) if isinstance(rows, np.ndarray) else rows

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = is_auto(self.forgetting)
        return tags


def _check_rows_with_nan(model: OnlineEstimator, X: Table, *, reset: bool) -> Matrix:
    """Do as `check_rows`, but allow NaN in a dense table."""
    rows = check_rows(model, X, reset=reset, finite=False)
    if not (isinstance(rows, np.ndarray) and surely_finite(rows)):
        known = np.where(np.isnan(rows), 0, rows) if isinstance(rows, np.ndarray) else rows
        require_finite(known, "X", "Make it a finite number, or NaN in a dense table.")
    return rows
