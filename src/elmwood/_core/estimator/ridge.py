"""The base of the estimators that are one ridge solve."""

from typing import Any, cast

import numpy as np

from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.predictor import Numbers
from elmwood._core.features.samples import subsample
from elmwood._core.linalg.penalty import Penalty, PenaltyPath, check_penalty
from elmwood._core.ridge.fitting import is_bounded
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import PRECISIONS, Fit, Problem
from elmwood._utils.options import check_choice, check_flag
from elmwood._utils.outliers import warn_of_gross_cells
from elmwood._utils.types import Array

_MEAN_ROWS = 2000


class RidgeEstimator(Estimator):
    """An estimator that is one ridge solve, and shows its penalty and its weights."""

    # What holds for an estimator that does not make a parameter of it.
    alpha: Any = "auto"
    fit_intercept: bool = True
    precision: str = "auto"

    @property
    def alpha_(self) -> float:
        """The penalty that was used."""
        return float(cast(float, self._fitted().alpha)) * self._weight_unit

    @property
    def alphas_(self) -> Array:
        """The candidate penalties."""
        with np.errstate(over="ignore", under="ignore"):
            return self._path().alphas * self._weight_unit

    @property
    def loo_errors_(self) -> Array:
        """The leave-one-out mean squared error of each of `alphas_`."""
        return self._path().errors

    @property
    def coef_(self) -> Array:
        """The weight of each neuron or kernel, not of each column, with a row for each output."""
        return self._shaped(self._function.readout.coef).T

    @property
    def intercept_(self) -> Any:
        """The constant added to each output."""
        return self._shaped(self._function.readout.intercept[None])[0]

    @property
    def _function(self) -> Model:
        return cast(Model, self._fitted().function)

    def _problem(self, X: Any, Y: Any, weights: Array | None, **changes: Any) -> Problem:
        penalty, fit_intercept, precision = self._ridge_settings()
        settings = {"penalty": penalty, "fit_intercept": fit_intercept, "precision": precision}
        return super()._problem(X, Y, weights, **settings, **changes)

    def _ridge_settings(self) -> tuple[Penalty, bool, str]:
        penalty = check_penalty(self.alpha)
        if penalty is not None and self._weight_unit != 1:
            with np.errstate(over="ignore", under="ignore"):
                penalty = check_penalty(np.minimum(penalty / self._weight_unit, 1e150).tolist())
        return (
            penalty,
            check_flag("fit_intercept", self.fit_intercept),
            check_choice("precision", self.precision, PRECISIONS),
        )

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        is_exposed = isinstance(problem.X, np.ndarray) and not is_bounded(fit.model.features)
        if is_exposed and self._is_outermost:
            warn_of_gross_cells(problem.X, problem.weights)
        super()._keep(problem, fit, output)
        if output is not None:
            rows = subsample(
                problem.X.shape[0], problem.weights, _MEAN_ROWS, np.random.default_rng(0)
            )
            outputs = fit.model.outputs(problem.X[rows], problem.workers.quiet())
            self._keep_mean(outputs, None if problem.weights is None else problem.weights[rows])

    def _path(self) -> PenaltyPath:
        if (path := self._fitted().path) is None:
            raise AttributeError('Penalties are compared only where alpha is "auto" or a list.')
        return path

    def _shaped(self, columns: Array) -> Array:
        output = self._predictor.output
        return output.predict(columns) if isinstance(output, Numbers) else columns
