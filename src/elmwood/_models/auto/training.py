"""AutoELM from end to end: the additive model, the kernels that a pilot backs, and their stack."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import ReferenceSample, draw_reference
from elmwood._core.ridge.problem import Problem
from elmwood._core.validation.held_out import HELD_OUT_ROWS, HeldOut
from elmwood._models.additive.families import families_for
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.terms import Specification
from elmwood._models.additive.training import AdditiveFit, fit_additive
from elmwood._models.additive.trends import has_trend
from elmwood._models.auto.candidates import kernel_candidates
from elmwood._models.auto.effort import Budget, Effort
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.search import Inputs, choose_inputs, pilot
from elmwood._models.auto.stack import Stack, with_scores
from elmwood._models.auto.stacker import Candidate, fit_stack
from elmwood._models.auto.stand_ins import on_grids
from elmwood._models.auto.transforms import InputTransform
from elmwood._tabular.encoders import Role
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_STACKING_ROWS = 5000  # each costs the kernels more than fitting it does
_ADDITIVE_COLUMNS = 80
_GUIDED_COLUMNS = 100
_CROSSED_CELLS = 100_000  # that a model keeps, if it is to be shipped without rows
_RIVAL = 1.1  # an untuned kernel whose error is within this of the additive model's may beat it
_SCORE_NOISE = 2.0
_RARE = 0.01  # a category's indicator that is set less often is no use in a distance

Plan: TypeAlias = tuple[Inputs, Budget]


@dataclass(frozen=True, eq=False)
class Request:
    """What the user asked of a fit."""

    effort: Effort
    roles: Array  # of the features
    sources: Array  # the column that each comes from
    signs: Array  # of their monotone constraints
    pools: Array  # and their places for lone levels
    store_rows: bool


def train(
    problem: Problem, request: Request, rng: np.random.Generator
) -> tuple[Stack, HeldOut, Array]:
    """Return the stack, its held-out outputs for some rows, and a rough size for each feature."""
    workers, effort, roles, signs = problem.workers, request.effort, request.roles, request.signs
    _require_memory(problem, effort.raw.for_width(problem.X.shape[1]))
    data = staged = TrainingRows.of(problem, rng)
    sample = _reference(data, request, rng)
    families = families_for(data.truth, data.has_classes)
    common = np.mean(sample.rows != 0, axis=0) > _RARE
    # Only the additive model, which can hold to a constraint, may see a constrained column.
    usable = ((roles == Role.NUMBER) | (roles == Role.CODE) & common) & (signs == 0)
    effects, n_numbers = None, int(np.count_nonzero(roles == Role.NUMBER))
    if _wants_additive(data, roles):
        pools = None if request.store_rows else request.pools
        spec = Specification(roles, signs, families, None, _ADDITIVE_COLUMNS, effort.passes, pools)
        observations = Observations.of(data.X, data.means, data.distinct, workers)
        first = fit_additive(observations, spec, rng)
        effects = first.effects
        if not request.store_rows:
            effects = effects.thinned(_CROSSED_CELLS, data.X)
        staged = _on_top_of(first, data, rng, workers)
        sizes = effects.deviations(sample.rows[:2000], sample.weights[:2000], workers)
        plans = _plans(staged, request, n_numbers, usable, _hints(sizes, roles), rng, workers)
    else:
        budget = effort.raw.for_width(n_numbers)
        inputs, sizes = choose_inputs(data, sample, usable, None, budget, rng, workers)
        plans = [(inputs, budget)]
    candidates, rows = _kernels(staged, plans, request, rng, workers)
    additive = Candidate("additive", effects, first.held_out[rows]) if effects else None
    if effects and has_trend(effects, roles):  # which any other candidate would flatten
        candidates = [each for each in candidates if each.on_residuals]
    matched = (roles != Role.CODE) & (request.store_rows and not signs.any())
    stack, outputs = fit_stack(candidates, additive, data, rows, families[0].link.name, matched)
    return stack, data.distinct.take(rows).held_out(outputs, data.has_classes), sizes


def _reference(data: TrainingRows, request: Request, rng: np.random.Generator) -> ReferenceSample:
    """Return the rows that transforms learn from. Ranks keep hundreds of their values."""
    sample = draw_reference(data.X, data.weights, rng)
    return sample if request.store_rows else replace(sample, rows=on_grids(sample.rows))


def _on_top_of(
    first: AdditiveFit, data: TrainingRows, rng: np.random.Generator, workers: Workers
) -> TrainingRows:
    """Return the rows as the second stage sees them, given the first's held-out outputs."""
    effects, held = first.effects, first.out_of_fold
    X = with_scores(data.X, effects, held)
    if not data.has_classes:
        return replace(data, X=X, base=held, judged=first.held_out)
    # A held-out score lies a little below its neighbours' where the row's own target is high, and
    # kernels would read the target from that. Noise of more than that size hides it.
    spreads = (held - effects.outputs(data.X, workers)).std(axis=0)
    order = np.argsort(held[:, 0])  # so that the rows' own order does not matter
    X[order, -len(spreads) :] += rng.normal(0, _SCORE_NOISE * spreads, held.shape)
    base, judged = (2 * effects.link.mean(each) - 1 for each in (held, first.held_out))
    return replace(data, X=X, base=base, judged=judged)


