"""The two kinds of target, each with its `fit` and its outputs."""

from dataclasses import replace
from functools import wraps
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from elmwood._core.backends.dask import in_memory
from elmwood._core.calibration.coding import ENCODINGS, ClassCoding
from elmwood._core.calibration.intervals import Conformal, Intervals
from elmwood._core.estimator.base import Estimator, training
from elmwood._core.estimator.predictor import Numbers
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.validation.held_out import HeldOut
from elmwood._core.validation.whole import Whole
from elmwood._utils.inputs import check_numeric_targets, check_weights, unit_of_weights
from elmwood._utils.labels import apply_class_weight, check_labels
from elmwood._utils.options import check_choice
from elmwood._utils.outliers import warn_of_gross_targets
from elmwood._utils.types import Array, Table


class Classifier(ClassifierMixin, Estimator):
    """Classes are coded as targets, and probabilities are calibrated on held-out outputs."""

    encoding: str = "one_hot"  # unless it is made a parameter
    _multilabel = True

    def fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            Class labels of any type, or 0/1 indicators for multi-label data.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight, None)
        return self

    @training
    def _fit(
        self, X: Table, y: Table, sample_weight: Table, groups: Table, whole: Whole | None = None
    ) -> HeldOut | None:
        """Learn, and return any outputs that the method found for rows that it held out."""
        encoding = check_choice("encoding", self.encoding, ENCODINGS)
        X = self._learn_rows(X, sample_weight)
        labels = check_labels(y, X.shape[0], multilabel=self._multilabel)
        given = self._in_weight_unit(check_weights(sample_weight, X.shape[0]), reset=True)
        weights = apply_class_weight(self.class_weight, labels, given)
        if self._weight_unit == 1:  # the classes' weights may be the extreme ones
            weights = self._in_weight_unit(weights, reset=True)
        coding = ClassCoding.of(labels, encoding)
        problem = self._problem(X, coding.targets(labels.codes), weights, wants_held_out=True)
        problem = replace(problem, classes=coding.classes, sample_weights=given, whole=whole)
        problem = self._validated(problem, labels.codes, groups)
        fit, coding = self._calibrated(self._solve(problem), coding, labels.codes)
        self._keep(problem, fit, coding)
        self._keep_profile(X, given, fit.held_out)
        return fit.held_out and problem.without_class_weights(fit.scored or fit.held_out)

    def _calibrated(self, fit: Fit, coding: ClassCoding, codes: Array) -> tuple[Fit, ClassCoding]:
        return fit, coding.calibrated(fit.held_out, codes)

    @property
    def classes_(self) -> Array:
        """The class labels, sorted."""
        self._require_fit()
        return self._predictor.output.classes

    def decision_function(self, X: Table) -> Array:
        """Score each class; the largest score wins.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to score.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            For two classes, one score, positive for ``classes_[1]``.
        """
        return self._answer(X, ClassCoding.scores)

    def predict(self, X: Table) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_labels)
            Labels as they were given to `fit`, or indicators for multi-label data.
        """
        return self._answer(X, ClassCoding.labels)

    def predict_proba(self, X: Table) -> Array:
        """Estimate the probability of each class.

        This is a softmax of `decision_function`, with one temperature fitted on held-out outputs,
        so it always agrees with `predict`. Class weights shift the probabilities towards the
        heavier classes.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to classify.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            In the order of `classes_`. For multi-label data, each label's own probability.
        """
        return self._answer(X, ClassCoding.probabilities)

    @wraps(ClassifierMixin.score)
    def score(self, X: Table, y: Table, sample_weight: Table = None) -> float:
        return super().score(**to_score(X, y, sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._multilabel
        return tags


class Regressor(RegressorMixin, Estimator):
    """The targets are the user's numbers, one column of them or several."""

    _resists_outliers = False

    def fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Several targets share one solve and one penalty.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        self._fit(X, y, sample_weight, None)
        return self

    @training
    def _fit(
        self, X: Table, y: Table, sample_weight: Table, groups: Table, whole: Whole | None = None
    ) -> HeldOut | None:
        """Learn, and return any outputs that the method found for rows that it held out."""
        X = self._learn_rows(X, sample_weight)
        y = check_numeric_targets(y, X.shape[0])
        weights = self._in_weight_unit(check_weights(sample_weight, X.shape[0]), reset=True)
        y, weights = self._to_fit(X, y, weights)
        problem = self._problem(X, y.reshape(len(y), -1), weights, whole=whole)
        problem = self._validated(problem, y, groups)
        self._keep(problem, fit := self._fit_targets(problem), Numbers(flat=y.ndim == 1))
        self._keep_profile(X, weights, fit.held_out)
        return fit.scored or fit.held_out

    def predict(self, X: Table) -> Array:
        """Predict the targets of each row.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to predict.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            Shaped as `y` was.
        """
        return self._answer(X, Numbers.predict)

    @wraps(RegressorMixin.score)
    def score(self, X: Table, y: Table, sample_weight: Table = None) -> float:
        return super().score(**to_score(X, y, sample_weight))

    def _to_fit(self, X: Any, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        """Return the targets and weights to fit. Least squares takes them as they are."""
        self._check_extremes(y, weights)
        return y, weights

    def _fit_targets(self, problem: Problem) -> Fit:
        return self._solve(problem)

    def _check_extremes(self, y: Array, weights: Array | None) -> None:
        if self._is_outermost and not self._resists_outliers:
            warn_of_gross_targets(y, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class IntervalRegressor(Regressor):
    """A regressor whose held-out errors give it prediction intervals."""

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Array:
        """Predict a range for each row, from the errors of held-out rows like it.

        The width follows the prediction, and the columns that go with large errors; from fewer than
        100 rows it is the same for all. A target that was never negative gets no negative end.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows to predict.
        coverage : float, default=0.9
            The share of targets that should fall inside, between 0 and 1. A table of n rows
            supports no more than n / (n + 1).

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, n_targets, 2)
            The lower and the upper end.
        """
        around: Any = self._required_intervals().around
        return self._respond(X, lambda model, X: around(*model._rows_and_predictions(X), coverage))

    def predict_quantiles(self, X: Table, quantiles: Any) -> Array:
        """Predict quantiles of each row's target, from the errors of held-out rows like it.

        They never cross. Those of counts are whole numbers, and those of an amount that is often
        zero are exactly zero up to that share.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows to predict.
        quantiles : float or array-like of shape (n_quantiles,)
            The levels, between 0 and 1.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles) or (n_rows, n_targets, n_quantiles)

        Examples
        --------
        >>> from sklearn.datasets import load_diabetes
        >>> from elmwood import AdditiveELMRegressor
        >>> X, y = load_diabetes(return_X_y=True)
        >>> model = AdditiveELMRegressor(random_state=0).fit(X[:300], y[:300])
        >>> high = model.predict_quantiles(X[300:], [0.5, 0.9])[:, 1]
        >>> bool(0.85 < (y[300:] <= high).mean() < 0.95)
        True
        """
        table: Any = self._required_intervals().tabulated()
        return self._respond(
            X, lambda model, X: table.quantiles(*model._rows_and_predictions(X), quantiles)
        )

    def _rows_and_predictions(self, X: Table) -> tuple[Any, Array]:
        outputs = self._function.outputs(rows := self._rows(X), self._workers())
        return rows, self._fitted().output.predict(outputs)

    def _required_intervals(self) -> Intervals | Conformal:
        self._require_fit()
        if (intervals := self._intervals()) is None:
            raise ValueError(
                "This model has no intervals, since no rows were held out: it comes from a stream, "
                "a merge, Dask or an earlier release. Call fit on a table in memory; partial_fit "
                "can go on from there."
            )
        return intervals

    def _intervals(self) -> Intervals | Conformal | None:
        return self._predictor.output.intervals

    def _problem(self, X: Any, Y: Any, weights: Array | None, **changes: Any) -> Problem:
        return super()._problem(X, Y, weights, **changes | {"wants_held_out": True})


def to_score(X: Table, y: Table, sample_weight: Table) -> dict[str, Table]:
    """Return the arguments of a `score` in memory, and with weights that can be summed."""
    tables = in_memory(X=X, y=y, sample_weight=sample_weight)
    if sample_weight is not None:
        weights = np.asarray(tables["sample_weight"], float)
        tables["sample_weight"] = weights / unit_of_weights(weights)
    return tables


def with_intervals(output: Numbers, problem: Problem, fit: Fit) -> Numbers:
    """Return a regressor's output with the intervals of its held-out errors."""
    assert fit.held_out is not None
    found = fit.held_out
    if problem.folds and (groups := problem.folds.groups_of(found.indices)) is not None:
        found = found.take(np.argsort(groups, kind="stable"))  # which shows errors that they share
    rows, predicted, weights = found.indices, found.outputs, found.weights
    truth, lowest = problem.Y[rows].astype(float), problem.Y[:].min(axis=0)
    errors = Conformal.of(problem.X[rows], predicted, truth, weights, lowest)
    return replace(output, intervals=errors.tabulated())
