"""Which columns a model leans on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from elmwood._tabular.encoding import Encoding
from elmwood.cli.steps.rows import Examples
from elmwood.cli.steps.scores import Outcomes

_BUDGET = 40_000  # predictions in all
_FEWEST_ROWS = 100


def shuffled_importances(
    estimator: Any, held_out: Examples, classes: Sequence[str], encoding: Encoding, seed: int
) -> dict[str, float]:
    """Return each column's share of the squared error that shuffling it adds.

    scikit-learn's version cannot shuffle the several features of one column together. A very
    wide table gets no answer, since it would take longer than the fit.
    """
    sources, rng = encoding.sources, np.random.default_rng(seed)
    if (count := _BUDGET // len(used := np.unique(sources))) < _FEWEST_ROWS:
        return {}
    rows = held_out[rng.permutation(len(held_out))[: min(count, 2_000)]]
    if not rows.has_weight:
        return {}
    truth = np.eye(len(classes))[rows.y] if classes else rows.y

    def loss() -> float:
        errors = np.square(Outcomes.of(estimator, rows, classes).predicted - truth)
        return float(np.average(errors, axis=0, weights=rows.weights).sum())

    before, rises = loss(), np.zeros(len(encoding.columns))
    for column in used:
        intact = rows.X[:, sources == column]
        rows.X[:, sources == column] = np.roll(intact, 1, axis=0)  # the rows are in random order
        rises[column] = max(loss() - before, 0)
        rows.X[:, sources == column] = intact
    return encoding.shares(rises)
