"""The additive model from end to end: main effects, the link, pairs, and held-out outputs."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood._core.backends.histograms import grid_sums
from elmwood._models.additive.axes import Frequency, Term
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.evidence import (
    INTERCEPT_VARIANCE,
    State,
    cross_fitted,
    maximise_evidence,
)
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._models.additive.links import LINKS, Link, Log
from elmwood._models.additive.monotone import straighten
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.terms import (
    Design,
    choose_axes,
    choose_pairs,
    main_layer,
    without_lone_levels,
)
from elmwood._models.additive.trends import with_trends
from elmwood._utils.blas import limit_blas
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_MAIN_ROUNDS, _PAIR_ROUNDS = 4, 3
_SHARES = (1 / 4, 1 / 16, 1 / 64)  # of an observation, that a row may count for
_FEWEST_OBSERVATIONS = 15


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    """The model, and each row's outputs from fits without it."""

    effects: Effects
    crossed: Array  # by random folds, and so the nearest to this model's own on new rows
    held_out: Array  # by the rows' own folds, if they have any


def fit_additive(data: Observations, design: Design, rng: np.random.Generator) -> AdditiveFit:
    """Fit the model. Rows that depend on one another count for as much as their folds bear out."""
    if not data.folds:
        effects, crossed = _fit(data, design, rng)
        return AdditiveFit(effects, crossed, crossed)
    error, outputs = _by_folds(best := data, design, rng)
    for share in (each for each in _SHARES if each * data.weights.sum() >= _FEWEST_OBSERVATIONS):
        fewer = replace(data, weights=share * data.weights, removed=share * data.removed)
        if (found := _by_folds(fewer, design, rng))[0] > 0.995 * error:
            break
        (error, outputs), best = found, fewer
    effects, crossed = _fit(best, design, rng)
    return AdditiveFit(effects, crossed, np.where(np.isnan(outputs), crossed, outputs))


def _by_folds(data: Observations, design: Design, rng: np.random.Generator) -> tuple[float, Array]:
    """Return the squared error and the outputs of whole refits, which choose their own pairs."""
    outputs, error = np.full(data.Y.shape, np.nan), 0.0
    for train, test in data.folds or ():
        known = data.take(train)
        is_zero = "log" in design.links and not known.Y.any()
        effects = _fit(known, replace(design, links=("identity",)) if is_zero else design, rng)[0]
        found = outputs[test] = effects.outputs(data.X[test], data.workers)
        link = LINKS[effects.link]
        misses = (found if link.has_noise else link.mean(found)) - data.Y[test]
        sizes = np.maximum(abs(data.Y).max(axis=0), 1e-300)
        error += data.weights[test] @ np.square(misses / sizes).sum(axis=1)
    return error, outputs


def _fit(data: Observations, design: Design, rng: np.random.Generator) -> tuple[Effects, Array]:
    n_rows, data = len(data.X), without_lone_levels(data, design)
    require_memory(
        n_rows * (24.0 * min(data.X.shape[1], design.n_columns) + 160 * data.Y.shape[1]),
        f"The additive model on {n_rows:,} rows and {data.Y.shape[1]:,} outputs",
        "Use ELMClassifier or ELMRegressor, whose memory does not grow with the rows.",
    )
    n_folds = n_rows if n_rows <= 64 else 8 if n_rows < 200_000 else 4
    folds = rng.permutation(n_rows) % n_folds
    with limit_blas(1):  # the products are short, and its threads would fight the passes'
        starts = [_start(data, LINKS[name]) for name in design.links]
        axes = choose_axes(data, design, rng)
        layer = main_layer(data, axes, design, starts[0], rng)
        fits = [_main_fit(layer, each, design.signs, rng) for each in starts]
        state = (
            fits[0]
            if len(fits) == 1
            else min(fits, key=lambda each: _error(data, layer, each, folds))
        )
        del fits, starts
        for _ in range(design.passes):
            if isinstance(state.link, Log):
                state = _matched(state)
            parts, variances = choose_pairs(
                data, _effects(data, layer, state, design.signs), state, axes, design, rng
            )
            if not parts and not isinstance(state.link, Log):
                break
            layer = AdditiveLayer([*layer.parts, *parts], data.X, data.workers)
            state = maximise_evidence(
                layer, _widened(state, layer, variances), _PAIR_ROUNDS, design.signs, rng
            )
        effects = _effects(data, layer, state, design.signs)
        scores = cross_fitted(layer, state, folds, data.removed, data.copies)
    return with_trends(effects, data, design.roles), effects.finished(
        data.in_units(state.link, scores)
    )