def _kernels(
    data: TrainingRows,
    plans: list[Plan],
    request: Request,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[list[Candidate], Array]:
    """Return the second stage's candidates, and the rows that all have held-out outputs for."""
    rows = data.distinct.sample(_STACKING_ROWS if plans else HELD_OUT_ROWS, rng)[0]
    n_scores = data.X.shape[1] - len(request.sources)  # which count as one more column
    sources = None if request.store_rows else np.append(request.sources, np.full(n_scores, -1))
    fitted = [
        each
        for plan in plans
        for each in kernel_candidates(data, *plan, sources, rows, rng, workers)
    ]
    known = np.all([np.ones(len(rows), bool), *(each for _, each in fitted)], axis=0)
    return [replace(c, held_out=c.held_out[known]) for each, _ in fitted for c in each], rows[known]


def _wants_additive(data: TrainingRows, roles: Array) -> bool:
    """Its cost grows with the outputs, and among many classes only categories repay it."""
    return len(data.unit) <= (30 if (roles == Role.LEVEL).any() else 5)


def _hints(sizes: Array, roles: Array) -> Array:
    """Weight each feature by the root of its effect's size. Codes go by the feature after them."""
    own = np.flatnonzero(roles != Role.CODE)
    return np.sqrt(sizes[own[np.searchsorted(own, np.arange(len(roles)))]] / (sizes.max() or 1))


def _plans(
    data: TrainingRows,
    request: Request,
    n_numbers: int,
    usable: Array,
    hints: Array,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Plan]:
    """Return the sets of kernels worth fitting, on rows that end in the additive scores."""
    if request.signs.any() and not usable.any():
        return []
    sample, effort = _reference(data, request, rng), request.effort
    # The scores tell where a class is in doubt. They only blur a regression's kernels, a
    # constrained column moves them, and they have seen the rest of their row's fold.
    helpful = data.has_classes and not (request.signs.any() or data.distinct.folds)
    scores = np.full(len(data.unit), helpful)
    every, raw = np.append(usable, scores), np.append(usable, scores & False)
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
    if not min(mixed, helped) < 1 - effort.least_gain:
        return []
    plans, is_misled = [], 1 - mixed > 2 * (1 - helped)  # by columns that only work together
    if alone < _RIVAL or is_misled or effort.both:
        budget = effort.raw.for_width(n_numbers)
        plans.append((choose_inputs(data, sample, raw, weights, budget, rng, workers)[0], budget))
    if effort.both or not plans:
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
