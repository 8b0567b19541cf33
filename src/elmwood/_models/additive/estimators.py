"""The additive estimators."""

from dataclasses import KW_ONLY, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import is_classifier

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.nested import blended, needs_nesting, nested_outputs
from elmwood._core.features.samples import subsample
from elmwood._core.functions.shapley import Players
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.validation.held_out import HELD_OUT_ROWS, DistinctRows, HeldOut
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.exposure import rate_of
from elmwood._models.additive.families import LossChoice
from elmwood._models.additive.monotone import signs_for
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.regressor import LossRegressor, facts_of, loss_of
from elmwood._models.additive.tables import tables_of
from elmwood._models.additive.terms import Specification
from elmwood._models.additive.training import AdditiveFit, fit_additive
from elmwood._models.table.raw import RawClassifier, RawEstimator
from elmwood._models.table.raw_columns import Encoded
from elmwood._tabular.encoding import Encoding
from elmwood._utils.options import check_size, make_rng
from elmwood._utils.types import Array, Matrix, Table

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

    _function_kind = Effects
    _error_attribute = "cv_error_"

    def tables(self) -> dict[str, Any]:
        """Return the whole model as tables: the intercept's, and one for each term.

        A row's score is the sum of one `effect` from each, interpolated between knots and held
        beyond them. Under the log and logistic links, `factor` is what that multiplies the mean or
        the odds by. `weight` is the training rows' weight or exposure there.

        Returns
        -------
        dict of data frames
            By name, such as "age" or "age × region". They are pandas' if `fit` was given pandas'
            frame, and otherwise Polars'. Each has its knots or levels, then `effect`, any `factor`,
            the effect's `standard_error`, and `weight`.

        Examples
        --------
        >>> from elmwood import AdditiveELMRegressor
        >>> rows = {"zone": ["town", "country"] * 50, "years": [1, 2] * 50}
        >>> model = AdditiveELMRegressor(exposure="years").fit(rows, [4, 2, 4, 2] * 25)
        >>> zone = model.tables()["zone"]
        >>> zone.columns
        ['zone', 'effect', 'factor', 'standard_error', 'weight']
        >>> round(zone["factor"][1] / zone["factor"][0], 1)
        4.0
        """
        if (encoding := self._fitted().encoding) is None:
            raise ValueError(
                "This is the inner part of a command's model. Ask that for its tables."
            )
        tables = self._tables(encoding)
        if getattr(self, "frames_", "polars") == "polars":
            return tables
        import pandas as pd

        return {name: pd.DataFrame({c.name: c.to_numpy() for c in t}) for name, t in tables.items()}

    def _tables(self, encoding: Encoding) -> dict[str, pl.DataFrame]:
        effects, outputs = rate_of(self._function), None
        if effects.n_outputs > 1:
            names = getattr(self, "classes_", np.arange(1, effects.n_outputs + 1)).tolist()
            outputs = pl.Series("class" if is_classifier(self) else "target", map(str, names))
        return tables_of(effects, self._readable(encoding), outputs)

    def _facts(self, encoding: Encoding | None) -> dict[str, Any]:
        return facts_of(self, rate_of(self._function), self._readable(encoding))

    def _learn_rows(self, X: Table, sample_weight: Table = None) -> Matrix:
        is_pandas = X.is_pandas if isinstance(X, Encoded) else hasattr(X, "iloc")
        self.frames_ = "pandas" if is_pandas else "polars"  # for its tables
        return super()._learn_rows(X, sample_weight)

    def _solve(self, problem: Problem) -> Fit:
        encoding, rng = self._predictor.encoding, make_rng(self.random_state)
        rows, classes = problem.validation_rows(len(problem.X), rng), problem.classes is not None
        loss, total_weight = loss_of(self), self._weight_unit * float(rows.weights.sum())
        fit = self._additive(problem, rows, loss, rng, total_weight)
        effects, scored = fit.effects, rows.all_held_out(fit.held_out, are_logits=classes)

        def refit(known: Problem, rng: np.random.Generator) -> list[Effects]:
            own_rows = known.validation_rows(len(known.X), rng)
            return [self._additive(known, own_rows, loss.for_part(known.Y[:]), rng).effects]

        # Given folds, the fit has been repeated for each of them already.
        if not rows.folds and needs_nesting(problem, rows, len(encoding.columns)):
            effects, scored = _shrunk(effects, problem, nested_outputs(problem, rows, refit, rng))
        held_out = scored.take(subsample(len(scored.indices), None, HELD_OUT_ROWS, rng))
        players = Players(len(encoding.columns), encoding.sources)
        step = 1 + held_out.outputs.size * players.count // _EXPLAINED_CELLS
        found = effects.attribution(problem.X[held_out.indices[::step]], players, problem.workers)
        self.feature_importances_ = found.importances(held_out.weights[::step])
        return Fit(effects, np.nan, held_out=held_out, scored=scored)

    def _additive(
        self,
        problem: Problem,
        rows: DistinctRows,
        loss: LossChoice,
        rng: np.random.Generator,
        total_weight: float | None = None,
    ) -> AdditiveFit:
        encoding, classes = self._predictor.encoding, problem.classes is not None
        n_pairs = check_size("n_interactions", self.n_interactions, minimum=0)
        X = problem.X if len(rows) == len(problem.X) else problem.X[rows.indices]
        Y = problem.Y[rows.indices] > 0 if classes else problem.Y[rows.indices]
        pools = None if self.store_rows else encoding.pools
        families, signs = loss.families(Y, classes), signs_for(self, problem)
        spec = Specification(
            encoding.roles, signs, families, pools, n_pairs, total_weight=total_weight
        )
        data = Observations.of(X, Y.astype(float), rows, problem.workers, problem.whole)
        return fit_additive(data, spec, rng)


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
class AdditiveELMRegressor(AdditiveEstimator, LossRegressor):
    """A regressor that can be read: a sum, or a product, of effects of one column or two.

    It works as `AdditiveELMClassifier` does, and gives prediction intervals. A target that is never
    negative gets no negative prediction.

    Parameters
    ----------
    {n_interactions, loss, power, exposure, monotonic_cst, store_rows, keep_outliers}
    {cv, n_jobs, verbose, random_state}
    link : {"auto", "identity", "log"}, default="auto"
        With "log" the effects multiply, as suits prices and counts; the prediction is still the
        mean. "auto" follows the `loss` or, if that is "auto" too, chooses by cross-validation.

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
