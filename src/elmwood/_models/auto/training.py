"""AutoELM's fit, from top to bottom: the additive model, local kernels, and their stack."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.estimator.nested import blended, needs_nesting, nested_outputs
from elmwood._core.features.samples import subsample
from elmwood._core.ridge.problem import Problem
from elmwood._core.validation.held_out import HeldOut
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.terms import Specification
from elmwood._models.additive.totals import balancing_factors
from elmwood._models.additive.training import AdditiveFit, fit_additive
from elmwood._models.additive.trends import has_trend
from elmwood._models.auto.candidates import kernel_candidates
from elmwood._models.auto.effort import Budget, Options
from elmwood._models.auto.planning import (
    KernelPlan,
    plan_alone,
    plan_on_top,
    usable_features,
    without_idle_counters,
)
from elmwood._models.auto.rows import HeldOutSample, TrainingRows
from elmwood._models.auto.stack import Stack, TwoStages, with_scores
from elmwood._models.auto.stacker import Candidate, fit_stack, merged
from elmwood._tabular.encoders import Role
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_CROSSED_CELLS = 100_000  # that a model keeps, if it is to be shipped without rows
_BALANCING_ROWS = 100_000
_SCORE_NOISE = 2.0  # in deviations of a row's out-of-fold score from its own


@dataclass(frozen=True, eq=False)
class AutoFit:
    """The stack, its held-out outputs for some rows, and a rough importance of each feature."""

    stack: Stack
    held_out: HeldOut
    sizes: Array
    scored: HeldOut | None = None  # as a `Fit` has them


def fit_auto(problem: Problem, options: Options, rng: np.random.Generator) -> AutoFit:
    """Fit the stack. Where its own held-out outputs would flatter it, do so by folds as well."""
    _require_memory(problem, options.effort.searched.for_width(problem.X.shape[1]))
    data = TrainingRows.of(problem, rng)
    fit = _fit_stages(data, options, rng, problem.workers)
    has_kernels = fit.stack.is_sampled
    is_refitted = data.distinct.folds and not has_kernels  # the additive stage has seen to it
    if is_refitted or not needs_nesting(problem, data.distinct, len(options.encoding.columns)):
        return fit

    # A flattered additive model leaves kernels nothing to add, so a plain one gets another chance.
    first, plain, is_plain_tried = fit.stack.terms[0], options, False
    if isinstance(first, TwoStages):
        plain = without_idle_counters(options, data, first.effects)
        is_plain_tried = (
            len(data.X) <= options.effort.plain_rows
            and not options.loss.power
            and bool(usable_features(data, plain).any())
            and not has_trend(first.effects, options.encoding.roles)
        )

    def members(
        known: Problem, rng: np.random.Generator, stack: Stack | None = None
    ) -> list[Stack]:
        rows, workers = data if stack else TrainingRows.of(known, rng), known.workers
        own = replace(options, loss=options.loss.for_part(rows.truth))
        stack = stack or _fit_stages(rows, own, rng, workers, has_kernels).stack
        found = [stack.additive_alone()] if isinstance(first, TwoStages) else []
        found += [stack] if has_kernels else []
        found += [_plain_kernel(rows, plain, rng, workers)] if is_plain_tried else []
        return [replace(each, floor=None) for each in found]

    nested = nested_outputs(problem, data.distinct, members, rng)
    if options.loss.power:  # least squares would not weigh them as the loss does
        outputs = fit.stack.floored(nested.outputs[:, -1])
        return AutoFit(fit.stack, replace(nested, outputs=outputs), fit.sizes)
    blend, held_out = blended(problem, nested)
    stack = replace(merged(members(problem, rng, fit.stack), blend), floor=fit.stack.floor)
    return AutoFit(stack, replace(held_out, outputs=stack.floored(held_out.outputs)), fit.sizes)


def _fit_stages(
    data: TrainingRows,
    options: Options,
    rng: np.random.Generator,
    workers: Workers,
    tries_kernels: bool = True,
) -> AutoFit:
    """Fit both stages, and weigh them by their held-out outputs."""
    # 1. The additive model, and the sets of kernels that promise to improve on it.
    if not (first := _additive_stage(data, options, rng, workers)):
        staged, (plans, sizes) = data, plan_alone(data, options, rng, workers)
    elif tries_kernels:
        staged = _on_top_of(first, data, rng, workers)
        if power := options.loss.power:  # a step of iteratively reweighted least squares
            working = np.maximum(first.out_of_fold[:, 0] / first.out_of_fold.mean(), 0.1) ** -power
            working /= np.average(working, weights=data.weights)
            staged = replace(staged, weights=data.weights * working, removed=data.removed * working)
        options = without_idle_counters(options, data, first.effects)
        plans, sizes = plan_on_top(staged, first.effects, options, rng, workers)
    else:
        staged, plans, sizes = data, [], np.zeros(0)

    # 2. Those kernels, in overlapping cells.
    sample = HeldOutSample.of(data, first.held_out if first else None, bool(plans), rng)
    kernels, rows = _kernel_stage(staged, plans, sample.rows, options, rng, workers)
    if first and has_trend(first.effects, options.encoding.roles):
        kernels = [each for each in kernels if each.on_residuals]  # any other would flatten it

    # 3. The stack.
    additive = Candidate("additive", first.effects, first.held_out[rows]) if first else None
    weighted = replace(data, weights=data.weights * sample.shares)
    stack, outputs = fit_stack(kernels, additive, weighted, rows, options.loss.power)
    if data.whole and stack.is_sampled and not data.has_classes:
        # The additive model has the table's total, and so guides better than the sample's targets.
        some = subsample(len(data.X), None, _BALANCING_ROWS, rng)
        found, wanted = (s.outputs(data.X[some], workers) for s in (stack, stack.additive_alone()))
        factors = balancing_factors(found, wanted, data.weights[some])
        factors[data.truth.min(axis=0) < 0] = 1
        stack, outputs = stack.times(factors), factors * outputs
    held_out, scored = sample.held_out(data, rows, outputs)
    if first and not stack.is_sampled:  # which has outputs for every row
        scored = data.distinct.all_held_out(stack.of_additive(first.held_out), data.has_classes)
    return AutoFit(stack, held_out, sizes, scored)


def _plain_kernel(
    data: TrainingRows, options: Options, rng: np.random.Generator, workers: Workers
) -> Stack:
    """Fit one kernel that weighs every column alike."""
    budget = replace(options.effort.searched, rounds=0, kernels=("exponential", "rbf"), n_kernels=1)
    options = replace(options, effort=replace(options.effort, searched=budget))
    plans, _ = plan_alone(data, options, rng, workers)
    rows, _ = data.distinct.sample(len(data.X), rng)
    kernels, rows = _kernel_stage(data, plans, rows, options, rng, workers)
    return fit_stack(kernels, None, data, rows)[0]


def _additive_stage(
    data: TrainingRows, options: Options, rng: np.random.Generator, workers: Workers
) -> AdditiveFit | None:
    """Fit it, unless there are many classes, among which only categories repay its cost."""
    roles = options.encoding.roles
    if len(data.unit) > (30 if (roles == Role.LEVEL).any() else 5) and not data.whole:
        return None  # but it alone can learn from rows beyond a sample
    families = options.loss.families(data.truth, data.has_classes)
    pools = None if options.store_rows else options.encoding.pools
    spec = Specification(roles, options.signs, families, pools, takes_lines=False)
    rows = Observations.of(data.X, data.means, data.distinct, workers, data.whole)
    fit = fit_additive(rows, spec, rng)
    if options.store_rows:
        return fit
    return replace(fit, effects=fit.effects.thinned(_CROSSED_CELLS, data.X))


def _on_top_of(
    first: AdditiveFit, data: TrainingRows, rng: np.random.Generator, workers: Workers
) -> TrainingRows:
    """Return the rows as the kernels see them: with the additive model's out-of-fold scores."""
    effects, outputs = first.effects, first.out_of_fold
    X = with_scores(data.X, effects, outputs)
    if not data.has_classes:
        return replace(data, X=X, base=outputs, base_held_out=first.held_out)
    # Such a score lies a little below its neighbours' where the row's own target is high, and
    # kernels would read the target from that. Noise of more than that size hides it.
    spreads = (outputs - effects.outputs(data.X, workers)).std(axis=0)
    order = np.argsort(outputs[:, 0])  # so that the rows' own order does not matter
    X[order, -len(spreads) :] += rng.normal(0, _SCORE_NOISE * spreads, outputs.shape)
    base, held_out = (2 * effects.link.mean(each) - 1 for each in (outputs, first.held_out))
    return replace(data, X=X, base=base, base_held_out=held_out)


def _kernel_stage(
    data: TrainingRows,
    plans: list[KernelPlan],
    rows: Array,
    options: Options,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[list[Candidate], Array]:
    """Return the candidates, and those of these rows that all have held-out outputs for."""
    sources = options.encoding.sources
    sources = np.append(sources, np.full(data.X.shape[1] - len(sources), -1))  # the scores are one
    shuffled = None if options.store_rows else sources
    candidates, known = list[Candidate](), np.ones(len(rows), bool)
    for plan in plans:
        for found, covered in kernel_candidates(data, plan, shuffled, rows, rng, workers):
            candidates += found
            known &= covered
    return [replace(each, held_out=each.held_out[known]) for each in candidates], rows[known]


def _require_memory(problem: Problem, budget: Budget) -> None:
    n_rows, n_outputs = problem.Y.shape
    copies = budget.n_kernels * budget.cell_rows / budget.own_rows  # of each row's output weights
    require_memory(
        problem.X.nbytes + n_rows * (250 + 8 * n_outputs * (4 + 3 * copies)),
        f"AutoELM on {n_rows:,} rows and {n_outputs:,} outputs",
        "Use ELMClassifier or ELMRegressor, whose memory does not grow with the rows.",
    )
