"""Fitting an estimator, and estimating its error on rows that it has not seen."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from elmwood._core.calibration.intervals import Conformal, Intervals
from elmwood._core.calibration.thresholds import Threshold
from elmwood._core.validation.folds import Folds
from elmwood._core.validation.held_out import HeldOut
from elmwood._core.validation.near_copies import copy_groups
from elmwood._core.validation.splits import Split, direction_of, latest_splits, random_splits
from elmwood._report.scores import Outcomes, score
from elmwood._tabular.names import TableError
from elmwood._utils.progress import track
from elmwood._utils.types import Array
from elmwood._workflow.dataset import Dataset
from elmwood._workflow.models import ModelChoice, silenced, train, train_by_folds
from elmwood._workflow.rows import Examples, as_times

HOLDOUT, _LATEST = 0.2, 0.25
_FEW_ROWS = 2_000  # up to here one held-out part is too noisy, and several fits are cheap
_MOST_RESIDUALS = 5_000


@dataclass(frozen=True, eq=False)
class Plan:
    """How rows are held out. `method` is its name in reports."""

    method: str
    description: str
    splits: list[Split]


@dataclass(frozen=True, eq=False)
class Estimate:
    """Predictions for unseen rows, and how they were come by."""

    method: str
    description: str
    outcomes: Outcomes
    rows: Examples | None = None  # which they are for, unless the estimator held them out itself

    def report(self, facts: dict[str, Any], threshold: Threshold | None = None) -> dict[str, Any]:
        """Name the method and give the scores."""
        named = {"method": self.method, "description": self.description}
        return named | score(self.outcomes, facts, threshold)

    def intervals(self, targets: Array) -> Intervals:
        """Return a regressor's intervals from its errors, evenly thinned if they are many."""
        assert self.rows is not None
        order = np.argsort(self.rows.lines if self.rows.times is None else self.rows.times)
        rows = self.rows[kept := order[:: -(-len(order) // _MOST_RESIDUALS)]]
        predicted, lowest = self.outcomes.predicted[kept, None], np.nanmin(targets, keepdims=True)
        errors = Conformal.of(rows.X, predicted, rows.y[:, None], np.ones(len(rows)), lowest)
        return errors.tabulated()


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
    if is_own and (plan or choice.name == "auto"):
        assert held_out is not None
        return _by_its_own_folds(estimator, held_out, data, plan)
    silenced(estimator, choice.jobs)  # or every refit and prediction would draw its own bars
    if choice.tests_itself and holdout is None and data.examples.groups is None:
        return _prequential(estimator, data.examples)
    return _by_refits(estimator, data, plan or _at_random(data, holdout, choice.seed), choice)


def estimate_on_latest(
    estimator: Any, data: Dataset, choice: ModelChoice
) -> tuple[str, Estimate | None]:
    """If the rows are in order of a date, return its column and the latest rows' outcomes."""
    for column in data.chunk.values:
        if column.dtype == pl.Datetime and direction_of(times := as_times(column)):
            plan = _by_time(times, column.name, None)
            return column.name, _by_refits(estimator, data, plan, choice)
    return "", None


def asked_plan(
    data: Dataset, holdout: float | None, seed: int, is_cheap: bool = False
) -> Plan | None:
    """Return the plan that --time or --group calls for, if either does."""
    examples, converter = data.examples, data.converter
    if converter.time and examples.times is not None:
        return _by_time(_times_of(examples), converter.time.name, holdout)
    if converter.group and examples.groups is not None:
        is_cheap = is_cheap or examples.labelled.sum() <= _FEW_ROWS
        share = holdout or (None if is_cheap else HOLDOUT)
        return _by_group(_groups_of(examples), converter.group, share, seed)
    return None


def random_share(share: float) -> str:
    """Describe rows that were held out at random."""
    return f"a random {100 * share:.3g}% of the rows, held out"


def _tuned(
    estimator: Any, examples: Examples, data: Dataset, choice: ModelChoice
) -> HeldOut | None:
    """Fit, on the folds of any --time or --group. Return the outputs that it held out, if any."""
    if not choice.takes_cv:
        train(estimator, examples, data.labels, data.converter.encoding)
        return None
    splits = None
    if examples.times is not None and _varies(times := _times_of(examples)):
        splits = latest_splits(times, _LATEST)
    elif examples.groups is not None and (groups := _groups_of(examples)).any():
        splits = list(Folds.of_groups(groups))
    return train_by_folds(estimator, examples, data.labels, data.converter.encoding, splits)


def _times_of(examples: Examples) -> Array:
    assert examples.times is not None
    return np.where(examples.labelled, examples.times, np.nan)


def _varies(times: Array) -> bool:
    return len(np.unique(times[~np.isnan(times)])) > 1


def _groups_of(examples: Examples) -> Array:
    """Return each row's group, numbered in order of appearance, which no library changes."""
    assert examples.groups is not None
    _, first, groups = np.unique(examples.groups, return_index=True, return_inverse=True)
    return first.argsort().argsort()[groups]


def _by_time(times: Array, name: str, share: float | None) -> Plan:
    if not _varies(times):
        raise TableError(f"Column {name!r} has only one value, so no rows are later than others.")
    last = latest_splits(times, share or _LATEST)[-1]
    share = len(last[1]) / np.count_nonzero(~np.isnan(times))
    return Plan("time", f"the latest {share:.0%} of the rows by {name!r}", [last])


def _by_group(groups: Array, name: str, share: float | None, seed: int) -> Plan:
    if (n_groups := groups.max() + 1) < 2:
        raise TableError(f"Column {name!r} has only one group, so none can be held out.")
    if share is None:
        splits = list(Folds.of_groups(groups))
        return Plan(
            "group", f"{len(splits)}-fold cross-validation over the groups of {name!r}", splits
        )
    splits = random_splits(groups, None, share, seed)
    count = len(np.unique(groups[splits[0][1]]))
    return Plan("group", f"{count:,} held-out groups of the {n_groups:,} in {name!r}", splits)


def _at_random(data: Dataset, share: float | None, seed: int) -> Plan:
    """Hold out rows that have a target, with each class in proportion and copies together."""
    every, has_classes = np.arange(len(data.examples)), data.labels is not None
    rows, known = every[data.examples.labelled], data.examples[data.examples.labelled]
    groups = copy_groups(known.X, known.y, has_classes)
    share = share or (HOLDOUT if len(np.unique(groups)) > _FEW_ROWS else None)
    tests = [
        rows[t] for _, t in random_splits(groups, known.y if has_classes else None, share, seed)
    ]
    splits = [(np.delete(every, test), test) for test in tests]
    if share:
        return Plan("holdout", random_share(share), splits)
    return Plan("cross_validation", f"{len(splits)}-fold cross-validation", splits)


def _by_its_own_folds(
    estimator: Any, held_out: HeldOut, data: Dataset, plan: Plan | None
) -> Estimate | None:
    """Take the outputs of the rows that the estimator held out to tune itself."""
    assert held_out.copies is not None
    examples = data.examples
    tested = np.concatenate([test for _, test in plan.splits]) if plan else held_out.indices
    is_scored = np.isin(held_out.indices, tested)
    which = np.arange(len(held_out.copies)).repeat(held_out.copies * is_scored)  # each copy counts
    if not len(which):
        return None
    output, outputs = estimator._predictor.output, held_out.outputs[which]
    predicted = output.predict(outputs) if data.labels is None else output.probabilities(outputs)
    weights = None if examples.weights is None else (held_out.weights / held_out.copies)[which]
    outcomes = Outcomes(examples.y[held_out.indices[which]], predicted, weights)
    if not plan:
        return Estimate("leave_one_out", "leave-one-out and cross-validation", outcomes)
    n_tested = len(tested) if examples.weights is None else (examples.weights[tested] > 0).sum()
    sampled = ", from a sample of those rows" if len(which) < n_tested else ""
    return Estimate(plan.method, plan.description + sampled, outcomes)


def _by_refits(estimator: Any, data: Dataset, plan: Plan, choice: ModelChoice) -> Estimate | None:
    """Fit a copy of the estimator for each split."""
    examples, classes = data.examples, data.converter.classes
    parts, scored = [], []
    for rows, test in track(plan.splits, "Estimating the error", len(plan.splits), choice.verbose):
        known, unseen = examples[rows], examples[test[examples.labelled[test]]]
        if not (known.has_weight and unseen.has_weight):
            continue
        trial = clone(estimator)
        if isinstance(size := trial.get_params().get("n_samples"), int):
            trial.set_params(n_samples=min(size, len(known)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the real fit gives them once
            if np.ptp(known.y[known.labelled]):
                _tuned(trial, known, data, choice)
            else:  # skipping such a fold would flatter the model
                trial = DummyClassifier() if classes else DummyRegressor()
                train(trial, known[known.labelled], data.labels, data.converter.encoding)
        parts.append(Outcomes.of(trial, unseen.X, unseen.y, classes, unseen.weights))
        scored.append(unseen)
    if not parts:
        return None
    return Estimate(plan.method, plan.description, Outcomes.joined(parts), Examples.joined(scored))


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
    return Estimate("test_then_train", description, Outcomes(rows.y, predicted, rows.weights))
