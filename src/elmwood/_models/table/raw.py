"""The base of estimators that take raw columns, and know their own held-out errors."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.utils import Tags

from elmwood._core.base import Estimator
from elmwood._core.coding import CodedRows
from elmwood._core.intervals import Conformal
from elmwood._core.predictor import Predictor
from elmwood._core.problem import Fit, Problem
from elmwood._core.targets import Classifier, Regressor
from elmwood._models.table.encoder import adopt
from elmwood._tabular.encoding import Encoding, learn_encoding
from elmwood._tabular.frames import as_frame
from elmwood._utils.inputs import surely_finite
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array, Table


class RawEstimator(Estimator):
    """A table's detailed encoding, then a function of its features."""

    feature_importances_: Array
    _error_attribute: str  # the public name of the held-out error

    def summary(self) -> str:
        """Describe what was chosen.

        Returns
        -------
        str
            A few lines: the parts that were kept, the main columns and the held-out error.
        """
        names, shares = self._fitted().encoding.names, self.feature_importances_
        main = ", ".join(f"{names[k]} {shares[k]:.0%}" for k in np.argsort(-shares)[:5])
        error = getattr(self, self._error_attribute)
        shown = f"error: {error:.2%}" if is_classifier(self) else f"RMSE: {error:.4g}"
        return "\n".join([*self._choices(), f"Main columns: {main}", f"Held-out {shown}"])

    def _choices(self) -> list[str]:
        first, *others = self._predictor.function.describe()
        return [f"{type(self).__name__}: {first}", *others]

    def _learn_rows(self, X: Table) -> Array:
        X = _densified(X)
        adopt(self, Predictor(encoding=learn_encoding(X, detailed=True)))
        return self._encoded(X)

    def _encoded(self, X: Table) -> Array:
        # Pixels and float32 would grow up to eightfold as float64, so they are left as they are.
        encoding = self._predictor.encoding
        if isinstance(X, np.ndarray) and X.dtype in (np.float32, np.uint8):
            encoding.apply(X[:1])  # checks the shape
            if encoding.feature_names == encoding.names and surely_finite(X):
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


class RawClassifier(RawEstimator, Classifier):
    """Its function's outputs are log-odds."""

    _multilabel = False

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        assert fit.held_out is not None
        assert isinstance(problem.Y, CodedRows)
        held_out, truth = fit.held_out, output.classes[problem.Y.codes[fit.held_out.indices]]
        wrong = output.labels(held_out.outputs) != truth
        setattr(self, self._error_attribute, float(np.average(wrong, weights=held_out.weights)))
        self._predictor = replace(self._predictor, function=fit.model, output=output)


class RawRegressor(RawEstimator, Regressor):
    """Its intervals come from its held-out errors."""

    def predict_interval(self, X: Table, coverage: float = 0.9) -> Array:
        """Predict a range for each row, from the sizes of the held-out errors.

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
        residuals = abs(held_out.outputs - problem.Y[held_out.indices])
        size = residuals.max() or 1.0  # so that no square overflows
        squares = np.average(np.square(residuals / size), axis=0, weights=weights)
        setattr(self, self._error_attribute, float(size * np.sqrt(np.mean(squares))))
        output = replace(output, intervals=Conformal(residuals, weights))
        self._predictor = replace(self._predictor, function=fit.model, output=output)


def input_for(estimator: Any, features: Array, encoding: Encoding) -> Table:
    """Return an encoding's features to learn from, with their roles where those are read."""
    if not isinstance(estimator, RawEstimator):
        return features
    return replace(as_frame(features), roles=encoding.roles)
