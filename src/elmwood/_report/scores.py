"""Scores of predictions, beside those of a constant guess."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import metrics

from elmwood._core.calibration.thresholds import Threshold
from elmwood._core.features.samples import weighted_quantile
from elmwood._core.validation.uncertainty import standard_error
from elmwood._report.amounts import Rates, amount_scores
from elmwood._report.influences import of_classes, of_numbers
from elmwood._tabular.labels import spellings_of
from elmwood._utils.types import Array, Table

_RARE = 0.2  # the share of a class below which precision says more than the ROC curve


@dataclass(frozen=True, eq=False)
class Outcomes:
    """True targets, and what was predicted: numbers, or a probability for each class."""

    truth: Array
    predicted: Array
    weights: Array | None = None
    clusters: Array | None = None  # of rows whose errors go together
    decisions: Array | None = None  # the classes, where no one threshold chose them
    exposures: Array | None = None

    @classmethod
    def of(
        cls, model: Any, X: Table, truth: Array, classes: Sequence[str], weights: Array | None
    ) -> Self:
        """Predict some labelled rows. A class that the model never met has probability 0."""
        if not classes:
            return cls(truth, model.predict(X), weights, exposures=exposures_in(model, X))
        places = {name: k for k, name in enumerate(classes)}
        known = [places[name] for name in spellings_of(model.classes_)]
        probabilities = np.zeros((len(truth), len(classes)))
        probabilities[:, known] = model.predict_proba(X)
        return cls(truth, probabilities, weights)

    @property
    def row_weights(self) -> Array:
        """The rows' weights, which are 1 if none were given."""
        return np.ones(len(self.truth)) if self.weights is None else self.weights

    @property
    def shares(self) -> Array:
        """The same, scaled to sum to 1."""
        weights = self.row_weights / self.row_weights.max()  # so that the sum cannot overflow
        return weights / weights.sum()

    @property
    def units(self) -> Array:
        """Each row's cluster, which is its own if none are known."""
        return np.arange(len(self.truth)) if self.clusters is None else self.clusters

    @property
    def log_losses(self) -> Array:
        """Each row's. A label that the model does not know has no probability."""
        own = self.predicted[np.arange(len(self.truth)), self.truth]
        return -np.log(np.maximum(np.where(self.truth >= 0, own, 0), 1e-15))

    def standard_error(self, influences: Array) -> float:
        return standard_error(influences, self.shares, self.units)

    def chosen(self, threshold: Threshold | None) -> Array:
        """Return the position of each row's predicted class."""
        if self.decisions is not None:
            return self.decisions
        return threshold.choose(self.predicted) if threshold else self.predicted.argmax(axis=1)

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> Self:
        """Put several together."""
        weights = [part.weights for part in parts if part.weights is not None]
        exposures = [part.exposures for part in parts if part.exposures is not None]
        return cls(
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.predicted for part in parts]),
            np.concatenate(weights) if weights else None,
            exposures=np.concatenate(exposures) if len(exposures) == len(parts) else None,
        )


def exposures_in(model: Any, X: Table) -> Array | None:
    """Return each row's exposure, if the model has one."""
    return model._exposures(X) if hasattr(model, "_exposures") else None


def score(
    outcomes: Outcomes, facts: Mapping[str, Any], threshold: Threshold | None
) -> dict[str, Any]:
    """Return the usual scores. `facts` are those of a model's report.

    They hold "class_rows" or "target_mean", and any "power", "mean_rate" or "costs".
    """
    if outcomes.predicted.ndim == 1:
        scores = _regression(outcomes, facts)
        influences = of_numbers(outcomes.truth, outcomes.predicted, outcomes.shares)
    else:
        chosen = outcomes.chosen(threshold)
        scores = _classification(outcomes, chosen, facts["class_rows"])
        influences = of_classes(outcomes.truth, outcomes.predicted, chosen, outcomes.shares)
    errors = {name: outcomes.standard_error(each) for name, each in influences}
    if facts.get("power") or outcomes.exposures is not None:
        errors |= _add_amounts(scores, outcomes, facts)
    if threshold and facts.get("costs"):
        errors |= _add_cost(scores, outcomes, threshold, facts["costs"])
    if "accuracy" in errors:
        errors["log_loss"] = outcomes.standard_error(outcomes.log_losses)
        # No errors are no proof that there will be none.
        errors["accuracy"] = np.maximum(errors["accuracy"], 1 / (scores["rows"] + 2))
    return scores | {"standard_error": {name: _mean(each) for name, each in errors.items()}}


def _add_amounts(
    scores: dict[str, Any], outcomes: Outcomes, facts: Mapping[str, Any]
) -> dict[str, float]:
    """Add the scores of counts or amounts, and return their standard errors."""
    if outcomes.exposures is not None and not outcomes.shares @ outcomes.exposures:
        return {}
    rates = Rates.of(outcomes.truth, outcomes.predicted, outcomes.shares, outcomes.exposures)
    found, baseline = amount_scores(rates, facts.get("power"), scores["baseline"]["prediction"])
    scores.update(found, baseline=scores["baseline"] | baseline)
    influences = {}
    if ratio := found.get("actual_over_expected"):
        excess = rates.truth - ratio * rates.predicted
        influences["actual_over_expected"] = excess / (rates.shares @ rates.predicted)
    if "deviance" in found:
        influences["deviance"] = rates.deviances(facts["power"], rates.predicted)
    units = outcomes.units[rates.rows]
    return {name: standard_error(each, rates.shares, units) for name, each in influences.items()}


