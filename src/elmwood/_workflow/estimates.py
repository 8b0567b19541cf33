"""Fitting an estimator, and estimating its error on rows that it has not seen."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from elmwood._core.calibration.intervals import Conformal, Intervals
from elmwood._core.calibration.thresholds import Threshold, ThresholdRule
from elmwood._core.validation.held_out import HeldOut
from elmwood._core.validation.splits import N_FOLDS, latest_splits
from elmwood._core.validation.uncertainty import blocks_of
from elmwood._report.scores import Outcomes, exposures_in, main_error, score
from elmwood._utils.progress import track
from elmwood._utils.types import Array
from elmwood._workflow.dataset import Dataset
from elmwood._workflow.models import ModelChoice, silenced, train, train_by_folds
from elmwood._workflow.plans import LATEST, Plan, asked_plan, at_random, groups_of, times_of, varies
from elmwood._workflow.rows import Examples

_MOST_RESIDUALS = 5_000


@dataclass(frozen=True, eq=False)
class Estimate:
    """Predictions for unseen rows, and how they were come by."""

    plan: Plan
    outcomes: Outcomes
    rows: Examples | None = None  # which they are for, unless the estimator held them out itself

    @classmethod
    def of(cls, plan: Plan, outcomes: Outcomes, examples: Examples, rows: Array) -> Self:
        """Take the outcomes of these rows. They are put in order of any time or group."""
        order = np.argsort(rows if plan.marks is None else plan.marks[rows], kind="stable")
        examples, clusters = examples[rows[order]], plan.clusters(rows[order])
        exposures = None if outcomes.exposures is None else outcomes.exposures[order]
        parts = examples.y, outcomes.predicted[order], examples.weights, clusters
        return cls(plan, Outcomes(*parts, exposures=exposures), examples)

    def report(self, facts: dict[str, Any], threshold: Threshold | None) -> dict[str, Any]:
        """Name the method and give the scores."""
        named = {key: getattr(self.plan, key) for key in ("method", "description", "stands_for")}
        return named | score(self.outcomes, facts, threshold)

    def deciding_by(self, rule: ThresholdRule) -> Self:
        """Return the estimate in which each row's threshold is chosen out of fold."""
        found = self.outcomes
        folds = np.unique(found.units, return_inverse=True)[1] % N_FOLDS
        decisions = rule.decisions(found.predicted, found.truth, found.shares, folds)
        return replace(self, outcomes=replace(found, decisions=decisions))

    def intervals(self, targets: Array) -> Intervals:
        """Return a regressor's intervals from its errors, evenly thinned if they are many."""
        assert self.rows is not None
        rows = self.rows[kept := slice(None, None, -(-len(self.rows) // _MOST_RESIDUALS))]
        predicted, lowest = self.outcomes.predicted[kept, None], np.nanmin(targets, keepdims=True)
        errors = Conformal.of(rows.X, predicted, rows.y[:, None], np.ones(len(rows)), lowest)
        table = errors.tabulated()
        return table if self.outcomes.exposures is None else table.for_exposures(predicted)


def fit_and_estimate(
    estimator: Any, data: Dataset, holdout: float | None, choice: ModelChoice
) -> Estimate | None:
    """Fit to every row. Return None if they are too few for an estimate.

    An estimator whose own folds give the estimate is fitted once. Any other is fitted again for
    each split.
    """
    is_own = holdout is None and choice.scores_its_folds
    plan = asked_plan(data, holdout, choice.seed, is_own)
    held_out = _tuned(estimator, data.examples, data, choice)
    if is_own:
        assert held_out is not None
        own = partial(out_of_fold_estimate, estimator, held_out, data)
        return _extended_if_autocorrelated(own, plan) if plan else own(None)
    silenced(estimator, choice.jobs)  # or every refit and prediction would draw its own bars
    if choice.tests_itself and holdout is None and data.examples.groups is None:
        return _prequential(estimator, data.examples)
    return refit_estimate(estimator, data, plan or at_random(data, holdout, choice.seed), choice)


def _tuned(
    estimator: Any, examples: Examples, data: Dataset, choice: ModelChoice
) -> HeldOut | None:
    """Fit, on the folds of any --time or --group. Return the outputs that it held out, if any."""
    if not choice.takes_cv:
        train(estimator, examples, data.labels, data.converter.encoding)
        return None
    splits, groups = None, None
    if examples.times is not None and varies(times := times_of(examples)):
        splits = latest_splits(times, LATEST)
    elif examples.groups is not None and np.ptp(examples.groups):
        groups = groups_of(examples.groups)
    return train_by_folds(estimator, examples, data.labels, data.converter.encoding, splits, groups)


def out_of_fold_estimate(
    estimator: Any, held_out: HeldOut, data: Dataset, plan: Plan | None
) -> Estimate | None:
    """Take the outputs of the rows that the estimator held out to tune itself."""
    examples = data.examples
    tested = np.concatenate([test for _, test in plan.splits]) if plan else np.arange(len(examples))
    if not (held_out := held_out.take(np.isin(held_out.indices, tested))).indices.size:
        return None
    places, weights, observations = held_out.with_copies()
    output = estimator._predictor.output
    outputs, rows = held_out.outputs[places], held_out.indices[places]
    predicted = output.predict(outputs) if data.labels is None else output.probabilities(outputs)
    clusters = plan.clusters(rows) if plan else observations
    outcomes = Outcomes(examples.y[rows], predicted, weights if np.ptp(weights) else None, clusters)
    if (exposures := exposures_in(estimator, examples.X)) is not None:
        outcomes = replace(outcomes, exposures=exposures[rows])
    if not plan and (held_out.refits is not None or not estimator._function.is_sampled):
        plan = Plan("cross_validation", "cross-validation")
    plan = plan or Plan("leave_one_out", "leave-one-out and cross-validation")
    n_tested = len(tested) if examples.weights is None else (examples.weights[tested] > 0).sum()
    sampled = ", from a sample of the rows" if len(rows) < n_tested else ""
    return Estimate(replace(plan, description=plan.description + sampled), outcomes)


def _extended_if_autocorrelated(
    estimate_by: Callable[[Plan], Estimate | None], plan: Plan
) -> Estimate | None:
    """Estimate by a plan, or by its longer one if the latest period may just have been quiet.

    Where errors are autocorrelated, a whole period is little more than one observation.
    """
    if not ((found := estimate_by(plan)) and plan.longer):
        return found
    error, standard_error = main_error(found.outcomes)
    if not standard_error > 2 * main_error(replace(found.outcomes, clusters=None))[1]:
        return found
    both = estimate_by(plan.longer)
    return both if both and main_error(both.outcomes)[0] > error else found


def refit_estimate(
    estimator: Any, data: Dataset, plan: Plan, choice: ModelChoice
) -> Estimate | None:
    """Fit a copy of the estimator for each split."""
    examples, classes = data.examples, data.converter.classes
    known_outcomes: dict[bytes, Outcomes] = {}  # a longer plan has the same last split

    def estimate_by(plan: Plan) -> Estimate | None:
        scored = []
        splits = track(plan.splits, "Estimating the error", len(plan.splits), choice.verbose)
        for rows, test in splits:
            known, unseen = examples[rows], examples[test := test[examples.labelled[test]]]
            if known.has_weight and unseen.has_weight:
                if test.tobytes() not in known_outcomes:
                    trial = _refitted(estimator, known, data, choice)
                    X = data.converter.encoding.within_dates_of(known.X, unseen.X)
                    known_outcomes[test.tobytes()] = Outcomes.of(trial, X, unseen.y, classes, None)
                scored.append(test)
        if not scored:
            return None
        outcomes = Outcomes.joined([known_outcomes[test.tobytes()] for test in scored])
        return Estimate.of(plan, outcomes, examples, np.concatenate(scored))

    return _extended_if_autocorrelated(estimate_by, plan)


def _refitted(estimator: Any, known: Examples, data: Dataset, choice: ModelChoice) -> Any:
    trial = clone(estimator)
    if isinstance(size := trial.get_params().get("n_samples"), int):
        trial.set_params(n_samples=min(size, len(known)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the real fit gives them once
        if np.ptp(known.y[known.labelled]):
            _tuned(trial, known, data, choice)
        else:  # skipping such a fold would flatter the model
            trial = DummyClassifier() if data.converter.classes else DummyRegressor()
            train(trial, known[known.labelled], data.labels, data.converter.encoding)
    return trial


def _prequential(estimator: Any, examples: Examples) -> Estimate | None:
    """Take a stream's errors on its latest rows, each from before it was learnt."""
    state = estimator._state()
    live = examples if examples.weights is None else examples[examples.weights > 0]
    if not (count := min(len(state.errors), len(live) // 2)):
        return None
    rows, coding = live[len(live) - count :], state.coding
    targets = coding.targets(rows.y)[:] if coding else rows.y[:, None]
    outputs = targets - state.errors[-count:]
    predicted = coding.probabilities(outputs) if coding else outputs[:, 0]
    description = "predicting each of the latest rows before learning it"
    outcomes = Outcomes(rows.y, predicted, rows.weights, blocks_of(np.arange(count)))
    return Estimate(Plan("test_then_train", description, "the stream's next rows"), outcomes)
