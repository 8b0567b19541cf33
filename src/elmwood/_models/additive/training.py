"""The additive model from end to end: main effects, the link, pairs, and out-of-fold outputs."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from elmwood._core.backends.histograms import grid_outputs, grid_sums
from elmwood._core.glm.evidence import State, maximise_evidence, without_each_fold
from elmwood._core.glm.links import Link
from elmwood._core.glm.losses import LEAST_MEAN, LEAST_SQUARES, Family, Tweedie
from elmwood._models.additive.all_rows import AllRows, all_rows
from elmwood._models.additive.axes import Frequency, Knots, Levels, Term, Words, as_new_rows
from elmwood._models.additive.effects import Effects, Support
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._models.additive.monotone import make_monotone, steps_along
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.terms import (
    Specification,
    choose_axes,
    choose_pairs,
    counters_in,
    informative_axes,
    main_layer,
    without_lone_levels,
)
from elmwood._models.additive.totals import balancing_factors
from elmwood._models.additive.trends import with_trends
from elmwood._models.additive.uncertainty import effect_variances
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_MAIN_ROUNDS, _PAIR_ROUNDS, _WHOLE_ROUNDS = 4, 3, 3
_FOLDS = 8
_SHARES = (1 / 4, 1 / 16, 1 / 64)  # of an observation, that a row may count for
_FEWEST_OBSERVATIONS = 15
_GAIN = 0.995  # a smaller share must lower the error to this part of it


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """The model, and each row's outputs from fits without it."""

    effects: Effects
    out_of_fold: Array  # by random folds, and so the nearest to this model's own on new rows
    held_out: Array  # by the rows' own folds, if they have any


def fit_additive(data: Observations, spec: Specification, rng: np.random.Generator) -> AdditiveFit:
    """Fit the model. Rows that depend on one another count for as much as their folds bear out."""
    if not data.folds:
        effects, out_of_fold = _fit(data, spec, rng)
        return AdditiveFit(effects, out_of_fold, out_of_fold)
    tried = [_by_folds(best := data, spec, rng)]
    for share in (each for each in _SHARES if each * data.weights.sum() >= _FEWEST_OBSERVATIONS):
        fewer = replace(data, weights=share * data.weights, removed=share * data.removed)
        tried.append(_by_folds(fewer, spec, rng))
        if tried[-1][0].sum() > _GAIN * tried[-2][0].sum():
            break
        best = fewer
    effects, out_of_fold = _fit(best, spec, rng)
    errors, held_out = np.array([each for each, _ in tried]), out_of_fold.copy()
    for k, (_, test) in enumerate(data.folds):  # each takes the share that the others favour
        others = np.delete(errors, k, axis=1).sum(axis=1)
        held_out[test] = tried[np.argmin(others / _GAIN ** np.arange(len(tried)))][1][test]
    return AdditiveFit(effects, out_of_fold, held_out)


def fit_effects(data: Observations, spec: Specification, rng: np.random.Generator) -> Effects:
    """Fit the model alone, for a caller that validates it in its own way."""
    return _fit(data, spec, rng, validates=False)[0]


