"""Deciding which sets of kernels are worth fitting, and in which coordinates."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import ReferenceSample, draw_reference
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.terms import counters_in
from elmwood._models.auto.effort import Budget, Options
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.search import Inputs, choose_inputs, pilot
from elmwood._models.auto.stand_ins import on_grids
from elmwood._models.auto.transforms import InputTransform
from elmwood._tabular.encoders import Role
from elmwood._utils.types import Array

_GUIDED_COLUMNS = 100
_RIVAL = 1.1  # an untuned kernel whose error is within this of the additive model's may beat it


@dataclass(frozen=True, eq=False)
class KernelPlan:
    """The coordinates of a set of kernels, and what it may spend."""

    inputs: Inputs
    budget: Budget


def plan_alone(
    data: TrainingRows, options: Options, rng: np.random.Generator, workers: Workers
) -> tuple[list[KernelPlan], Array]:
    """Search for the columns' scaling and weights. Also returns how much each matters."""
    budget = options.effort.searched.for_width(int((options.encoding.roles == Role.NUMBER).sum()))
    sample, usable = _reference(data, options, rng), usable_features(data, options)
    inputs, sizes = choose_inputs(data, sample, usable, budget, rng, workers)
    return [KernelPlan(inputs, budget)], sizes


def plan_on_top(
    data: TrainingRows,
    effects: Effects,
    options: Options,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[list[KernelPlan], Array]:
    """Do the same for rows that end in an additive model's scores, if a pilot backs any kernel.

    That model's effects guide the columns' weights, unless a search promises more.
    """
    sample, usable = _reference(data, options, rng), usable_features(data, options)
    effort = options.effort
    rows = sample.rows[:2000, : len(options.signs)]
    sizes = effects.deviations(rows, sample.weights[:2000], workers)
    if not usable.any() and (options.signs.any() or options.idle):
        return [], sizes
    guided = _guided(data, sample, sizes, options)
    plain = InputTransform.of(sample, "standard", usable)
    guided_error, _ = pilot(data, guided.for_kernel("laplacian"), "laplacian", rng, workers)
    plain_error, error_alone = pilot(data, plain, "exponential", rng, workers)
    if not min(guided_error, plain_error) < 1 - effort.least_gain:
        return [], sizes
    # Effects are no guide to columns that only work together, where a plain kernel saves far more.
    needs_search = error_alone < _RIVAL or 1 - plain_error > 2 * (1 - guided_error)
    plans = plan_alone(data, options, rng, workers)[0] if needs_search or effort.both else []
    if not needs_search or effort.both:
        plans.append(KernelPlan(guided, effort.guided))
    return plans, sizes


def without_idle_counters(options: Options, data: TrainingRows, effects: Effects) -> Options:
    """Keep from the kernels any column that numbers the rows, unless it has an effect."""
    used = {column for axis in effects.axes for column in axis.columns}
    share = data.distinct.copies.sum() / data.whole.n_rows if data.whole else 1.0
    counters = counters_in(data.X, options.encoding.roles, share)
    return replace(options, idle=tuple(set(counters) - used))


def _reference(data: TrainingRows, options: Options, rng: np.random.Generator) -> ReferenceSample:
    """Return the rows that transforms learn from. Ranks keep hundreds of their values."""
    sample = draw_reference(data.X, data.weights, rng)
    return sample if options.store_rows else replace(sample, rows=on_grids(sample.rows))


def usable_features(data: TrainingRows, options: Options) -> Array:
    """Tell which features measure distance. Only the additive model can hold to a constraint."""
    usable = np.isin(options.encoding.roles, [Role.NUMBER, Role.CODE]) & (options.signs == 0)
    usable[list(options.idle)] = False
    return np.pad(usable, (0, data.X.shape[1] - len(usable)))


def _guided(data: TrainingRows, sample: ReferenceSample, sizes: Array, options: Options) -> Inputs:
    """Weight each feature by the root of its effect's size, and add a classifier's scores."""
    # A category's or a date's codes go by the feature after them, which has the effect.
    own = np.flatnonzero(options.encoding.roles != Role.CODE)
    sizes = sizes[own[np.searchsorted(own, np.arange(len(sizes)))]] / (sizes.max() or 1)
    # The scores tell where a class is in doubt. They only blur a regression's kernels, a
    # constrained column moves them, and they have seen the rest of their row's fold.
    used, n_scores = usable_features(data, options), len(data.unit)
    used[-n_scores:] = data.has_classes and not (options.signs.any() or data.distinct.folds)
    weights = used * np.sqrt(np.append(sizes, np.full(n_scores, 1 / n_scores)))
    weights[np.argsort(-weights, kind="stable")[_GUIDED_COLUMNS:]] = 0
    standard, ranks = (InputTransform.of(sample, kind, used) for kind in ("standard", "ranks"))
    return Inputs(standard.weighted(weights), ranks.weighted(weights))
