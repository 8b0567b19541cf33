"""Models that tune themselves."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import RegressorMixin, is_classifier
from sklearn.utils import Tags

from elmwood._core.base import Estimator, ScoringClassifier, training
from elmwood._core.coding import ClassCoding
from elmwood._core.docs import with_shared_docs
from elmwood._core.problem import Problem
from elmwood._core.validation import HeldOut
from elmwood._models.auto.candidates import train
from elmwood._models.auto.effort import EFFORTS
from elmwood._models.table.encoder import adopt_encoding
from elmwood._tabular.encoding import Encoding, learn_encoding
from elmwood._utils.inputs import check_numeric_targets, check_weights, surely_finite
from elmwood._utils.labels import apply_class_weight, check_labels
from elmwood._utils.memory import require_memory
from elmwood._utils.options import check_choice, check_number, make_rng
from elmwood._utils.types import Array, Table

_KERNEL_NAMES = {
    "exponential": "Laplace (L2)",
    "laplacian": "Laplace (L1)",
    "matern": "Matérn 3/2",
    "rbf": "Gaussian",
}


class AutoEstimator(Estimator):
    """A table's encoding, and a committee of local kernel experts."""

    _encoding: Encoding
    loo_error_: float

    def summary(self) -> str:
        """Describe what was chosen.

        Returns
        -------
        str
            A few lines: the cells, the kernels, the main columns and the leave-one-out error.
        """
        self._require_fit()
        committee, count = self._committee, len(self._committee.experts)
        cells = "one exact solve" if count == 1 else f"{count:,} overlapping cells"
        lines = [f"{type(self).__name__}: {len(committee.X):,} distinct rows in {cells}"]
        for voice in committee.voices:
            setting = voice.setting
            lines.append(
                f"  {voice.weight:4.0%} {_KERNEL_NAMES[setting.kernel]} kernel, scaling: "
                f"{voice.view.kind}, sharpness {setting.sharpness:.3g}, alpha {setting.alpha:.2g}"
            )
        if committee.stage is not None:
            lines.append(f"  on top of {committee.stage_weight:.0%} of a sum of one-column steps")
        names = getattr(self, "feature_names_in_", [f"x{k}" for k in range(self.n_features_in_)])
        shares = self.feature_importances_
        main = ", ".join(f"{names[k]} {shares[k]:.0%}" for k in np.argsort(-shares)[:5])
        error = (
            f"error: {self.loo_error_:.2%}"
            if is_classifier(self)
            else f"RMSE: {self.loo_error_:.4g}"
        )
        return "\n".join([*lines, f"Main columns: {main}", f"Leave-one-out {error}"])

    def _learn_columns(self, X: Table) -> Array:
        check_choice("effort", self.effort, EFFORTS)
        X = _densified(X)
        adopt_encoding(self, learn_encoding(X))
        return self._encoded(X)

    def _encoded(self, X: Table) -> Array:
        # Pixels and float32 would grow up to eightfold as float64, so they are left as they are.
        unchanged = self._encoding.feature_names == self._encoding.names
        if unchanged and isinstance(X, np.ndarray) and X.dtype in (np.float32, np.uint8):
            self._encoding.apply(X[:1])  # checks the shape
            if surely_finite(X):
                return np.asarray(X)
        return self._encoding.apply(X)

    def _train(self, X: Array, Y: Any, weights: Array | None) -> HeldOut:
        problem = Problem(X, Y, weights, workers=self._workers())
        trained = train(problem, EFFORTS[self.effort], make_rng(self.random_state))
        self._committee, self.loo_indices_ = trained.committee, trained.held_out.indices
        self.feature_importances_ = self._encoding.pooled(trained.importances)
        return trained.held_out

    def _outputs(self, X: Table) -> Array:
        self._require_fit()
        return self._committee.outputs(self._encoded(_densified(X)), self._workers())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _densified(X: Table) -> Table:
    if not sparse.issparse(X):
        return X
    remedy = "Use ELMClassifier or ELMRegressor, which keep sparse input sparse."
    require_memory(24.0 * X.shape[0] * X.shape[1], "Making this sparse matrix dense", remedy)
    return X.toarray()


