"""How hard a pilot model finds a row."""

from typing import Any

import numpy as np

from elmwood._utils.types import Array, Table

ENERGIES = ("squared", "hinge", "margin")


def class_scores(classifier: Any, X: Table) -> Array:
    """Return a score for each class, ideally 1 for the row's own class and −1 for the others.

    Two classes get one score, positive for the second.
    """
    n_classes = len(classifier.classes_)
    if hasattr(classifier, "decision_function"):
        scores = np.asarray(classifier.decision_function(X), dtype=float)
        if n_classes > 2 and scores.shape[1:] != (n_classes,):
            raise ValueError(
                "The estimator's decision_function must give one score for each class."
            )
        return scores
    if hasattr(classifier, "predict_proba"):
        probabilities = np.asarray(classifier.predict_proba(X))
    else:
        probabilities = np.asarray(classifier.predict(X))[:, None] == classifier.classes_
    return 2.0 * (probabilities[:, 1] if n_classes == 2 else probabilities) - 1


def class_energies(classifier: Any, X: Table, codes: Array, energy: str) -> Array:
    """Return one of the `ENERGIES` for rows whose classes have these positions."""
    scores = class_scores(classifier, X)
    if scores.ndim == 1:
        lead = np.where(codes == 1, scores, -scores)
        squared, margin = np.square(1 - lead), abs(scores)
    else:
        own = np.arange(scores.shape[1]) == codes[:, None]
        lead = (scores[own] - np.where(own, -np.inf, scores).max(axis=1)) / 2
        margin = np.ptp(np.sort(scores, axis=1)[:, -2:], axis=1) / 2
        if getattr(classifier, "encoding", None) == "single":  # its scores are the negated losses
            squared = -scores[own]
        else:
            squared = np.square(scores - (2 * own - 1)).sum(axis=1)
    return {"squared": squared, "hinge": np.maximum(1 - lead, 0), "margin": margin}[energy]


def regression_energies(regressor: Any, X: Table, y: Array, deviation: Array) -> Array:
    """Return the squared error in standard units, averaged over the targets."""
    errors = (np.reshape(regressor.predict(X), y.shape) - y) / deviation
    return np.square(errors).reshape(len(y), -1).mean(axis=1)
