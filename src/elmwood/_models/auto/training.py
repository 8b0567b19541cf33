"""AutoELM from end to end: the additive model, the kernels that a pilot backs, and their stack."""

from dataclasses import replace

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import draw_reference
from elmwood._core.problem import Problem
from elmwood._core.validation import HELD_OUT_ROWS, HeldOut
from elmwood._models.additive.links import LINKS, links_for
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.terms import Design
from elmwood._models.additive.training import fit_additive
from elmwood._models.auto.candidates import kernel_candidates
from elmwood._models.auto.effort import Budget, Effort
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.search import Inputs, choose_inputs, pilot
from elmwood._models.auto.stack import Stack, with_scores
from elmwood._models.auto.stacker import Candidate, fit_stack
from elmwood._models.auto.transforms import InputTransform
from elmwood._tabular.encoding import Role
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_STACKING_ROWS = 5000  # each costs the kernels more than fitting it does
_ADDITIVE_COLUMNS = 80
_GUIDED_COLUMNS = 100
_RIVAL = 1.1  # an untuned kernel whose error is within this of the additive model's may beat it
_RARE = 0.01  # a category's indicator that is set less often is no use in a distance


def train(
    problem: Problem, roles: Array, effort: Effort, rng: np.random.Generator
) -> tuple[Stack, HeldOut, Array]:
    """Return the stack, its held-out outputs for some rows, and each feature's importance."""
    workers = problem.workers
    _require_memory(problem, effort.raw.for_width(problem.X.shape[1]))
    data = staged = TrainingRows.of(problem, rng)
    sample, links = (
        draw_reference(data.X, data.weights, rng),
        links_for(data.truth, data.has_classes),
    )
    usable = (roles == Role.NUMBER) | (roles == Role.CODE) & (
        np.mean(sample.rows != 0, axis=0) > _RARE
    )
    effects, n_numbers = None, np.count_nonzero(roles == Role.NUMBER)
    if _wants_additive(data, roles):
        Y = (data.truth > 0) * 1.0 if data.has_classes else data.truth
        design = Design(roles, 0 * roles, links, n_columns=_ADDITIVE_COLUMNS, passes=effort.passes)
        effects, held = fit_additive(
            Observations.of(data.X, Y, data.distinct, workers), design, rng
        )
        base = 2 * LINKS[effects.link].mean(held) - 1 if data.has_classes else held
        staged = replace(data, X=with_scores(data.X, effects, held), base=base)
        sizes = effects.deviations(sample.rows[:2000], sample.weights[:2000], workers)
        plans = _plans(staged, n_numbers, usable, _hints(sizes, roles), effort, rng, workers)
    else:
        budget = effort.raw.for_width(n_numbers)
        inputs, sizes = choose_inputs(data, sample, usable, None, budget, rng, workers)
        plans = [(inputs, budget)]
    rows, _ = data.distinct.sample(_STACKING_ROWS if plans else HELD_OUT_ROWS, rng)
    fitted = [kernel_candidates(staged, *plan, rows, rng, workers) for plan in plans]
    known = np.all([np.ones(len(rows), bool), *(each for _, each in fitted)], axis=0)
    kernels = [replace(c, held_out=c.held_out[known]) for each, _ in fitted for c in each]
    additive = Candidate("additive", effects, held[rows[known]]) if effects else None
    stack, outputs = fit_stack(kernels, additive, data, rows[known], links[0])
    return stack, data.distinct.take(rows[known]).held_out(outputs, data.has_classes), sizes


def _wants_additive(data: TrainingRows, roles: Array) -> bool:
    """Its cost grows with the outputs, and among many classes only categories repay it."""
    return len(data.unit) <= (30 if (roles == Role.LEVEL).any() else 5)


def _hints(sizes: Array, roles: Array) -> Array:
    """Weight each feature by the root of its effect's size. Codes go by the feature after them."""
    own = np.flatnonzero(roles != Role.CODE)
    return np.sqrt(sizes[own[np.searchsorted(own, np.arange(len(roles)))]] / (sizes.max() or 1))


def _plans(
    data: TrainingRows,
    n_numbers: int,
    usable: Array,
    hints: Array,
    effort: Effort,
    rng: np.random.Generator,
    workers: Workers,
) -> list[tuple[Inputs, Budget]]:
    """Return the sets of kernels worth fitting, on rows that end in the additive scores."""
    sample, scores = draw_reference(data.X, data.weights, rng), np.ones(len(data.unit))
    every, raw = (np.append(usable, scores == each) for each in (1, 0))
    weights = np.append(hints * usable, scores / np.sqrt(len(scores)))
    weights[np.argsort(-weights, kind="stable")[_GUIDED_COLUMNS:]] = 0
    guided = Inputs(
        *(
            InputTransform.of(sample, kind, every).weighted(weights)
            for kind in ("standard", "ranks")
        )
    )
    helped, _ = pilot(data, guided.for_kernel("laplacian"), "laplacian", rng, workers)
    mixed, alone = pilot(
        data, InputTransform.of(sample, "standard", raw), "exponential", rng, workers
    )
    plans, enough = [], 1 - effort.least_gain
    if min(mixed, helped) < enough and (alone < _RIVAL or effort.both):
        budget = effort.raw.for_width(n_numbers)
        plans.append((choose_inputs(data, sample, raw, weights, budget, rng, workers)[0], budget))
    if min(mixed, helped) < enough and (effort.both or not plans):
        plans.append((guided, effort.guided))
    return plans


def _require_memory(problem: Problem, budget: Budget) -> None:
    n_rows, n_outputs = problem.Y.shape
    copies = budget.n_kernels * budget.cell_rows / budget.own_rows  # of each row's output weights
    require_memory(
        problem.X.nbytes + n_rows * (250 + 8 * n_outputs * (4 + 3 * copies)),
        f"AutoELM on {n_rows:,} rows and {n_outputs:,} outputs",
        "Use ELMClassifier or ELMRegressor, whose memory does not grow with the rows.",
    )
