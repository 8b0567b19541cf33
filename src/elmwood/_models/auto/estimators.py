"""Models that tune themselves."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from elmwood._core.declaration import estimator
from elmwood._core.problem import Fit, Problem
from elmwood._models.auto.effort import EFFORTS
from elmwood._models.auto.training import train
from elmwood._models.table.raw import RawClassifier, RawEstimator, RawRegressor
from elmwood._utils.options import check_choice, make_rng


@estimator
class AutoEstimator(RawEstimator):
    """A table's encoding, and a stack of local kernels."""

    effort: str = "balanced"
    _: KW_ONLY
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    _error_attribute = "loo_error_"

    def _solve(self, problem: Problem) -> Fit:
        effort, encoding = (
            EFFORTS[check_choice("effort", self.effort, EFFORTS)],
            self._predictor.encoding,
        )
        stack, held_out, sizes = train(problem, encoding.roles, effort, make_rng(self.random_state))
        self.loo_indices_, self.feature_importances_ = held_out.indices, encoding.pooled(sizes)
        return Fit(stack, np.nan, held_out=held_out)


@estimator
class AutoELMClassifier(AutoEstimator, RawClassifier):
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

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        assert fit.held_out is not None
        output = replace(output, inverse_temperature=1.0)  # the stack's weights have calibrated it
        super()._keep(problem, fit, output)
        self.loo_predictions_ = output.labels(fit.held_out.outputs)
        self.loo_probabilities_ = output.probabilities(fit.held_out.outputs)


@estimator
class AutoELMRegressor(AutoEstimator, RawRegressor):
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

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        assert fit.held_out is not None
        super()._keep(problem, fit, output)
        held_out, weights = fit.held_out, fit.held_out.weights
        self.loo_predictions_ = output.predict(held_out.outputs)
        # If a modest share of rows recur, new ones will too, and be looked up. A large share more
        # likely comes from resampling, which says nothing of new rows.
        share = np.average(repeated := weights > 1, weights=weights)
        if problem.weights is None and 0 < share < 0.4 and fit.model.lookup is not None:
            rows = held_out.indices[repeated]
            found = fit.model.outputs(problem.X[rows], problem.workers)
            self._predictor.output.intervals.residuals[repeated] = abs(found - problem.Y[rows])
