"""Estimating a model's error on rows that it has not seen."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from elmwood._core.backends.workers import split_rows
from elmwood._core.calibration.intervals import Conformal, Intervals
from elmwood._core.calibration.thresholds import Threshold
from elmwood._core.features.hashing import find_known, hash_rows
from elmwood._tabular.options import Note
from elmwood._utils.progress import track
from elmwood._utils.types import Array
from elmwood.cli.steps import splits
from elmwood.cli.steps.dataset import Dataset
from elmwood.cli.steps.models import train
from elmwood.cli.steps.rows import Examples, as_times
from elmwood.cli.steps.scores import Outcomes, score

_MOST_RESIDUALS = 5_000
_MUCH_HARDER, _FEWEST_LATEST = 1.25, 20


@dataclass(frozen=True, eq=False)
class Estimate:
    """Predictions for unseen rows, and how they were come by."""

    method: str
    description: str
    outcomes: Outcomes
    rows: Examples | None = None  # which the outcomes are for

    def report(self, facts: dict[str, Any], threshold: Threshold | None = None) -> dict[str, Any]:
        """Name the method and give the scores."""
        named = {"method": self.method, "description": self.description}
        return named | score(self.outcomes, facts, threshold)

    def intervals(self, targets: Array) -> Intervals | None:
        """Return a regressor's intervals from its errors, evenly thinned if they are many."""
        if self.outcomes.predicted.ndim > 1 or self.rows is None:
            return None
        order = np.argsort(self.rows.lines if self.rows.times is None else self.rows.times)
        rows = self.rows[kept := order[:: -(-len(order) // _MOST_RESIDUALS)]]
        predicted, lowest = self.outcomes.predicted[kept, None], np.nanmin(targets, keepdims=True)
        return Conformal.of(
            rows.X, predicted, rows.y[:, None], np.ones(len(rows)), lowest
        ).tabulated()


def asked_split(data: Dataset, holdout: float | None, seed: int) -> splits.Split | None:
    """Return the split that --time or --group calls for, if either does."""
    examples, converter = data.examples, data.converter
    if converter.time and examples.times is not None:
        return splits.by_time(examples.times[examples.labelled], converter.time.name, holdout)
    if converter.group:
        return splits.by_group(examples, converter.group, holdout, np.random.default_rng(seed))
    return None


def leave_one_out(estimator: Any, examples: Examples) -> Estimate:
    """Take the results that a self-tuning estimator has kept."""
    classify = hasattr(estimator, "classes_")
    predicted = estimator.loo_probabilities_ if classify else estimator.loo_predictions_
    # It keeps one result for all the copies of a row, but each copy must count.
    blocks = [examples[block] for block in split_rows(len(examples), 10_000)]
    keys = np.concatenate([hash_rows(b.X) + hash_rows(b.y[:, None], salt=1) for b in blocks])
    order = np.argsort(kept := keys[estimator.loo_indices_])
    rows, which = find_known(keys, kept[order])
    weights = None if examples.weights is None else examples.weights[rows]
    outcomes = Outcomes(examples.y[rows], predicted[order[which]], weights)
    return Estimate("leave_one_out", "leave-one-out and cross-validation", outcomes)


def prequential(estimator: Any, examples: Examples) -> Estimate | None:
    """Take a stream's errors on its latest rows, each from before it was learnt."""
    state, live = (
        estimator._state(),
        examples if examples.weights is None else examples[examples.weights > 0],
    )
    if not (count := min(len(state.errors), len(live) // 2)):
        return None
    rows, coding = live[len(live) - count :], state.coding
    targets = coding.targets(rows.y)[:] if coding else rows.y[:, None]
    outputs = targets - state.errors[-count:]
    predicted = coding.probabilities(outputs) if coding else outputs[:, 0]
    description = "predicting each of the latest rows before learning it"
    return Estimate("test_then_train", description, Outcomes(rows.y, predicted, rows.weights), rows)


def by_trials(estimator: Any, data: Dataset, split: splits.Split, verbose: bool) -> Estimate | None:
    """Fit a copy of the estimator for each fold. Return None if the rows are too few for any."""
    examples, classes = data.examples, data.converter.classes
    parts, scored = [], []
    for fold in track(split.folds, "Estimating the error", len(split.folds), verbose):
        held = fold(examples)
        known, unseen = examples[~held], examples[held & examples.labelled]
        if not (known.has_weight and unseen.has_weight):
            continue
        trial = clone(estimator)
        if not np.ptp(known.y[known.labelled]):  # skipping such a fold would flatter the model
            trial = DummyClassifier() if classes else DummyRegressor()
            known = known[known.labelled]
        if isinstance(size := trial.get_params().get("n_samples"), int):
            trial.set_params(n_samples=min(size, len(known)))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # the real fit gives them once
            train(trial, known, data.labels, encoding=data.converter.encoding)
        parts.append(Outcomes.of(trial, unseen, classes))
        scored.append(unseen)
    if not parts:
        return None
    return Estimate(
        split.method, split.description, Outcomes.joined(parts), Examples.joined(scored)
    )


def check_latest(
    estimator: Any,
    data: Dataset,
    usual: dict[str, Any] | None,
    threshold: Threshold | None,
    notes: list[Note],
    verbose: bool,
) -> tuple[Estimate | None, bool]:
    """If the rows are in order of a date, score the latest. Also tell if they are much harder."""
    if usual is None or usual["method"] in ("time", "test_then_train"):
        return None, False
    if (dates := splits.sorted_dates(data.chunk.values)) is None:
        return None, False
    times = as_times(dates)
    split = splits.by_time(times, dates.name, None)
    # The trial must be tuned as the model was, and so is not told the times.
    held = split.folds[0](replace(data.examples, times=times))
    if not (
        estimate := by_trials(estimator, data, replace(split, folds=(lambda _: held,)), verbose)
    ):
        return None, False
    report = estimate.report(data.facts, threshold)
    key, name = ("rmse", "RMSE") if "rmse" in report else ("log_loss", "log loss")
    is_harder = report["rows"] >= _FEWEST_LATEST and report[key] > _MUCH_HARDER * usual[key]
    text = (
        f"The rows are in order of {dates.name!r}, and neighbours in time can flatter the usual "
        f"estimate. On the latest rows the {name} is {report[key]:.4g}, against {usual[key]:.4g}"
        f"{', so the estimate and any intervals are from those rows' if is_harder else ''}. "
        f"To tune for later rows too, use --time {dates.name!r}."
    )
    notes.append(Note(text, warning=True))
    return estimate, is_harder


def recall_notes(report: dict[str, Any] | None, weighted: bool) -> list[Note]:
    """Say what to do if most rows of the rarer of two classes are missed."""
    classes = (report or {}).get("classes", {})
    if weighted or len(classes) != 2:
        return []
    (name, rare), (_, common) = sorted(classes.items(), key=lambda pair: pair[1]["rows"])
    if rare["recall"] is None or rare["recall"] >= 0.5 or 3 * rare["rows"] > common["rows"]:
        return []
    text = (
        f"{name!r} is rare, and only {rare['recall']:.0%} of it is found. To find more, use "
        f"--choose-threshold f1 --positive {name!r}, or --class-weight balanced."
    )
    return [Note(text)]
