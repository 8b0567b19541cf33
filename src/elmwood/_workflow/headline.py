"""Choosing the estimate that leads a report, on which the model's confidence then rests."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import Bounds
from scipy.special import softmax

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.stages import stages_of
from elmwood._core.glm.stacking import smoothed, stack_scores
from elmwood._report.scores import Outcomes, main_error
from elmwood._tabular.options import Note
from elmwood._utils.types import Array
from elmwood._workflow.estimates import Estimate

_MUCH_WORSE = 1.15  # a trial learns from fewer rows, which alone makes it a little worse
_SURE = 2.5  # standard errors
_FEWEST_ROWS = 20
_KEYS = {"time": "latest_estimate", "group": "group_estimate"}


def ranked(
    usual: Estimate, trials: list[Estimate], notes: list[Note], fair: Estimate
) -> dict[str, Estimate]:
    """Return estimates by their keys in a report, which leads with any that is clearly worse.

    They are compared with `fair`, which held rows out at random from as many as the trials had.
    """
    trials = sorted(trials, key=lambda each: main_error(each.outcomes)[0])  # the worst comes last
    found = {"estimate": usual} | {_KEYS[each.plan.method]: each for each in trials}
    for trial in (each for each in trials if _is_clearly_worse(each.outcomes, fair.outcomes)):
        found |= {"estimate": trial, "random_estimate": usual, _KEYS[trial.plan.method]: trial}
    if (plan := found["estimate"].plan) is not usual.plan:
        rests = "probabilities" if usual.outcomes.predicted.ndim == 2 else "intervals"
        text = (
            f"The error is clearly worse on {plan.stands_for} by {plan.column!r}, so the estimate "
            f"and the {rests} are for those. To tune for them too, use --{plan.method} "
            f"{plan.column!r}. If new rows will be like these, use --independent."
        )
        notes.append(Note(text, warning=True))
    return found


def _is_clearly_worse(trial: Outcomes, usual: Outcomes) -> bool:
    (error, standard_error), rows = main_error(usual), len(trial.truth)
    # The standard error of their difference, for independent rows.
    chance = standard_error * np.sqrt(1 + len(usual.truth) / rows)
    least = max(_MUCH_WORSE * error, error + _SURE * chance)
    return rows >= _FEWEST_ROWS and main_error(trial)[0] > least


def recalibrated(estimator: Any, estimates: dict[str, Estimate]) -> dict[str, Estimate]:
    """Apply temperature scaling to suit the leading estimate, and rescore them all."""
    lead = estimates["estimate"].outcomes
    count, size = lead.predicted.shape
    truth, weights = smoothed(np.eye(size)[lead.truth], count, size), lead.shares
    prior = np.append(1, np.zeros(size))  # for the factor, and for biases that stay at zero
    (factor,), _ = stack_scores(
        _logarithms(lead)[None], truth, weights, prior, 0 * prior, Bounds(prior / 1000, prior)
    )
    stage = next(s for s in stages_of(estimator) if isinstance(s._fitted().output, ClassCoding))
    coding = (predictor := stage._fitted()).output
    coding = replace(coding, inverse_temperature=float(factor) * coding.inverse_temperature)
    stage._predictor = replace(predictor, output=coding)

    def rescored(estimate: Estimate) -> Estimate:
        predicted = softmax(factor * _logarithms(estimate.outcomes), axis=1)
        return replace(estimate, outcomes=replace(estimate.outcomes, predicted=predicted))

    return {key: rescored(each) for key, each in estimates.items()}


def _logarithms(outcomes: Outcomes) -> Array:
    return np.log(np.maximum(outcomes.predicted, 1e-300))