def _start(data: Observations, link: Link) -> State:
    """Return the fit of a constant."""
    origin, unit = data.scaling(link)
    Y = (data.Y / unit - origin / unit)[:, None]
    mean = np.average(Y, axis=0, weights=data.weights)
    coef = link.scores(mean if link.has_noise else mean.clip(1e-6, 1 - 1e-6))[None]
    scores = np.repeat(coef, len(Y), axis=0)
    state = State(link, Y, data.weights, coef, np.array([INTERCEPT_VARIANCE]), 1.0, scores)
    return replace(state, noise=state.noise_at(link.expand(scores, Y)))


def _main_fit(layer: AdditiveLayer, start: State, signs: Array, rng: np.random.Generator) -> State:
    variances = np.full(layer.spectra.shape[0] - 1, 0.04)
    if start.link.has_noise:  # half of the targets' variance is taken for noise
        start = replace(start, noise=start.noise / 2)
        # The variance of a large category's levels is slow to rise, and quick to fall.
        dense = (layer.spectra @ layer.in_dense_term)[1:] > 0
        variances = start.noise * np.where(dense, 0.02, 0.4)
    return maximise_evidence(layer, _widened(start, layer, variances), _MAIN_ROUNDS, signs, rng)


def _widened(state: State, layer: AdditiveLayer, variances: Array) -> State:
    """Return the same fit on a layer that has more terms, whose groups start at these variances."""
    coef = np.pad(state.coef, ((0, layer.edges[-1] - len(state.coef)), (0, 0), (0, 0)))
    return replace(state, coef=coef, variances=np.append(state.variances, variances))


def _matched(state: State) -> State:
    assert isinstance(state.link, Log)
    link = state.link.matching(np.exp(state.scores.ravel()), state.Y.ravel(), state.weights)
    state = replace(state, link=link)
    return replace(state, noise=state.noise_at(link.expand(state.scores, state.Y)))


def _error(data: Observations, layer: AdditiveLayer, state: State, folds: Array) -> float:
    """Return the held-out squared error, in units of the largest target."""
    scores = cross_fitted(layer, state, folds, data.removed, data.copies).clip(
        state.scores.min(), state.scores.max()
    )
    mean = np.maximum(state.link.mean(data.in_units(state.link, scores)), 0)
    return float(data.weights @ np.square((mean - data.Y)[:, 0] / data.Y.max()))


def _effects(data: Observations, layer: AdditiveLayer, state: State, signs: Array) -> Effects:
    """Return the model in the targets' units, without the terms that were switched off."""
    link, cuts = state.link, layer.grids.edges[1:-1]
    at_nodes = layer.at_nodes(state.coef)[:, 0]
    shares = grid_sums(layer.grids, data.weights / data.weights.sum(), data.workers)
    straighten(layer, at_nodes, shares, signs)
    tables, intercept = dict[Term, Array](), np.zeros(at_nodes.shape[1])
    for part, values, share in zip(
        layer.parts, np.split(at_nodes, cuts), np.split(shares, cuts), strict=True
    ):
        intercept += (mean := share @ values)
        if part.term and isinstance(axis := part.term[0], Frequency):
            tables[axis.levels,] += np.column_stack(
                [axis.along(axis.counts, each) for each in (values - mean).T]
            )
        else:
            tables[part.term] = values - mean
    tables = {term: values for term, values in tables.items() if term and values.any()}
    values = np.concatenate([at_nodes[:0], *tables.values()])
    bounds = np.repeat([[-np.inf], [np.inf]], len(intercept), axis=1)
    if isinstance(link, Log):  # a row that is far out in several columns would get an absurd mean
        bounds = data.in_units(
            link, np.array([state.scores.min(axis=0)[0], state.scores.max(axis=0)[0]])
        )
    elif link.has_noise:
        values *= data.scaling(link)[1]
        bounds[0, data.Y.min(axis=0) >= 0] = 0
    return Effects(tuple(tables), values, data.in_units(link, intercept), link.name, bounds)
