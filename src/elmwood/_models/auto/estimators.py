"""Models that tune themselves."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Tags

from elmwood._core.base import Estimator
from elmwood._core.coding import CodedRows
from elmwood._core.declaration import estimator
from elmwood._core.intervals import Conformal
from elmwood._core.predictor import Predictor
from elmwood._core.problem import Fit, Problem
from elmwood._core.targets import Classifier, Regressor
from elmwood._models.auto.effort import EFFORTS
from elmwood._models.auto.training import train
from elmwood._models.table.encoder import adopt
from elmwood._tabular.encoding import learn_encoding
from elmwood._utils.inputs import surely_finite
from elmwood._utils.memory import require_memory
from elmwood._utils.options import check_choice, make_rng
from elmwood._utils.types import Array, Table


@estimator
class AutoEstimator(Estimator):
    """A table's encoding, and a stack of local kernels."""

    effort: str = "balanced"
    _: KW_ONLY
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    def summary(self) -> str:
        """Describe what was chosen.

        Returns
        -------
        str
            A few lines: the cells, the kernels, the main columns and the leave-one-out error.
        """
        names = self._fitted().encoding.names
        shares = self.feature_importances_
        main = ", ".join(f"{names[k]} {shares[k]:.0%}" for k in np.argsort(-shares)[:5])
        error = (
            f"error: {self.loo_error_:.2%}"
            if is_classifier(self)
            else f"RMSE: {self.loo_error_:.4g}"
        )
        return "\n".join([*self._choices(), f"Main columns: {main}", f"Leave-one-out {error}"])

    def _choices(self) -> list[str]:
        first, *others = self._predictor.function.describe()
        return [f"{type(self).__name__}: {first}", *others]

    def _learn_rows(self, X: Table) -> Array:
        check_choice("effort", self.effort, EFFORTS)
        X = _densified(X)
        adopt(self, Predictor(encoding=learn_encoding(X)))
        return self._encoded(X)

    def _solve(self, problem: Problem) -> Fit:
        stack, held_out, slopes = train(problem, EFFORTS[self.effort], make_rng(self.random_state))
        self.loo_indices_ = held_out.indices
        self.feature_importances_ = self._predictor.encoding.pooled(slopes)
        return Fit(stack, np.nan, held_out=held_out)

    def _encoded(self, X: Table) -> Array:
        # Pixels and float32 would grow up to eightfold as float64, so they are left as they are.
        encoding = self._predictor.encoding
        unchanged = encoding.feature_names == encoding.names
        if unchanged and isinstance(X, np.ndarray) and X.dtype in (np.float32, np.uint8):
            encoding.apply(X[:1])  # checks the shape
            if surely_finite(X):
                return np.asarray(X)
        return encoding.apply(X)

    def _outputs(self, X: Table) -> Array:
        return self._fitted().function.outputs(self._encoded(_densified(X)), self._workers())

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


@estimator
class AutoELMClassifier(AutoEstimator, Classifier):
    """The most accurate classifier here, with nothing to tune.

    It chooses how to scale and weight the columns, blends several kernels and, on large tables,
    solves them in overlapping cells, so time grows in step with the rows. Every solve is in closed
    form and every choice is made by leave-one-out error. It takes data frames with text, dates and
    missing values as they are. The model holds its training rows.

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

    _: KW_ONLY
    class_weight: Any = None

    _multilabel = False

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        assert fit.held_out is not None
        assert isinstance(problem.Y, CodedRows)
        held_out, truth = fit.held_out, output.classes[problem.Y.codes[fit.held_out.indices]]
        self.loo_predictions_ = output.labels(held_out.outputs)
        self.loo_probabilities_ = output.probabilities(held_out.outputs)
        self.loo_error_ = float(
            np.average(self.loo_predictions_ != truth, weights=held_out.weights)
        )
        self._predictor = replace(self._predictor, function=fit.model, output=output)


@estimator
class AutoELMRegressor(AutoEstimator, Regressor):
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
        return self._fitted().output.intervals.around(self.predict(X), coverage)

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        assert fit.held_out is not None
        held_out, weights = fit.held_out, fit.held_out.weights
        self.loo_predictions_ = output.predict(held_out.outputs)
        residuals = abs(held_out.outputs - problem.Y[held_out.indices])
        size = residuals.max() or 1.0  # so that no square overflows
        squares = np.average(np.square(residuals / size), axis=0, weights=weights)
        self.loo_error_ = float(size * np.sqrt(np.mean(squares)))
        # If a modest share of rows recur, new ones will too, and be looked up. A large share more
        # likely comes from resampling, which says nothing of new rows.
        share = np.average(repeated := weights > 1, weights=weights)
        if problem.weights is None and 0 < share < 0.4 and fit.model.lookup is not None:
            rows = held_out.indices[repeated]
            found = fit.model.outputs(problem.X[rows], problem.workers)
            residuals[repeated] = abs(found - problem.Y[rows])
        output = replace(output, intervals=Conformal(residuals, weights))
        self._predictor = replace(self._predictor, function=fit.model, output=output)
