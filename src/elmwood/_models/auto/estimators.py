"""Models that tune themselves."""

from contextlib import nullcontext
from dataclasses import KW_ONLY
from typing import Any

import numpy as np

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.declaration import estimator
from elmwood._core.features.samples import subsample
from elmwood._core.functions.shapley import MOST_COLUMNS, Players
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.additive.exposure import rate_of
from elmwood._models.additive.monotone import signs_for
from elmwood._models.additive.regressor import LossRegressor, facts_of, loss_of
from elmwood._models.auto.effort import EFFORTS, WIDE, Options
from elmwood._models.auto.stack import Stack, TwoStages
from elmwood._models.auto.training import AutoFit, fit_auto
from elmwood._models.table.raw import RawClassifier, RawEstimator
from elmwood._tabular.encoding import Encoding
from elmwood._utils.options import check_choice, make_rng
from elmwood._utils.types import Array

_EVALUATIONS = 4000  # of the second stage, to rank the columns
_FEWEST_EXPLAINED = 40


@estimator
class AutoEstimator(RawEstimator):
    """A table's encoding, and a stack of the additive model and local kernels."""

    effort: str = "balanced"
    _: KW_ONLY
    monotonic_cst: Any = None
    store_rows: bool = False
    cv: Any = None
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    _function_kind = Stack
    _error_attribute = "loo_error_"

    def _solve(self, problem: Problem) -> Fit:
        encoding, rng = self._predictor.encoding, make_rng(self.random_state)
        effort = EFFORTS[check_choice("effort", self.effort, EFFORTS)]
        signs = signs_for(self, problem)
        options = Options(effort, encoding, signs, self._stores_rows, loss_of(self))
        # A wide table may be one large cell, which needs BLAS's own threads.
        with nullcontext() if len(encoding.columns) > WIDE else problem.workers.standing_by():
            fit = fit_auto(problem, options, rng)
            self.feature_importances_ = _importances(fit, problem, encoding, rng)
        self.loo_indices_ = fit.held_out.indices
        return Fit(fit.stack, np.nan, held_out=fit.held_out, scored=fit.scored)

    def _facts(self, encoding: Encoding | None) -> dict[str, Any]:
        first = rate_of(self._function).terms[0]
        effects = first.effects if isinstance(first, TwoStages) and first.weight else None
        return facts_of(self, effects, self._readable(encoding))


def _importances(
    fit: AutoFit, problem: Problem, encoding: Encoding, rng: np.random.Generator
) -> Array:
    """Return each column's share of some rows' squared contributions, or of its rough size."""
    players = Players(len(encoding.columns), encoding.sources, rough=True, centres=False)
    count = _EVALUATIONS // players.evaluations if fit.stack.is_sampled else 2000
    if count < _FEWEST_EXPLAINED or players.count > MOST_COLUMNS:
        return encoding.pooled(fit.sizes)
    some = subsample(len(fit.held_out.indices), None, count, rng)
    rows = problem.X[fit.held_out.indices[some]]
    found = fit.stack.attribution(rows, players, problem.workers.quiet())
    weights = fit.held_out.weights[some]
    return found.centred(weights).importances(weights)


@estimator
class AutoELMClassifier(AutoEstimator, RawClassifier):
    """The most accurate classifier here, with nothing to tune.

    It fits the additive model and then, if a pilot shows that they help, kernels in overlapping
    cells, so time grows in step with the rows. Held-out errors make every choice. It takes data
    frames with text, dates and missing values as they are.

    Parameters
    ----------
    effort : {"fast", "balanced", "best"}, default="balanced"
        "fast" is little more than the additive model. "best" takes about four times as long as
        "balanced".
    {monotonic_cst, store_rows, class_weight, threshold, pos_label}
    {cv, n_jobs, verbose, random_state}

    Attributes
    ----------
    loo_error_ : float
        The error rate to expect, from held-out rows.
    {standard_error_, estimated_for_}
    loo_indices_ : ndarray of shape (n_held_out,)
        A uniform sample of at most 10,000 of those rows.
    loo_predictions_ : ndarray of shape (n_held_out,)
        Their held-out predictions.
    loo_probabilities_ : ndarray of shape (n_held_out, n_classes)
        Their held-out probabilities.
    {feature_importances_, threshold_, classes_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from elmwood import AutoELMClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AutoELMClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    """

    def _calibrated(self, fit: Fit, coding: ClassCoding, codes: Array) -> tuple[Fit, ClassCoding]:
        return fit, coding  # the stack's weights have done it

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        assert fit.held_out is not None
        super()._keep(problem, fit, output)
        self.loo_predictions_ = self._labels(fit.held_out.outputs)
        self.loo_probabilities_ = output.probabilities(fit.held_out.outputs)


@estimator
class AutoELMRegressor(AutoEstimator, LossRegressor):
    """The most accurate regressor here, with nothing to tune.

    It works as `AutoELMClassifier` does, for one target or several, and gives prediction intervals.

    Parameters
    ----------
    effort : {"fast", "balanced", "best"}, default="balanced"
        "fast" is little more than the additive model. "best" takes about four times as long as
        "balanced".
    {loss, power, exposure, monotonic_cst, store_rows, keep_outliers}
    {cv, n_jobs, verbose, random_state}

    Attributes
    ----------
    loo_error_ : float
        The root mean squared error to expect, from held-out rows.
    {standard_error_, estimated_for_}
    loo_indices_ : ndarray of shape (n_held_out,)
        A uniform sample of at most 10,000 of those rows.
    loo_predictions_ : ndarray of shape (n_held_out,) or (n_held_out, n_targets)
        Their held-out predictions.
    {feature_importances_, n_features_in_, feature_names_in_}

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
        self.loo_predictions_ = output.predict(fit.held_out.outputs)
