"""The additive estimators."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.nested import blended, needs_nesting, nested_outputs
from elmwood._core.features.samples import subsample
from elmwood._core.functions.shapley import Players
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.validation.held_out import HELD_OUT_ROWS, DistinctRows, HeldOut
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.families import families_for
from elmwood._models.additive.monotone import signs_for
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.terms import Specification
from elmwood._models.additive.training import AdditiveFit, fit_additive
from elmwood._models.table.raw import RawClassifier, RawEstimator, RawRegressor
from elmwood._utils.options import check_choice, check_size, make_rng
from elmwood._utils.types import Array

_EXPLAINED_CELLS = 2_000_000


@estimator
class AdditiveEstimator(RawEstimator):
    """A table's encoding, and a sum of effects."""

    n_interactions: int | str = "auto"
    _: KW_ONLY
    monotonic_cst: Any = None
    store_rows: bool = False
    cv: Any = None
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    link = "auto"  # a parameter only of the regressor
    _function_kind = Effects
    _error_attribute = "cv_error_"

    def _solve(self, problem: Problem) -> Fit:
        encoding, rng = self._predictor.encoding, make_rng(self.random_state)
        link = check_choice("link", self.link, ("auto", "identity", "log"))
        rows = problem.validation_rows(len(problem.X), rng)
        fit, classes = self._additive(problem, rows, link, rng), problem.classes is not None
        effects, scored = fit.effects, rows.all_held_out(fit.held_out, are_logits=classes)

        def refit(known: Problem, rng: np.random.Generator) -> list[Effects]:
            own = link if known.Y[:].any() else "identity"
            return [
                self._additive(known, known.validation_rows(len(known.X), rng), own, rng).effects
            ]

        # Given folds, the fit has been repeated for each of them already.
        if not rows.folds and needs_nesting(problem, rows, len(encoding.columns)):
            effects, scored = _shrunk(effects, problem, nested_outputs(problem, rows, refit, rng))
        held_out = scored.take(subsample(len(scored.indices), None, HELD_OUT_ROWS, rng))
        players = Players(len(encoding.columns), encoding.sources)
        step = 1 + held_out.outputs.size * players.count // _EXPLAINED_CELLS
        parts = effects.attribution(problem.X[held_out.indices[::step]], players, problem.workers)
        self.feature_importances_ = parts.importances(held_out.weights[::step])
        return Fit(effects, np.nan, held_out=held_out, scored=scored)

    def _additive(
        self, problem: Problem, rows: DistinctRows, link: str, rng: np.random.Generator
    ) -> AdditiveFit:
        encoding, classes = self._predictor.encoding, problem.classes is not None
        n_pairs = check_size("n_interactions", self.n_interactions, minimum=0)
        X = problem.X if len(rows) == len(problem.X) else problem.X[rows.indices]
        Y = problem.Y[rows.indices] > 0 if classes else problem.Y[rows.indices]
        pools = None if self.store_rows else encoding.pools
        families = families_for(Y, classes, link)
        spec = Specification(encoding.roles, signs_for(self, problem), families, pools, n_pairs)
        return fit_additive(Observations.of(X, Y.astype(float), rows, problem.workers), spec, rng)


def _shrunk(effects: Effects, problem: Problem, nested: HeldOut) -> tuple[Effects, HeldOut]:
    """Shrink effects that add up, as far as their nested outputs bear out."""
    if effects.link.multiplies:
        return effects, replace(nested, outputs=nested.outputs[:, 0])
    blend, held_out = blended(problem, nested)
    lift = max(1e-6 - blend.weights[0], 0)  # which keeps the order of the columns
    return effects.scaled(blend.weights[0] + lift, blend.shift - lift * effects.intercept), held_out


@estimator
class AdditiveELMClassifier(AdditiveEstimator, RawClassifier):
    """A classifier that can be read: its log-odds are a sum of effects of one column or two.

    Each neuron sees one column or a pair, and each group of neurons has its own penalty, chosen by
    the marginal likelihood, so useless columns switch themselves off. It takes data frames with
    text, dates and missing values as they are, and holds no training rows.

    Parameters
    ----------
    {n_interactions, monotonic_cst, store_rows, class_weight, threshold, pos_label}
    {cv, n_jobs, verbose, random_state}

    Attributes
    ----------
    cv_error_ : float
        The error rate to expect, by cross-validation.
    {standard_error_, estimated_for_}
    {feature_importances_, threshold_, classes_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from elmwood import AdditiveELMClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = AdditiveELMClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.93
    True
    """

    def _calibrated(self, fit: Fit, coding: ClassCoding, codes: Array) -> tuple[Fit, ClassCoding]:
        # The temperature goes into the effects, so that they are the log-odds themselves.
        assert fit.held_out is not None
        assert fit.scored is not None
        if fit.held_out.refits is not None:  # they have been shrunk
            return fit, coding
        factor = coding.calibrated(fit.held_out, codes).inverse_temperature
        few, every = (replace(e, outputs=factor * e.outputs) for e in (fit.held_out, fit.scored))
        return replace(fit, model=fit.model.scaled(factor), held_out=few, scored=every), coding


@estimator
class AdditiveELMRegressor(AdditiveEstimator, RawRegressor):
    """A regressor that can be read: a sum, or a product, of effects of one column or two.

    It works as `AdditiveELMClassifier` does, and gives prediction intervals. A target that is never
    negative gets no negative prediction.

    Parameters
    ----------
    {n_interactions, monotonic_cst, store_rows, keep_outliers, cv, n_jobs, verbose, random_state}
    link : {"auto", "identity", "log"}, default="auto"
        With "log" the effects multiply, as suits prices and counts; the prediction is still the
        mean. "auto" chooses by cross-validation, for a single target that is never negative.

    Attributes
    ----------
    cv_error_ : float
        The root mean squared error to expect, by cross-validation.
    {standard_error_, estimated_for_}
    {feature_importances_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import AdditiveELMRegressor
    >>> X, y = make_friedman1(1000, noise=0.5, random_state=0)
    >>> model = AdditiveELMRegressor(monotonic_cst={"x3": 1}, random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.95
    True
    """

    _: KW_ONLY
    link: str = "auto"
