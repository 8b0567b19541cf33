"""What lets an ELM learn in parts: `partial_fit`, and outputs that are solved for on demand."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, Self

from elmwood._core.base import RidgeClassifier, RidgeRegressor, training
from elmwood._core.coding import ENCODINGS, ClassCoding, CodedRows
from elmwood._core.fitting import fit_features
from elmwood._core.problem import Fit, Problem
from elmwood._models.elm.batch import Batch, Settings, fade
from elmwood._models.elm.hidden_layer import HiddenLayer, LayerEstimator, described_layer
from elmwood._models.elm.partitioned import fits_dask, lazy_on_dask, scores_dask
from elmwood._models.elm.stream import Stream
from elmwood._models.elm.warm_up import Opening
from elmwood._models.elm.weights import check_batch_weights, weigh_batch
from elmwood._utils.inputs import check_numeric_targets, check_rows
from elmwood._utils.labels import Labels, check_labels
from elmwood._utils.options import check_choice, check_number, fixed_seed, make_rng
from elmwood._utils.types import Table


class _Deferred:
    """An attribute that `fit` stores, and that is worked out from the stream while it is absent."""

    def __init__(self, derive: Callable[[Any], Any]) -> None:
        self.derive, self.__doc__ = derive, derive.__doc__

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        model._require_fit()
        return self.derive(model)


def _deferred(derive: Callable[[Any], Any]) -> Any:
    return _Deferred(derive)


class OnlineEstimator(LayerEstimator):
    """A layer estimator that keeps its sums, and so can take more rows."""

    _stream: Opening | Stream | None  # None once the training state has been dropped

    @_deferred
    def _fit(self) -> Fit:
        return self._state().solution(self._workers())

    @_deferred
    def hidden_layer_(self) -> HiddenLayer:
        """Return the fitted layer."""
        layer = described_layer(self)
        layer._layer = self._fit.model.features
        return layer

    def _without_training_state(self) -> Self:
        """Return a solved copy that holds no sums and no rows, and so cannot learn more."""
        model = copy(self)
        model._fit = replace(self._solution(), moments=None)
        model.hidden_layer_, model._stream = self.hidden_layer_, None
        return model

    def _state(self) -> Opening | Stream:
        if self._stream is None:
            raise ValueError(
                "This model was saved with resumable=False, so it has no sums to add rows to. "
                "Use a copy that was saved with resumable=True, or fit it afresh."
            )
        return self._stream

    def _forgetting(self) -> float:
        return check_number("forgetting", self.forgetting, above=0, at_most=1)

    def _settings(self) -> Settings:
        return Settings.of(self._problem(None, None, None), self._forgetting())

    def _solve(self, problem: Problem) -> Fit:
        settings, X, Y = self._settings(), problem.X, problem.Y
        layer = self._draw_layer(problem)
        faded = replace(problem, weights=fade(problem.weights, X.shape[0], settings.forgetting))
        fit = fit_features(layer, faded, make_rng(self.random_state))
        y, coding = (Y.codes, Y.coding) if isinstance(Y, CodedRows) else (Y[:], None)
        self._stream = Stream.after(fit, Batch(X, y, problem.weights), coding, settings)
        return replace(fit, moments=None)

    def _learn(self, batch: Batch, coding: ClassCoding | None, first: bool) -> None:
        settings, workers, batch = self._settings(), self._workers(), batch.live()
        if first and not len(batch):
            raise ValueError("Every weight in the first batch is zero; one must be positive.")
        state = self._opening(settings, coding) if first else self._state()
        state = state.changed(settings, coding, workers)
        state = state.add(batch, workers) if len(batch) else state
        if first or state is not self._stream:
            self._resume_from(state)

    def _resume_from(self, state: Opening | Stream) -> None:
        self._stream = state
        for name in ("_fit", "_coding"):
            self.__dict__.pop(name, None)
        if isinstance(state, Stream) and "hidden_layer_" not in vars(self):
            self.hidden_layer_ = described_layer(self)
            self.hidden_layer_._layer = state.layer

    def _opening(self, settings: Settings, coding: ClassCoding | None) -> Opening:
        layer = described_layer(self)
        source = layer._layer if hasattr(layer, "_layer") else layer._recipe()
        seeds = fixed_seed(layer.random_state), fixed_seed(self.random_state)
        return Opening(source, *seeds, settings, coding)


class OnlineClassifier(RidgeClassifier, OnlineEstimator):
    """An online estimator whose targets code classes."""

    fit = fits_dask(RidgeClassifier.fit)
    decision_function = lazy_on_dask(RidgeClassifier.decision_function)
    predict = lazy_on_dask(RidgeClassifier.predict)
    predict_proba = lazy_on_dask(RidgeClassifier.predict_proba)
    score = scores_dask(RidgeClassifier.score)

    @_deferred
    def _coding(self) -> ClassCoding:
        return self._state().calibrated(self._workers())

    @training
    def partial_fit(
        self, X: Table, y: Table, classes: Table = None, sample_weight: Table = None
    ) -> Self:
        """Learn from more rows, as if they had been fitted together with all the earlier ones.

        A batch that is refused or interrupted changes nothing. Unless `fit` came first or a fitted
        `hidden_layer` was given, the layer is drawn from the first 4,000 rows or so.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            One row or more.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            Class labels, which may include new ones, or 0/1 indicators for multi-label data.
        classes : array-like of shape (n_classes,), optional
            Classes to list in `classes_` before they are met. Only ``encoding="single"`` needs it.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from elmwood import ELMClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> model = ELMClassifier(random_state=0).partial_fit(X[:100], y[:100])
        >>> model.partial_fit(X[100:], y[100:]).classes_
        array([0, 1, 2])
        """
        first = not hasattr(self, "n_features_in_")
        coding = None if first else self._state().coding
        X = check_rows(self, X, reset=first)
        labels = check_labels(y, X.shape[0], multilabel=True, at_least=1)
        weights = weigh_batch(
            self.class_weight, labels, check_batch_weights(sample_weight, X.shape[0])
        )
        encoding = check_choice("encoding", self.encoding, ENCODINGS)
        coding = coding or ClassCoding.of(labels, encoding)
        coding.require_same_form(ClassCoding.of(labels))
        if not labels.multilabel:
            if classes is not None:
                declared = check_labels(classes, len(classes), at_least=1)
                coding = coding.including(declared.classes, encoding)
            coding = coding.including(labels.classes, encoding)
        self._learn(Batch(X, coding.codes_of(labels), weights), coding, first)
        return self

    def _keep(self, fit: Fit, coding: ClassCoding, labels: Labels) -> None:
        super()._keep(fit, coding, labels)
        self._stream = replace(self._state(), coding=self._coding)

    def _class_coding(self) -> ClassCoding:
        return vars(self).get("_coding") or self._state().coding  # type: ignore[return-value]

    def _without_training_state(self) -> Self:
        model = super()._without_training_state()
        model._coding = self._coding
        return model


class OnlineRegressor(RidgeRegressor, OnlineEstimator):
    """An online estimator whose targets are the user's numbers."""

    fit = fits_dask(RidgeRegressor.fit)
    predict = lazy_on_dask(RidgeRegressor.predict)
    score = scores_dask(RidgeRegressor.score)

    @training
    def partial_fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Learn from more rows, as if they had been fitted together with all the earlier ones.

        A batch that is refused or interrupted changes nothing. Unless `fit` came first or a fitted
        `hidden_layer` was given, the layer is drawn from the first 4,000 rows or so.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            One row or more.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            As many targets as before.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self

        Examples
        --------
        >>> from sklearn.datasets import make_friedman1
        >>> from elmwood import ELMRegressor
        >>> model = ELMRegressor(300, random_state=0)
        >>> for day in range(5):
        ...     model = model.partial_fit(*make_friedman1(2000, random_state=day))
        >>> model.score(*make_friedman1(500, random_state=99)) > 0.9
        True
        """
        first = not hasattr(self, "n_features_in_")
        X = check_rows(self, X, reset=first)
        y = check_numeric_targets(y, X.shape[0])
        Y = y.reshape(len(y), -1)
        if first:
            self._flat = y.ndim == 1
        elif Y.shape[1] != (known := self._state().n_targets):
            raise ValueError(
                f"y has {Y.shape[1]} targets, but the model has learnt {known}. They must match."
            )
        self._learn(Batch(X, Y, check_batch_weights(sample_weight, X.shape[0])), None, first)
        return self
