"""Scoring a fitted model on rows whose targets are known, and reporting on it."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import confusion_matrix
from sklearn.utils import _safe_indexing, get_tags, indexable

from elmwood._core.calibration.thresholds import Threshold, ThresholdRule
from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.stages import stages_of
from elmwood._core.features.samples import subsample
from elmwood._models.explanation.explain import Explanation, explained, rows_to_explain
from elmwood._models.explanation.explainer import Explainer
from elmwood._models.table.raw import threshold_report
from elmwood._report import page, wording
from elmwood._report.scores import Outcomes, exposures_in, score, score_intervals
from elmwood._report.terms import terms_of
from elmwood._tabular.frames import collected
from elmwood._tabular.labels import MISSING, positions_of, spellings_of
from elmwood._tabular.names import listed
from elmwood._utils.inputs import as_records, check_numeric_targets, check_weights
from elmwood._utils.labels import check_labels
from elmwood._utils.text import as_text
from elmwood._utils.types import Table


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """What `evaluate` returns. Printing it shows the scores beside a baseline's.

    Attributes
    ----------
    scores : dict
        What ``elmwood evaluate --json`` prints.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from elmwood import ELMRegressor, evaluate
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = ELMRegressor(random_state=0).fit(X[:300], y[:300])
    >>> evaluate(model, X[300:], y[300:])
    Scores for 'y' on 142 rows
    ...RMSE...
    """

    scores: dict[str, Any]
    _outcomes: Outcomes
    _explain: Callable[[], Explanation | None]
    _source: str
    _terms: Callable[[], page.Terms]

    def summary(self) -> str:
        """Describe the scores.

        Returns
        -------
        str
            What ``elmwood evaluate`` prints.
        """
        return as_text(wording.evaluation_lines(self.scores))

    def write_html(self, path: str | os.PathLike[str]) -> None:
        """Write the page of ``elmwood evaluate --report``. It needs Matplotlib.

        Parameters
        ----------
        path : str or path
            The file, which loads nothing, runs no script and shows no single row.
        """
        scores = self.scores
        about = f"Scored on {scores['rows']:,} rows{self._source and f' of {self._source}'}."
        positive = scores.get("threshold", {}).get("positive")
        page.write_page(
            Path(path),
            f"Predicting {scores['target']}",
            wording.threshold_lines(scores),
            page.scores_section(scores, self._outcomes, about, positive),
            page.effects_section(self._explain(), self._terms()),
        )

    __repr__ = summary


def evaluate(
    model: Any, X: Table, y: Table, *, sample_weight: Table = None, coverage: float | None = None
) -> Evaluation:
    """Score a fitted model as the command does, on rows that it has not learnt from.

    Parameters
    ----------
    model : estimator
        A fitted regressor of one target, or a classifier that gives probabilities.
    X : data frame, array or list of dicts
        The rows, as `predict` takes them.
    y : array-like of shape (n_rows,)
        Their targets. A label that the model does not know counts as an error.
    sample_weight : array-like of shape (n_rows,), optional
        In every score, a weight of k counts as k copies of the row. Counts of rows, such as the
        confusion matrix, are not weighted.
    coverage : float, optional
        Also score a regressor's intervals of this coverage, such as 0.9.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from elmwood import AdditiveELMClassifier, evaluate
    >>> X, y = load_wine(return_X_y=True)
    >>> model = AdditiveELMClassifier(random_state=0).fit(X[::2], y[::2])
    >>> evaluate(model, X[1::2], y[1::2]).scores["auc"] > 0.99
    True
    """
    if not (is_regressor(model) or (is_classifier(model) and hasattr(model, "predict_proba"))):
        raise ValueError(
            f"evaluate needs a regressor, or a classifier with probabilities; got {model!r}."
        )
    if coverage is not None and not (is_regressor(model) and hasattr(model, "predict_interval")):
        raise ValueError("This model has no intervals. Leave out coverage.")
    X = collected(X)
    X, unknown = as_records(X) or X, Counter[str]()
    predicted = model.predict_proba(X) if is_classifier(model) else np.asarray(model.predict(X))
    if is_classifier(model):
        classes, labels = spellings_of(model.classes_), check_labels(y, len(predicted), at_least=1)
        given = np.array(spellings_of(labels.classes))
        truth = np.take(positions_of(given.tolist(), classes), labels.codes)
        unknown.update(given[labels.codes[truth <= MISSING]].tolist())
        if unknown.total() > len(truth) / 2:
            raise ValueError(f"{unknown_labels(unknown, classes, len(truth))} Spell y as in fit.")
    else:
        classes, truth = [], check_numeric_targets(y, len(predicted)).ravel()
        if not len(truth) == predicted.size == len(predicted):
            raise ValueError("evaluate scores one target, and there are several.")
        predicted = predicted.ravel()
    weights = check_weights(sample_weight, len(truth))
    outcomes = Outcomes(truth, predicted, weights, exposures=exposures_in(model, X))
    target = getattr(y, "name", None) or getattr(getattr(model, "target_", None), "name", "y")
    scores = scores_of(model, str(target), outcomes, classes, own_threshold(model), unknown)
    if coverage is not None:
        ends = model.predict_interval(X, coverage=coverage).reshape(-1, 2)
        scores["interval"] = score_intervals(outcomes, ends, coverage)
    explain = partial(_explain_some, model, X, len(truth))
    return Evaluation(scores, outcomes, explain, "", partial(terms_of, model))


def scores_of(
    model: Any,
    target: str,
    outcomes: Outcomes,
    classes: Sequence[str],
    threshold: Threshold | None,
    unknown: Mapping[str, int],
) -> dict[str, Any]:
    """Return an evaluation's scores."""
    task, truth = "classification" if classes else "regression", outcomes.truth
    scores = {"task": task, "target": target, "rows": len(truth), "rows_without_target": 0}
    # A model from Python has kept no baseline, so that is this table's own mean or commonest class.
    mean = partial(np.average, weights=outcomes.weights)
    shares = {each: mean(truth == k) for k, each in enumerate(classes)}
    facts = getattr(model, "report", {}) or {
        "target_mean": float(mean(truth)),
        "class_rows": shares,
        **_asked_of(model),
    }
    scores |= score(outcomes, facts, threshold) | threshold_report(model, threshold)
    if classes:
        counts = confusion_matrix(truth, outcomes.chosen(threshold), labels=range(len(classes)))
        scores |= {"confusion": counts.tolist(), "unknown_labels": dict(unknown)}
    return scores


