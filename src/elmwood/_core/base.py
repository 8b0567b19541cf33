"""What the estimators share: safe fitting, the fitted readout, and the two kinds of target."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, Self, TypeVar, cast

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from elmwood._core.backends.backend import NUMPY
from elmwood._core.backends.workers import Workers, backend_for
from elmwood._core.coding import ENCODINGS, ClassCoding
from elmwood._core.linalg.penalty import PenaltyPath, check_penalty
from elmwood._core.problem import PRECISIONS, Fit, Problem
from elmwood._utils.inputs import check_numeric_targets, check_rows, check_weights
from elmwood._utils.labels import Labels, apply_class_weight, check_labels
from elmwood._utils.options import check_choice, check_flag
from elmwood._utils.types import Array, Table

Method = TypeVar("Method", bound=Callable[..., Any])


def training(method: Method) -> Method:
    """Run a method that learns, within `n_jobs`; if it fails or is interrupted, undo it.

    Fitted parts are immutable, so putting the old attributes back restores the old model.
    """

    @wraps(method)
    def guarded(self: "Estimator", *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            backend_for(getattr(self, "device", None))
            with self._workers().limited():
                return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)


class Estimator(BaseEstimator):
    """A scikit-learn estimator that takes sparse input and may run on several threads."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _workers(self) -> Workers:
        try:
            backend = backend_for(getattr(self, "device", None))
        except (ImportError, ValueError) as error:  # a fitted model must work on any machine
            warnings.warn(f"Running on NumPy instead. {error}", stacklevel=2)
            backend = NUMPY
        return Workers(
            getattr(self, "n_jobs", None), bool(getattr(self, "verbose", False)), backend
        )

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            check_is_fitted(self, "n_features_in_")


class RidgeEstimator(Estimator):
    """An estimator whose fitted state is a feature map and its output weights."""

    _fit: Fit

    @property
    def alpha_(self) -> float:
        """The penalty that was used."""
        return self._solution().alpha

    @property
    def alphas_(self) -> Array:
        """The candidate penalties."""
        return self._path().alphas

    @property
    def loo_errors_(self) -> Array:
        """The leave-one-out mean squared error of each of `alphas_`."""
        return self._path().errors

    @property
    def coef_(self) -> Array:
        """The output weights, one row for each output."""
        return self._shaped(self._solution().model.readout.coef).T

    @property
    def intercept_(self) -> Any:
        """The constant added to each output."""
        return self._shaped(self._solution().model.readout.intercept[None])[0]

    def _solution(self) -> Fit:
        self._require_fit()
        return self._fit

    def _path(self) -> PenaltyPath:
        if (path := self._solution().path) is None:
            raise AttributeError('Penalties are compared only where alpha is "auto" or a list.')
        return path

    def _shaped(self, columns: Array) -> Array:
        """Give a matrix with a column for each output the shape that users expect."""
        return columns

    def _problem(self, X: Any, Y: Any, weights: Array | None, **changes: Any) -> Problem:
        problem = Problem(
            X,
            Y,
            weights,
            check_penalty(self.alpha),
            check_flag("fit_intercept", getattr(self, "fit_intercept", True)),
            check_choice("precision", getattr(self, "precision", "auto"), PRECISIONS),
            self._workers(),
        )
        return replace(problem, **changes)

    def _solve(self, problem: Problem) -> Fit:
        raise NotImplementedError

    def _outputs(self, X: Table) -> Array:
        model = self._solution().model
        return model.outputs(check_rows(self, X, reset=False), self._workers())


class ScoringClassifier(ClassifierMixin):
    """Classes and probabilities, for an estimator that gives outputs and holds a coding."""

    _coding: ClassCoding
    _outputs: Callable[[Table], Array]

    def _keep(self, fit: Fit, coding: ClassCoding, labels: Labels) -> None:
        """Store a fit, and calibrate the probabilities on its held-out outputs."""
        assert fit.held_out is not None
        self._coding = coding.calibrated(fit.held_out, labels.codes)
        self._fit = replace(fit, held_out=None)

    def _class_coding(self) -> ClassCoding:
        """Return the coding, for uses that do not need its temperature."""
        return self._coding

    @property
    def classes_(self) -> Array:
        """The class labels, sorted."""
        check_is_fitted(self, "n_features_in_")
        return self._class_coding().classes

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
        outputs = self._outputs(X)
        return self._class_coding().scores(outputs)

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
        scores = self.decision_function(X)
        return self._class_coding().labels(scores)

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
        scores = self.decision_function(X)
        return self._coding.probabilities(scores)


class RidgeClassifier(ScoringClassifier, RidgeEstimator):
    """A ridge estimator whose targets code classes."""

    @training
    def fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, without gaps.
        y : array-like of shape (n_rows,) or (n_rows, n_labels)
            Class labels of any type, or 0/1 indicators for multi-label data.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        encoding = check_choice("encoding", self.encoding, ENCODINGS)
        X = check_rows(self, X, reset=True)
        labels = check_labels(y, X.shape[0], multilabel=True)
        weights = check_weights(sample_weight, X.shape[0])
        weights = apply_class_weight(self.class_weight, labels, weights)
        coding = ClassCoding.of(labels, encoding)
        problem = self._problem(X, coding.targets(labels.codes), weights, wants_held_out=True)
        self._keep(self._solve(problem), coding, labels)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class RidgeRegressor(RegressorMixin, RidgeEstimator):
    """A ridge estimator whose targets are the user's numbers."""

    @training
    def fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, without gaps.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Several targets share one solve and one penalty.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        X = check_rows(self, X, reset=True)
        y = check_numeric_targets(y, X.shape[0])
        weights = check_weights(sample_weight, X.shape[0])
        self._fit = self._solve(self._problem(X, y.reshape(len(y), -1), weights))
        self._flat = y.ndim == 1
        return self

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
        return self._shaped(self._outputs(X))

    def _shaped(self, columns: Array) -> Array:
        return columns[:, 0] if self._flat else columns

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
