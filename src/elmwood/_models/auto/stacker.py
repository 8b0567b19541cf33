"""Combining candidate models by their held-out outputs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import Bounds

from elmwood._core.estimator.nested import Mixture
from elmwood._core.glm.losses import Tweedie
from elmwood._core.glm.stacking import smoothed, stack_scores
from elmwood._core.linalg.ridge import LeaveOneOutRows
from elmwood._models.additive.effects import Effects
from elmwood._models.auto.cells import Partition
from elmwood._models.auto.local_kernels import LocalKernels, mix_kernels
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.stack import Stack, TwoStages
from elmwood._utils.types import Array

_SELECTION_STEPS = 16
_FAMILY_CHARGE = 0.002  # the share of the error that a further kernel must save, for its time


@dataclass(frozen=True, eq=False)
class Candidate:
    """A predictor, and its outputs for the held-out rows."""

    family: str  # candidates of one family cost no more to predict with than one of them
    term: LocalKernels | Effects | None
    held_out: Array
    on_residuals: bool = False  # whether it is to be added to the additive model


@dataclass(frozen=True, eq=False)
class _ByDeviance(LeaveOneOutRows):
    power: float = 1.0

    def error(self, outputs: Array) -> float:
        deviances = Tweedie(self.power).deviances(outputs.clip(*self.bounds), self.targets)
        return float(np.average(deviances[:, 0], weights=self.weights))


def fit_stack(
    kernels: list[Candidate],
    additive: Candidate | None,
    data: TrainingRows,
    rows: Array,
    power: float | None = None,
) -> tuple[Stack, Array]:
    """Return the best ensemble on these held-out rows, and its outputs for them.

    Given a Tweedie `power`, it is the best by deviance, and predicts no amount near zero.
    """
    scored, shift = data.scored(rows), np.zeros(len(data.unit))
    candidates = [*filter(None, [additive]), *kernels]
    floor = None if data.has_classes else np.where(data.truth.min(axis=0) >= 0, 0, -np.inf)
    if power and additive and kernels:
        floor = additive.held_out.min(axis=0) / 2 + 1e-300
        scored = _ByDeviance(**vars(replace(scored, bounds=(floor[0], np.inf))), power=power)
    if data.has_classes and additive:
        weights, shift = logistic_weights(candidates, scored)
    else:
        weights = _mixture_weights(candidates, scored)
    if data.has_classes and not additive:
        # Log loss would favour the most timid kernel, which makes more errors. It only scales them.
        mixture = Candidate("", None, _weighted_sum(weights))
        (scale,) = logistic_weights([mixture], scored)[0].values()
        weights = {each: scale * weight for each, weight in weights.items()}
    sums = shift + _weighted_sum(weights)
    by_cells: dict[Partition, list[tuple[LocalKernels, float]]] = {}
    for each, weight in weights.items():
        if isinstance(each.term, LocalKernels):
            by_cells.setdefault(each.term.partition, []).append((each.term, weight))
    terms: tuple[Any, ...] = tuple(map(mix_kernels, by_cells.values()))
    if additive and isinstance(additive.term, Effects):
        terms = (TwoStages(additive.term, weights.get(additive, 0.0), terms),)
    stack = Stack(
        terms, (1.0,) * len(terms), data.unit, 0 * data.unit, floor=floor, intercept=shift
    )
    return stack, stack.finished(sums)


def merged(members: list[Stack], blend: Mixture) -> Stack:
    """Return the weighted sum of some stacks of the same rows, with each part once."""
    shift, two_stages, kernels = blend.shift / members[0].unit, list[Any](), list[Any]()
    for stack, weight in zip(members, blend.weights.tolist(), strict=True):
        shift = shift + weight * np.asarray(stack.intercept)
        for term in stack.terms:
            if isinstance(term, TwoStages):
                two_stages.append((term, weight))
            elif isinstance(term, LocalKernels) and (weight or stack is members[0]):
                kernels.append(mix_kernels([(term, weight)]))
    terms = tuple(kernels)
    if two_stages:
        second = (mix_kernels([(k, w)]) for each, w in two_stages if w for k in each.second)
        weight = sum(w * each.weight for each, w in two_stages)
        terms = (TwoStages(two_stages[0][0].effects, weight, tuple(second)), *terms)
    return replace(members[0], terms=terms, weights=(1.0,) * len(terms), intercept=shift)


def _weighted_sum(weights: dict[Candidate, float]) -> Array:
    return np.sum([weight * each.held_out for each, weight in weights.items()], axis=0)


def _mixture_weights(
    candidates: list[Candidate], scored: LeaveOneOutRows
) -> dict[Candidate, float]:
    """Mix whole predictors. A fit to the residuals brings the additive model, which is first."""
    first = candidates[0]
    whole = {
        replace(c, held_out=c.held_out + first.held_out) if c.on_residuals else c: c
        for c in candidates
    }
    weights = {whole[c]: w for c, w in ensemble_selection(list(whole), scored).items()}
    if beneath := sum(weight for each, weight in weights.items() if each.on_residuals):
        weights[first] = weights.get(first, 0) + beneath
    return weights


def logistic_weights(
    candidates: list[Candidate], scored: LeaveOneOutRows
) -> tuple[dict[Candidate, float], Array]:
    """Return the non-negative weights of least log loss, and the additive model's intercepts."""
    outputs = np.array([each.held_out for each in candidates])
    count, n_rows, n_outputs = outputs.shape
    truth = smoothed(scored.targets > 0, n_rows, max(2, n_outputs))
    weights = scored.weights * (n_rows + 2) / scored.weights.sum()
    # A weak prior holds to the additive model as it is.
    additive = np.array([isinstance(each.term, Effects) for each in candidates])
    prior = np.append(additive, np.zeros(n_outputs))
    precision = np.append(np.where(additive, 1, 0.1), np.ones(n_outputs))
    reach = np.full(n_outputs, np.inf if additive.any() else 0)
    bounds = Bounds(np.append(np.zeros(count), -reach), np.append(np.full(count, np.inf), reach))
    factors, biases = stack_scores(outputs, truth, weights, prior, precision, bounds)
    kept = {c: float(w) for c, w in zip(candidates, factors, strict=True) if w > 0}
    return kept or {candidates[0]: 0.0}, biases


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