def _asked_of(model: Any) -> dict[str, Any]:
    """Return the power of a model's loss, and the costs by which its threshold was chosen."""
    last = list(stages_of(model))[-1]
    is_by_costs = isinstance(given := getattr(last, "threshold", None), Mapping)
    rule = ThresholdRule.check(given, last.pos_label, last.classes_) if is_by_costs else None
    return {"power": getattr(last, "power_", None), "costs": rule and rule.wanted}


def own_threshold(model: Any) -> Threshold | None:
    """Return the threshold by which a model chooses its classes, if it has one."""
    ours = (each for each in stages_of(model) if isinstance(each, Estimator))
    return next(filter(None, (each._fitted().threshold for each in ours)), None)


def unknown_labels(unknown: Counter[str], classes: Sequence[str], n_rows: int) -> str:
    """Say which labels a model does not know."""
    return (
        f"{unknown.total():,} of {n_rows:,} rows have labels that the model does not know: "
        f"{listed(sorted(unknown))}. Its classes are {listed(classes)}."
    )


def _explain_some(model: Any, X: Table, n_rows: int) -> Explanation | None:
    is_ours = all(isinstance(each, Estimator) for each in stages_of(model))
    if not is_ours or get_tags(model).input_tags.pairwise:  # a kernel matrix has no columns
        return None
    explainer = Explainer(model, rough=True)
    if not (count := rows_to_explain(explainer)):
        return None
    some = _safe_indexing(indexable(X)[0], subsample(n_rows, None, count, np.random.default_rng(0)))
    return explained(explainer, *explainer.read(some))
