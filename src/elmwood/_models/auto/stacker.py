"""Combining candidate models by their held-out outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.linalg.ridge import LeaveOneOutRows
from elmwood._core.predictor import Model
from elmwood._models.auto.local_kernels import LocalKernels, mix_kernels
from elmwood._models.auto.lookup import ExactMatchLookup, fit_lookup
from elmwood._models.auto.rows import TrainingRows
from elmwood._utils.types import Array

_SELECTION_STEPS = 16
_FAMILY_CHARGE = 0.002  # the share of the error that a further family must save


@dataclass(frozen=True, eq=False)
class Candidate:
    """A predictor, which is the sum of its terms, and its outputs for the held-out rows."""

    family: str  # candidates of one family cost no more to predict with than one of them
    terms: tuple[LocalKernels | Model, ...]
    held_out: Array


@dataclass(frozen=True, eq=False)
class Stack:
    """Outputs are ``unit * (the weighted sum of the terms) + origin``."""

    terms: tuple[LocalKernels | Model, ...]
    weights: tuple[float, ...]
    unit: Array
    origin: Array
    lookup: ExactMatchLookup | None = None

    @property
    def n_outputs(self) -> int:
        return len(self.unit)

    def outputs(self, X: Array, workers: Workers) -> Array:
        """Return one column for each target."""
        out = np.zeros((len(X), len(self.unit)))
        for term, weight in zip(self.terms, self.weights, strict=True):
            out += weight * term.outputs(X, workers)
        if self.lookup is not None:
            self.lookup.adjust(X, out)
        return out * self.unit + self.origin

    def describe(self) -> list[str]:
        """Say what was kept."""
        lines = []
        for term, weight in zip(self.terms, self.weights, strict=True):
            steps = [f"  on top of {weight:.0%} of a sum of one-column steps"]
            lines += term.describe() if isinstance(term, LocalKernels) else steps
        return lines


def fit_stack(candidates: list[Candidate], data: TrainingRows, rows: Array) -> tuple[Stack, Array]:
    """Return the best ensemble on these held-out rows, and its outputs for them."""
    scored = data.scored(rows)
    weights = ensemble_selection(candidates, scored)
    outputs = np.sum([weight * each.held_out for each, weight in weights.items()], axis=0)
    totals: dict[Any, float] = {}
    for each, weight in weights.items():
        for term in each.terms:
            totals[term] = totals.get(term, 0) + weight
    if kernels := [(t, totals.pop(t)) for t in list(totals) if isinstance(t, LocalKernels)]:
        totals = {mix_kernels(kernels): 1.0} | totals
    lookup = fit_lookup(data.X, data.truth, data.distinct.weights, scored.error(outputs))
    stack = Stack(tuple(totals), tuple(totals.values()), data.unit, data.origin, lookup)
    return stack, outputs * data.unit + data.origin


def ensemble_selection(
    candidates: list[Candidate], scored: LeaveOneOutRows, most: float = np.inf
) -> dict[Candidate, float]:
    """Return weights by greedy ensemble selection (Caruana), from at `most` so many families."""
    picks: list[Candidate] = []
    total, n_kept, least = np.zeros_like(candidates[0].held_out), 1, np.inf
    for step in range(1, _SELECTION_STEPS + 1):
        used = {each.family for each in picks}
        allowed = (each for each in candidates if each.family in used or len(used) < most)
        errors = {each: scored.error((total + each.held_out) / step) for each in allowed}
        lowest = min(errors.values())
        picks.append(pick := next(c for c in errors if errors[c] <= lowest * (1 + 1e-6)))
        total += pick.held_out
        charged = errors[pick] * (1 + _FAMILY_CHARGE * len(used | {pick.family}))
        if charged < 0.9995 * least:
            n_kept, least = step, charged
    return {c: picks[:n_kept].count(c) / n_kept for c in candidates if c in picks[:n_kept]}
