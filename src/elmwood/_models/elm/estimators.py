"""The regularised extreme learning machine."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from elmwood._core.calibration.coding import ENCODINGS, ClassCoding, CodedRows
from elmwood._core.calibration.intervals import Conformal, Intervals
from elmwood._core.estimator.base import CrossValidated, training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.lazily import AnswersLazily
from elmwood._core.estimator.predictor import Numbers, Predictor
from elmwood._core.estimator.targets import Classifier, IntervalRegressor, with_intervals
from elmwood._core.features.layer import Layer
from elmwood._core.features.neurons import LayerSpec
from elmwood._core.ridge.fitting import fit_features
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.validation.held_out import HeldOut
from elmwood._models.elm.hidden_layer import draw_layer, fitted_layer, layer_source
from elmwood._models.elm.partitioned import fit_partitions
from elmwood._models.online.batch import Batch, fade
from elmwood._models.online.estimator import OnlineEstimator
from elmwood._models.online.stream import MOST_WAITING, Stream
from elmwood._utils.inputs import check_numeric_targets
from elmwood._utils.labels import apply_class_weight_to_batch, check_labels
from elmwood._utils.lazy import is_dask
from elmwood._utils.options import check_choice, make_rng
from elmwood._utils.types import Table

_SCORED_ROWS = 2000  # of a batch, whose errors update the intervals


@estimator
class BaseELM(AnswersLazily, OnlineEstimator, CrossValidated):
    """A hidden layer and one ridge solve, with an accumulator that can take more rows."""

    n_neurons: int | str = "auto"
    _: KW_ONLY
    activation: Any = "gaussian"
    init: Any = "auto"
    scaling: str | None = "auto"
    width: float = 1.0
    hidden_layer: Any = None
    alpha: Any = "auto"
    fit_intercept: bool = True
    precision: str = "auto"
    forgetting: float | str = 1.0
    store_rows: bool = False
    cv: Any = None
    device: str | None = None
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    _most_compared = 20_000  # more rows than that outnumber the neurons too far to be memorised

    def fit(self, X: Table, y: Table, sample_weight: Table = None, groups: Table = None) -> Self:
        """Learn from rows and their targets, forgetting any earlier ones.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame or Dask table of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Numeric targets; or class labels of any type, or 0/1 indicators for multi-label data.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as a patient's, are held out together.

        Returns
        -------
        self
        """
        if self._is_adaptive:
            return self._fit_in_order(X, y, sample_weight, groups)
        if is_dask(X) and not (self.cv is None and groups is None):
            raise ValueError("cv and groups need a table in memory. With Dask, give a fixed alpha.")
        if is_dask(X):
            return fit_partitions(self, X, y, sample_weight)
        self._fit(X, y, sample_weight, groups)
        return self

    hidden_layer_ = property(fitted_layer)

    def _solve(self, problem: Problem) -> Fit:
        weights = fade(problem.weights, problem.X.shape[0], self._forgetting_factor)
        layer = draw_layer(self, problem)
        problem = replace(
            problem, weights=weights, folds=problem.folds and problem.folds.checked(weights)
        )
        fit = fit_features(layer, problem, make_rng(self.random_state))
        if problem.folds and not problem.folds.is_partition:
            return replace(fit, held_out=self._by_other_layers(problem, fit))
        return fit

    def _by_other_layers(self, problem: Problem, fit: Fit) -> HeldOut:
        """Return held-out outputs from a layer for each fold.

        One that was drawn for the later rows too would never have to extrapolate.
        """
        assert problem.folds is not None
        assert fit.held_out is not None
        rows, outputs = fit.held_out.indices, fit.held_out.outputs.copy()
        for train, test in problem.folds:
            known = replace(
                problem.take(train), penalty=fit.alpha, wants_held_out=False, folds=None
            )
            if (own := np.isin(rows, test)).any():
                trial = fit_features(draw_layer(self, known), known, make_rng(self.random_state))
                outputs[own] = trial.model.outputs(problem.X[rows[own]], problem.workers)
        return replace(fit.held_out, outputs=outputs)

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        super()._keep(problem, fit, output)
        y, coding = (
            (problem.Y.codes, output) if isinstance(problem.Y, CodedRows) else (problem.Y[:], None)
        )
        rows = Batch(problem.X, y, problem.weights)
        stream = Stream.after(fit, rows, coding, self._settings())
        # The Gram matrix of a layer that outnumbers its rows could be huge, so it waits for a save.
        if not self._stores_rows and stream.layer.n_features <= len(rows):
            stream = stream.without_rows(problem.workers)
        self._accumulator = stream

    def _to_send(self) -> Self:
        model = super()._to_send()
        model._accumulator = None
        return model

    def _layer_source(self) -> tuple[Layer | LayerSpec, Any]:
        return layer_source(self)


@estimator
class ELMClassifier(BaseELM, Classifier):
    """A classifier made of a random hidden layer and one ridge solve.

    It handles two classes, many classes and multi-label data. Its memory does not grow with the
    number of rows.

    Parameters
    ----------
    {n_neurons, activation, init, scaling, width, hidden_layer, alpha, fit_intercept, precision}
    {forgetting, store_rows, cv, class_weight, encoding, device, n_jobs, verbose, random_state}

    Attributes
    ----------
    {classes_, hidden_layer_, alpha_, alphas_, loo_errors_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from elmwood import ELMClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ELMClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.97
    True
    """

    _: KW_ONLY
    class_weight: Any = None
    encoding: str = "one_hot"

    @training
    def partial_fit(
        self, X: Table, y: Table, classes: Table = None, sample_weight: Table = None
    ) -> Self:
        """Learn from more rows, as if they had been fitted together with all the earlier ones.

        A batch that is refused or interrupted changes nothing. Unless `fit` came first or a fitted
        `hidden_layer` was given, the layer is drawn from the first 4,000 rows or so.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, dict or list of dicts
            One row or more. A stream that starts with dicts may have categories and missing values.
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
        X, y = self._streamed(X, y, first)
        labels = check_labels(y, X.shape[0], multilabel=True, at_least=1)
        weights = self._batch_weights(sample_weight, X.shape[0], first)
        weights = apply_class_weight_to_batch(self.class_weight, labels, weights)
        encoding = check_choice("encoding", self.encoding, ENCODINGS)
        coding = coding or ClassCoding.of(labels, encoding)
        coding.require_same_form(ClassCoding.of(labels))
        if not labels.multilabel:
            if classes is not None:
                declared = check_labels(classes, len(classes), at_least=1)
                coding = coding.including(declared.classes, encoding)
            coding = coding.including(labels.classes, encoding)
        return self._learn(Batch(X, coding.codes_of(labels), weights), coding, first)


@estimator
class ELMRegressor(BaseELM, IntervalRegressor):
    """A regressor made of a random hidden layer and one ridge solve.

    It handles one target or several, and `fit` gives it prediction intervals. Its memory does not
    grow with the number of rows.

    Parameters
    ----------
    {n_neurons, activation, init, scaling, width, hidden_layer, alpha, fit_intercept, precision}
    {forgetting, store_rows, cv, device, n_jobs, verbose, random_state}

    Attributes
    ----------
    {hidden_layer_, alpha_, alphas_, loo_errors_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import ELMRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = ELMRegressor(random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.95
    True
    """

    @training
    def partial_fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Learn from more rows, as if they had been fitted together with all the earlier ones.

        A batch that is refused or interrupted changes nothing. Unless `fit` came first or a fitted
        `hidden_layer` was given, the layer is drawn from the first 4,000 rows or so. Any intervals
        are renewed from the errors on the batch, before it is learnt.

        Parameters
        ----------
        X : array-like, sparse matrix, data frame, dict or list of dicts
            One row or more. A stream that starts with dicts may have categories and missing values.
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
        X, y = self._streamed(X, y, first)
        y = check_numeric_targets(y, X.shape[0])
        Y = y.reshape(len(y), -1)
        if not first and Y.shape[1] != (known := self._state().n_targets):
            raise ValueError(
                f"y has {Y.shape[1]} targets, but the model has learnt {known}. They must match."
            )
        output = Numbers(flat=y.ndim == 1) if first else self._predictor.output
        weights = self._batch_weights(sample_weight, len(y), first)
        if not self._is_adaptive:  # which passes them over
            self._check_extremes(y, weights)
        batch = Batch(X, Y, weights)
        if output.intervals:
            output = replace(output, intervals=self._renewed(output.intervals, batch.live()))
        return self._learn(batch, output, first)

    def _renewed(self, intervals: Intervals | Conformal, batch: Batch) -> Intervals | Conformal:
        """Return intervals that follow the errors on a batch, which has yet to be learnt."""
        state, workers = self._state(), self._workers()
        if not (count := len(batch)):
            return intervals
        if isinstance(state, Stream) and count > max(state.n_rows, MOST_WAITING):
            # The errors of a model of so few rows would say little of the next one's.
            half = count // 2
            state, batch = replace(state, warned=True).add(batch[:half], workers), batch[half:]
        rows = batch[:: -(-len(batch) // _SCORED_ROWS)]
        predicted = state.solved(workers)[0].model.outputs(rows.X, workers.quiet())
        shares = rows.row_weights / rows.row_weights.max()
        return intervals.tabulated().renewed(
            rows.X, predicted, rows.y, count * shares / shares.sum()
        )

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        super()._keep(problem, fit, with_intervals(output, problem, fit))

    def _to_save(self) -> Predictor:
        predictor = self._fitted()
        return replace(predictor, output=replace(predictor.output, intervals=self._intervals()))

    def _intervals(self) -> Intervals | Conformal | None:
        return super()._intervals() or (self._accumulator.intervals if self._accumulator else None)
