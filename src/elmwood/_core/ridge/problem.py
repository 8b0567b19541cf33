"""What a fit is asked for, and what it returns."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from elmwood._core.backends.passes import Targets
from elmwood._core.backends.workers import Workers
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.penalty import Penalty, PenaltyPath
from elmwood._core.validation.folds import Folds
from elmwood._core.validation.held_out import DistinctRows, HeldOut, distinct_rows
from elmwood._core.validation.whole import Whole
from elmwood._utils.types import Array, Matrix

PRECISIONS = ("auto", "float32", "float64")


@dataclass(frozen=True, eq=False)
class Problem:
    """Checked training data, and the settings of the ridge solve."""

    X: Matrix
    Y: Targets
    weights: Array | None = None
    penalty: Penalty = None
    fit_intercept: bool = True
    precision: str = "auto"
    workers: Workers = field(default_factory=Workers)
    wants_held_out: bool = False
    folds: Folds | None = None  # by default rows leave one at a time, each with its copies
    n_held_out: int = 1500  # rows that get held-out outputs, if any are wanted
    classes: Array | None = None
    sample_weights: Array | None = None  # without the classes' weights
    exposure: Array | None = None  # if Y holds rates: a factor of the weights that makes no copies
    copies_recur: bool = False  # whether new rows will be copies too, so that each leaves alone
    whole: Whole | None = None  # if these rows are only a sample

    def validation_rows(self, size: int, rng: np.random.Generator) -> DistinctRows:
        """Return up to `size` rows, and what leaves the fit with each."""
        rows = distinct_rows(self.X, self.Y, self.weights, self.folds, size, rng, self.workers)
        if self.copies_recur:
            rows = replace(rows, removed=np.minimum(rows.removed, rows.weights / rows.copies))
        if self.exposure is None:
            return rows
        own = self.exposure[rows.indices]
        return replace(rows, weights=rows.weights * own, removed=rows.removed * own)

    def take(self, rows: Array) -> "Problem":
        """Return the quiet problem of these rows alone."""
        weights = None if self.weights is None else self.weights[rows]
        Y = self.Y[rows] if isinstance(self.Y, np.ndarray) else self.Y.take(rows)  # type: ignore[attr-defined]
        changes: dict[str, Any] = {"folds": self.folds and self.folds[rows], "sample_weights": None}
        if self.exposure is not None:
            weights = (1 if weights is None else weights) * self.exposure[rows]
            changes["exposure"] = None
        return replace(
            self, X=self.X[rows], Y=Y, weights=weights, workers=self.workers.quiet(), **changes
        )

    def without_class_weights(self, held_out: HeldOut) -> HeldOut:
        """Return held-out rows that count as they come, whatever their class."""
        if self.weights is None:
            return held_out
        given = 1 if self.sample_weights is None else self.sample_weights[held_out.indices]
        return replace(
            held_out, weights=held_out.weights * (given / self.weights[held_out.indices])
        )


@dataclass(frozen=True, eq=False)
class Fit:
    """A model, and what was learnt about it on the way."""

    model: Any  # a Model, or anything else that has its `outputs`
    alpha: float
    path: PenaltyPath | None = None
    held_out: HeldOut | None = None
    moments: Moments | None = None
    scored: HeldOut | None = None  # more rows than `held_out`, where they give a surer error