def _add_cost(
    scores: dict[str, Any], outcomes: Outcomes, threshold: Threshold, costs: Sequence[float]
) -> dict[str, float]:
    """Add the mean cost of the errors, beside that of the cheaper constant answer."""
    is_so = outcomes.truth == threshold.positive
    is_said = outcomes.chosen(threshold) == threshold.positive
    if_said, if_not = costs[0] * ~is_so, costs[1] * is_so
    own = np.where(is_said, if_said, if_not)
    scores["cost"] = float(outcomes.shares @ own)
    always, never = float(outcomes.shares @ if_said), float(outcomes.shares @ if_not)
    scores["baseline"] |= {
        "cost": min(always, never),
        "cost_of": "always" if always < never else "never",
    }
    scores["costs"] = list(costs)
    return {"cost": outcomes.standard_error(own)}


def main_error(outcomes: Outcomes) -> tuple[float, float]:
    """Return the RMSE or the log loss, and its standard error."""
    if outcomes.predicted.ndim == 2:
        losses = outcomes.log_losses
        return float(outcomes.shares @ losses), outcomes.standard_error(losses)
    halves = dict(of_numbers(outcomes.truth, outcomes.predicted, outcomes.shares))["rmse"]
    return float(2 * outcomes.shares @ halves), outcomes.standard_error(halves)


def _regression(outcomes: Outcomes, facts: Mapping[str, Any]) -> dict[str, Any]:
    def errors(predicted: Array) -> dict[str, float | None]:
        pair, weighted = (outcomes.truth, predicted), {"sample_weight": outcomes.weights}
        return {
            "rmse": float(metrics.root_mean_squared_error(*pair, **weighted)),
            "mae": float(metrics.mean_absolute_error(*pair, **weighted)),
            **_relative_errors(outcomes, predicted),
            "r2": float(metrics.r2_score(*pair, **weighted)) if np.ptp(outcomes.truth) else None,
        }

    if (exposures := outcomes.exposures) is None:
        baseline = {"prediction": facts["target_mean"]}
        exposures = np.ones(len(outcomes.truth))
    else:
        own = outcomes.shares @ outcomes.truth / (outcomes.shares @ exposures or 1)
        baseline = {"prediction": facts.get("mean_rate", float(own)), "is_rate": True}
    baseline |= errors(baseline["prediction"] * exposures)
    return {"rows": len(outcomes.truth), **errors(outcomes.predicted), "baseline": baseline}


def _relative_errors(outcomes: Outcomes, predicted: Array) -> dict[str, float | None]:
    """Return the mean and the median of each error over its target, where that is not zero."""
    weights = outcomes.row_weights
    if not (used := (outcomes.truth != 0) & (weights > 0)).any():
        return {"mape": None, "median_ape": None}
    errors, weights = abs(predicted[used] / outcomes.truth[used] - 1), weights[used]
    median = weighted_quantile(errors, weights, 0.5)
    return {"mape": float(np.average(errors, weights=weights)), "median_ape": float(median)}


def score_intervals(outcomes: Outcomes, ends: Array, nominal: float) -> dict[str, Any]:
    """Return how many targets some intervals hold: in all, and from low predictions to high."""
    covered = (ends[:, 0] <= outcomes.truth) & (outcomes.truth <= ends[:, 1])
    weights = outcomes.row_weights
    order = np.argsort(outcomes.predicted, kind="stable")
    order = order[weights[order] > 0]
    fifths = np.array_split(order, min(5, len(order)))
    return {
        "nominal": nominal,
        "coverage": float(np.average(covered, weights=weights)),
        "coverage_by_fifth": [float(np.average(covered[k], weights=weights[k])) for k in fifths],
        "mean_width": float(np.average(ends[:, 1] - ends[:, 0], weights=weights)),
    }


def _classification(
    outcomes: Outcomes, chosen: Array, class_rows: Mapping[str, int]
) -> dict[str, Any]:
    truth, weights, names = outcomes.truth, outcomes.weights, list(class_rows)
    places = np.arange(len(names))
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, chosen, labels=places, average=None, sample_weight=weights, zero_division=np.nan
    )
    sizes = np.bincount(truth[truth >= 0], minlength=len(names))
    areas = [
        metrics.roc_auc_score(truth == k, outcomes.predicted[:, k], sample_weight=weights)
        for k in places[len(names) == 2 :]
        if 0 < np.average(truth == k, weights=weights) < 1
    ]
    commonest, of_rare = int(np.argmax(list(class_rows.values()))), dict[str, Any]()
    share = np.average(truth == 1 - commonest, weights=weights)
    if len(names) == 2 and 0 < share < _RARE:
        pair = truth == 1 - commonest, outcomes.predicted[:, 1 - commonest]
        found = float(metrics.average_precision_score(*pair, sample_weight=weights))
        of_rare = {"average_precision": found, "rare_class": names[1 - commonest]}
    return {
        "rows": len(truth),
        "accuracy": float(np.average(truth == chosen, weights=weights)),
        "balanced_accuracy": _mean(recall),
        "auc": _mean(areas),
        **of_rare,
        "log_loss": float(np.average(outcomes.log_losses, weights=weights)),
        "baseline": {
            **({"average_precision": float(share)} if of_rare else {}),
            "prediction": names[commonest],
            "accuracy": float(np.average(truth == commonest, weights=weights)),
        },
        "classes": {
            name: {
                "precision": _mean(precision[k]),
                "recall": _mean(recall[k]),
                "f1": _mean(f1[k]),
                "rows": int(sizes[k]),
            }
            for k, name in enumerate(names)
        },
    }


def _mean(values: Any) -> float | None:
    """Average the values that are defined. JSON has no NaN."""
    values = np.atleast_1d(values)
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else None