def _by_folds(
    data: Observations, spec: Specification, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return each fold's squared error, and the outputs, of refits that choose their own pairs."""
    outputs, totals = np.full(data.Y.shape, np.nan), []
    sizes = np.maximum(abs(data.Y).max(axis=0), 1e-300)
    spec = replace(spec, total_weight=None)
    for train, test in data.folds or ():
        known = data.take(train)
        is_zero = not (known.Y.any() or spec.families[0].link.gives_logits)
        own = replace(spec, families=(LEAST_SQUARES,)) if is_zero else spec
        effects = fit_effects(known, own, rng)
        outputs[test] = effects.outputs(data.X[test], data.workers)
        errors = effects.link.mean_of_outputs(outputs[test]) - data.Y[test]
        totals.append(data.weights[test] @ np.square(errors / sizes).sum(axis=1))
    return np.array(totals), outputs


def _fit(
    data: Observations, spec: Specification, rng: np.random.Generator, validates: bool = True
) -> tuple[Effects, Array]:
    """Return the model and its out-of-fold outputs."""
    n_rows, data = len(data.X), without_lone_levels(data, spec)
    require_memory(
        n_rows * (24.0 * data.X.shape[1] + 160 * data.Y.shape[1]),
        f"The additive model on {n_rows:,} rows and {data.Y.shape[1]:,} outputs",
        "Use ELMClassifier or ELMRegressor, whose memory does not grow with the rows.",
    )
    n_folds = n_rows if n_rows <= 64 else _FOLDS if n_rows < 200_000 or data.whole else 4
    folds = rng.permutation(n_rows) % n_folds
    with data.workers.standing_by(), ExitStack() as stack:
        every, counters = choose_axes(data, spec, rng), counters_in(data.X, spec.roles, data.share)
        axes = [axis for axis in every if axis.column not in counters] or every
        layer, state = _main_effects(data, axes, spec, folds, rng)
        others = [axis for axis in every if axis not in axes]
        if needed := informative_axes(data, state, others, rng):
            axes = [axis for axis in every if axis in axes or axis in needed]
            layer, state = _main_effects(data, axes, spec, folds, rng)
        refined = state.refined()
        effects = _effects(data, layer, refined, spec.signs)
        pairs, variances = choose_pairs(data, effects, refined, axes, spec, rng)
        if pairs or refined is not state:
            layer = AdditiveLayer([*layer.parts, *pairs], data.X, data.workers)
            state, steps = refined.widened(layer, variances), steps_along(layer, spec.signs)
            state = maximise_evidence(layer, state, _PAIR_ROUNDS, rng, steps)
            effects = _effects(data, layer, state, spec.signs)
        if data.whole:
            rows = stack.enter_context(all_rows(data, layer, state))
            steps, data = steps_along(layer, spec.signs), replace(data, removed=rows.removed)
            state = maximise_evidence(layer, rows.resumed(state, layer), _WHOLE_ROUNDS, rng, steps)
            folds %= int(np.ceil(_FOLDS * data.share))  # each leaves the usual share of the table
        if spec.total_weight or data.whole:
            effects = _effects(data, layer, state, spec.signs, spec.total_weight or 0)
        scores = _out_of_fold(data, layer, state, folds) if validates else state.scores[:, 0]
        out_of_fold = effects.finished(_in_units(data, state, scores))
        if (factors := _balancing(data, layer, state, effects)) is not None:
            effects, out_of_fold = effects.times(factors), factors * out_of_fold
    return with_trends(effects, data, spec.roles), out_of_fold


def _balancing(
    data: Observations, layer: AdditiveLayer, state: State, effects: Effects
) -> Array | None:
    """Return what makes amounts add up to their total, unless that is left to the caller."""
    link, rows = effects.link, state.response
    if isinstance(rows, AllRows) and data.whole and not link.gives_logits:
        _, factor, shift = state.family.standardise(data.Y, data.weights)
        finish = partial(_finished, link, factor, shift, effects.bounds)
        wanted, found = rows.totals(layer.at_nodes(state.coef)[:, 0], finish)
        if link.multiplies:
            wanted = wanted * np.exp(shift)
        else:
            wanted = factor * wanted + rows.at_nodes[0] * shift
        is_amount = (data.Y.min(axis=0) >= 0) & (found > 0)
        wanted = data.whole.surplus * wanted
        return np.divide(wanted, found, out=np.ones(len(found)), where=is_amount)
    if not link.multiplies:
        return None
    own = effects.finished(_in_units(data, state, state.scores[:, 0]))
    return balancing_factors(own, data.Y, data.weights)


def _finished(link: Link, factor: Array, shift: Array, bounds: Array, scores: Array) -> Array:
    return link.outputs((factor * scores + shift).clip(*bounds))


def _constant(data: Observations, family: Family) -> State:
    return State.constant(family, family.standardise(data.Y, data.weights)[0], data.weights)


def _in_units(data: Observations, state: State, scores: Array) -> Array:
    """Return scores of the standardised targets as those of the targets themselves."""
    _, factor, shift = state.family.standardise(data.Y, data.weights)
    return factor * scores + shift


def _main_effects(
    data: Observations,
    axes: list[Knots | Levels],
    spec: Specification,
    folds: Array,
    rng: np.random.Generator,
) -> tuple[AdditiveLayer, State]:
    """Fit each family, and return the fit with the least out-of-fold squared error."""
    layer = main_layer(data, axes, spec, _constant(data, spec.families[0]), rng)
    steps = steps_along(layer, spec.signs)

    def fitted(family: Family) -> State:
        state, variances = _constant(data, family), np.full(layer.spectra.shape[0] - 1, 0.04)
        if family.loss.has_dispersion:  # half of the targets' variance is taken for noise
            state = replace(state, dispersion=state.dispersion / 2)
            # The variance of a large category's levels is slow to rise, and quick to fall.
            dense = (layer.spectra @ layer.in_dense_term)[1:] > 0
            variances = state.dispersion * np.where(dense, 0.02, 0.4)
        return maximise_evidence(layer, state.widened(layer, variances), _MAIN_ROUNDS, rng, steps)

    def error(state: State) -> float:
        scores = _out_of_fold(data, layer, state, folds)
        scores = _in_units(data, state, scores.clip(state.scores.min(), state.scores.max()))
        mean = np.maximum(state.family.link.mean(scores), 0)
        return float(data.weights @ np.square((mean - data.Y)[:, 0] / data.Y.max()))

    fits = list(map(fitted, spec.families))
    return layer, min(fits, key=error) if len(fits) > 1 else fits[0]


def _out_of_fold(data: Observations, layer: AdditiveLayer, state: State, folds: Array) -> Array:
    """Return each row's scores from a fit without its fold, in which its level may be pooled."""
    leaving = np.maximum(1, data.copies * data.removed / np.maximum(data.weights, 1e-300))
    count = partial(data.counts, with_copies=True)
    grids = as_new_rows([each.term for each in layer.parts], layer.grids, count, leaving)
    out = np.zeros_like(state.scores[:, 0])
    for left, coef, scores in without_each_fold(layer, state, folds, data.removed):
        if grids is not layer.grids:
            scores = grid_outputs(grids, layer.at_nodes(coef), layer.workers)
        out[left.any(axis=1)] = scores[left]
    return out


def _effects(
    data: Observations, layer: AdditiveLayer, state: State, signs: Array, total_weight: float = 0
) -> Effects:
    """Return the model in the targets' units, without the terms that were switched off."""
    link, cuts = state.family.link, layer.grids.edges[1:-1]
    at_nodes = layer.at_nodes(state.coef)[:, 0]
    if isinstance(rows := state.response, AllRows):
        shares = rows.at_nodes / rows.at_nodes[0]
        total_weight *= rows.at_nodes[0] / data.weights.sum()
    else:
        shares = grid_sums(layer.grids, data.weights / data.weights.sum(), data.workers)
    make_monotone(layer, at_nodes, shares, signs)
    variances = effect_variances(layer, state, shares) if total_weight else 0 * shares
    # Each table has a column for each output, then the variance and the share of the weight.
    tables, intercept = dict[Term, Array](), np.zeros(at_nodes.shape[1])
    whole = np.column_stack([at_nodes, variances, shares])
    for part, table in zip(layer.parts, np.split(whole, cuts), strict=True):
        axis = part.term[0] if part.term else None
        intercept += (mean := table[:, -1] @ table[:, :-2])
        table[: 1 if isinstance(axis, Words) else None, :-2] -= mean
        if isinstance(axis, Frequency):
            own = [axis.along(axis.counts, each) for each in table[:, :-1].T]
            tables[axis.levels,][:, :-1] += np.column_stack(own)
        else:
            tables[part.term] = table
    tables = {term: table for term, table in tables.items() if not term or table[:, :-2].any()}
    whole = np.concatenate(list(tables.values()))
    _, factor, shift = state.family.standardise(data.Y, data.weights)
    bounds = np.repeat([[-np.inf], [np.inf]], len(intercept), axis=1)
    if link.multiplies:  # a row that is far out in several columns would get an absurd mean
        bounds = np.array([state.scores.min(axis=0)[0], state.scores.max(axis=0)[0]]) + shift
    elif not link.gives_logits:
        least = LEAST_MEAN * factor[0] if isinstance(state.family.loss, Tweedie) else 0
        bounds[0, data.Y.min(axis=0) >= 0] = least
    errors = np.sqrt(whole[:, -2:-1]) * np.broadcast_to(factor, len(intercept))
    support = Support(errors, total_weight * whole[:, -1]) if total_weight else None
    values, intercept = factor * whole[1:, :-2], factor * intercept + shift
    return Effects(tuple(tables)[1:], values, intercept, link, bounds, support)