@with_shared_docs
class AutoELMClassifier(ScoringClassifier, AutoEstimator):
    """The most accurate classifier here, with nothing to tune.

    It chooses how to scale and weight the columns, blends several kernels and, on large tables,
    solves them in overlapping cells, so time grows in step with the rows. Every solve is in closed
    form and every choice is made by leave-one-out error. It takes data frames with text, dates and
    gaps as they are. The model holds its training rows.

    Parameters
    ----------
    effort : {"fast", "balanced", "best"}, default="balanced"
        Each level takes about four times as long as the one before.
    {class_weight, n_jobs, verbose, random_state}

    Attributes
    ----------
    loo_error_ : float
        The leave-one-out error rate. It is a little low on small tables, since the same rows made
        the choices.
    loo_indices_ : ndarray of shape (n_held_out,)
        The distinct training rows, at most 10,000, on which it was measured.
    loo_predictions_ : ndarray of shape (n_held_out,)
        Their leave-one-out predictions.
    loo_probabilities_ : ndarray of shape (n_held_out, n_classes)
        Their leave-one-out probabilities.
    feature_importances_ : ndarray of shape (n_features_in_,)
        How steeply the outputs follow each column, as shares that sum to 1.
    {classes_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from elmwood import AutoELMClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AutoELMClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def __init__(
        self,
        effort: str = "balanced",
        *,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.effort = effort
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @training
    def fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Learn from labelled rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            Anything that `TableEncoder` takes. A sparse matrix is made dense.
        y : array-like of shape (n_rows,)
            Class labels of any type.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        X = self._learn_columns(X)
        labels = check_labels(y, len(X))
        weights = apply_class_weight(
            self.class_weight, labels, check_weights(sample_weight, len(X))
        )
        coding = ClassCoding.of(labels)
        held_out = self._train(X, coding.targets(labels.codes), weights)
        self._coding = coding = coding.calibrated(held_out, labels.codes)
        scores = coding.scores(held_out.outputs)
        self.loo_predictions_ = coding.labels(scores)
        self.loo_probabilities_ = coding.probabilities(scores)
        wrong = self.loo_predictions_ != labels.classes[labels.codes[held_out.indices]]
        self.loo_error_ = float(np.average(wrong, weights=held_out.weights))
        return self


@with_shared_docs
class AutoELMRegressor(RegressorMixin, AutoEstimator):
    """The most accurate regressor here, with nothing to tune.

    It works as `AutoELMClassifier` does, for one target or several, and gives prediction intervals.
    The model holds its training rows.

    Parameters
    ----------
    effort : {"fast", "balanced", "best"}, default="balanced"
        Each level takes about four times as long as the one before.
    {n_jobs, verbose, random_state}

    Attributes
    ----------
    loo_error_ : float
        The leave-one-out root mean squared error. It is a little low on small tables, since the
        same rows made the choices.
    loo_indices_ : ndarray of shape (n_held_out,)
        The distinct training rows, at most 10,000, on which it was measured.
    loo_predictions_ : ndarray of shape (n_held_out,) or (n_held_out, n_targets)
        Their leave-one-out predictions.
    feature_importances_ : ndarray of shape (n_features_in_,)
        How steeply the outputs follow each column, as shares that sum to 1.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import AutoELMRegressor
    >>> X, y = make_friedman1(500, noise=0.5, random_state=0)
    >>> model = AutoELMRegressor(random_state=0).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.95
    True
    >>> model.predict_interval(X[400:], coverage=0.9).shape
    (100, 2)
    """

    def __init__(
        self,
        effort: str = "balanced",
        *,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.effort = effort
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @training
    def fit(self, X: Table, y: Table, sample_weight: Table = None) -> Self:
        """Learn from rows and their targets.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            Anything that `TableEncoder` takes. A sparse matrix is made dense.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            Several targets count equally, whatever their units.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        X = self._learn_columns(X)
        y = check_numeric_targets(y, len(X))
        held_out = self._train(X, y.reshape(len(y), -1), check_weights(sample_weight, len(X)))
        self.loo_predictions_ = held_out.outputs.reshape(-1, *y.shape[1:])
        self._misses = abs(self.loo_predictions_ - y[held_out.indices])
        size = self._misses.max() or 1.0  # so that no square overflows
        squares = np.average(np.square(self._misses / size), axis=0, weights=held_out.weights)
        self.loo_error_ = float(size * np.sqrt(np.mean(squares)))
        self._miss_weights = held_out.weights
        repeated = held_out.weights > 1
        share = np.average(repeated, weights=held_out.weights)
        # If a modest share of rows recur, new ones will too, and be recalled. A large share more
        # likely comes from resampling, which says nothing of new rows.
        if sample_weight is None and share < 0.4 and self._committee.recall is not None:
            rows = held_out.indices[repeated]
            recalled = self._committee.outputs(X[rows], self._workers())
            self._misses[repeated] = abs(recalled.reshape(y[rows].shape) - y[rows])
        return self

    def predict(self, X: Table) -> Array:
        """Predict the targets of each row.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The rows to predict. Named columns may come in any order.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_targets)
            Shaped as `y` was.
        """
        return self._outputs(X).reshape(-1, *self._misses.shape[1:])

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Array:
        """Predict a range for each row, from the sizes of the leave-one-out errors.

        All rows get the same width. The coverage holds on average over rows like those in training.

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
        check_number("coverage", coverage, above=0, at_most=1 - 1e-12)
        predicted = self.predict(X)
        order = np.argsort(self._misses, axis=0)
        below = self._miss_weights[order].cumsum(axis=0) / self._miss_weights.sum()
        rank = (below < coverage * (1 + 1 / len(order)) - 1e-12).sum(axis=0, keepdims=True)
        width = np.take_along_axis(np.sort(self._misses, axis=0), rank.clip(max=len(order) - 1), 0)
        return np.stack([predicted - width, predicted + width], axis=-1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
