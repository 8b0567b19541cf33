"""What the additive model and AutoELM share as regressors: a loss, an exposure and the total."""

from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np

from elmwood._core.estimator.declaration import estimator
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.validation.held_out import HeldOut
from elmwood._core.validation.whole import Block
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.exposure import Exposed
from elmwood._models.additive.families import LossChoice
from elmwood._models.additive.tables import pair_names
from elmwood._models.additive.totals import balancing_factors
from elmwood._models.table.raw import RawRegressor
from elmwood._models.table.survey import warn_of_no_exposure
from elmwood._tabular.encoders import Role
from elmwood._tabular.readable import Readable
from elmwood._utils.types import Array, Table


@estimator
class LossRegressor(RawRegressor):
    """With an exposure it learns the rate, and weights each row by its exposure."""

    _: KW_ONLY
    loss: str = "auto"
    power: float = 1.5
    exposure: str | int | None = None

    link = "auto"  # unless it is made a parameter

    def _loss_for(self, y: Array, weights: Array | None) -> LossChoice:
        """Check the parameters, and that the loss could give these targets."""
        choice, Y = LossChoice.check(self.loss, self.link, self.power), y.reshape(len(y), -1)
        choice.require_possible(Y if weights is None else np.where(weights[:, None] > 0, Y, 1))
        return choice

    def _require_possible(self, y: Array, weights: Array | None) -> None:
        self._loss_for(y, weights)

    def _to_fit(self, X: Any, y: Array, weights: Array | None) -> tuple[Array, Array | None]:
        choice = self._loss_for(y, weights)
        y, weights = super()._to_fit(X, y, weights)
        choice = choice if self.exposure is None else choice.for_exposure(y.reshape(len(y), -1))
        self.loss_, self.power_ = choice.name, choice.power
        return y, weights

    def _fit_targets(self, problem: Problem) -> Fit:
        if self.exposure is None:
            fit = self._solve(problem)
            is_asked = self.loss != "auto" or not fit.model.is_sampled  # kernels keep the total
            return _balanced(fit, problem, 1.0) if is_asked else fit
        encoding = self._predictor.encoding
        column = int(np.argmax(encoding.roles == Role.EXPOSURE))
        negligible = encoding.columns[encoding.sources[column]].negligible
        exposure = problem.X[:, [column]].astype(float)
        fit = _balanced(self._solve(_of_rates(problem, column, negligible)), problem, exposure)
        mean = float(np.average(exposure[:, 0], weights=problem.weights))
        return _with_model(fit, Exposed(fit.model, column, mean), partial(_as_totals, exposure))

    def _keep(self, problem: Problem, fit: Fit, output: Any = None) -> None:
        super()._keep(problem, fit, output)
        output = self._predictor.output
        if self.exposure is not None and output.intervals and fit.held_out:
            output = replace(output, intervals=output.intervals.for_exposures(fit.held_out.outputs))
            self._predictor = replace(self._predictor, output=output)

    def _exposures(self, X: Table) -> Array | None:
        """Return each row's exposure, if the model has one."""
        function = self._function
        return self._rows(X)[:, function.column] if isinstance(function, Exposed) else None


def loss_of(model: Any) -> LossChoice:
    """Return what an estimator that is being fitted has settled on."""
    is_free = isinstance(model, LossRegressor)
    return LossChoice(model.loss_, model.link, model.power_) if is_free else LossChoice()


def facts_of(model: Any, effects: Effects | None, features: list[Readable]) -> dict[str, Any]:
    """Return a fitted model's pairs and, if it has them, its loss and its exposure."""
    facts: dict[str, Any] = {"pairs": tuple(pair_names(effects, features)) if effects else ()}
    if power := getattr(model, "power_", None):
        facts |= {"loss": model.loss_, "power": power}
    if isinstance(function := model._function, Exposed):
        facts["exposure"] = features[function.column].title
    return facts


def _of_rates(problem: Problem, column: int, negligible: float) -> Problem:
    exposure = problem.X[:, [column]].astype(float)
    exposure[exposure <= negligible] = 0
    weights = (exposure[:, 0] > 0) * (1.0 if problem.weights is None else problem.weights)
    if not weights.any():
        raise ValueError("The exposure is zero in every row that has weight.")
    is_live = True if problem.weights is None else problem.weights > 0
    if count := int(((exposure[:, 0] == 0) & problem.Y[:].any(axis=1) & is_live).sum()):
        warn_of_no_exposure(count)
    rates = problem.Y[:] / np.where(exposure > 0, exposure, np.inf)
    folds = problem.folds and problem.folds.checked(weights)
    whole = problem.whole and problem.whole.mapped(partial(_block_of_rates, column))
    return replace(
        problem, Y=rates, weights=weights, exposure=exposure[:, 0], folds=folds, whole=whole
    )


def _block_of_rates(column: int, block: Block) -> Block:
    return Block(block.X, block.Y / block.X[:, [column]], block.weights * block.X[:, column])


def _as_totals(exposure: Array, rates: HeldOut) -> HeldOut:
    own = exposure[rates.indices]
    return replace(rates, outputs=rates.outputs * own, weights=rates.weights / own[:, 0])


def _balanced(fit: Fit, problem: Problem, exposure: Array | float) -> Fit:
    """Scale a fit so that its predictions for the training rows add up to their targets."""
    if (problem.Y[:].min(axis=0) < 0).all():  # least squares has seen to it
        return fit
    if problem.whole:  # the method has, and a sample's total would be a worse guide
        return fit
    outputs = exposure * fit.model.outputs(problem.X, problem.workers.quiet())
    factors = balancing_factors(outputs, problem.Y[:], problem.weights)
    model = fit.model.times(factors)
    return _with_model(fit, model, lambda each: replace(each, outputs=each.outputs * factors))


def _with_model(fit: Fit, model: Any, convert: Callable[[HeldOut], HeldOut]) -> Fit:
    """Return the fit with another model, and its held-out outputs converted to match."""
    held_out, scored = (each and convert(each) for each in (fit.held_out, fit.scored))
    return replace(fit, model=model, held_out=held_out, scored=scored)
