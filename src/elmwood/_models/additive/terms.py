"""Which terms the model gets: an axis for each column, its main effect, and the best pairs."""

from dataclasses import dataclass, replace
from itertools import combinations
from math import prod

import numpy as np

from elmwood._core.features.samples import subsample
from elmwood._core.glm.evidence import State
from elmwood._core.glm.losses import Family
from elmwood._models.additive.axes import Cross, Frequency, Knots, Levels, Term, Words
from elmwood._models.additive.census import recounted
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._models.additive.monotone import signs_of
from elmwood._models.additive.neurons import (
    INTERCEPT,
    Neurons,
    is_small,
    main_effect,
    out_of_gram,
    pair_effect,
)
from elmwood._models.additive.observations import Observations
from elmwood._models.additive.screening import pair_terms
from elmwood._tabular.encoders import Role
from elmwood._tabular.encoding import counts_rows
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_KNOTS = 48
_KNOT_ROWS = 20_000
_CURVES, _LINES = 80, 400  # columns that get all their knots, and that join the Gram matrix
_GRAM_LEVELS = 2000  # of all the categories, in that matrix
_PAIRED = 20  # the strongest columns, whose pairs are all tried
_PAIRS = 25  # of small grids, and again of large ones
_COUNTED_LEVELS = 24  # a category with more also has an effect of each level's frequency
_LEAST_GAIN = 3.0  # in log evidence, for a pair or a counter


@dataclass(frozen=True, eq=False)
class Specification:
    """What the model may use."""

    roles: Array  # of the features
    signs: Array  # of their monotone constraints
    families: tuple[Family, ...]  # out-of-fold errors choose among them
    pools: Array | None  # the features' places for lone levels, unless rows may be stored
    n_pairs: int | None = None  # the most; by default 25 grids and as many crosses
    takes_lines: bool = True  # whether columns past those with curves count at all
    total_weight: float | None = None  # of the rows, if the model is to have its `Support`


def without_lone_levels(data: Observations, spec: Specification) -> Observations:
    """Pool the levels that one of these rows alone has. The encoding may have seen more rows."""
    X = data.X
    for k, pool in enumerate(() if spec.pools is None or data.whole else spec.pools):
        if pool >= 0:
            places = X[:, k].astype(np.intp)
            if (lone := (np.bincount(places, data.copies)[places] == 1) & (places < pool)).any():
                X = X.copy("K") if X is data.X else X
                X[lone, k] = pool
    return replace(data, X=X)


def choose_axes(
    data: Observations, spec: Specification, rng: np.random.Generator
) -> list[Knots | Levels]:
    """Return an axis for each feature that varies."""
    rows, axes = subsample(len(data.X), None, _KNOT_ROWS, rng), list[Knots | Levels]()
    for k in map(int, np.flatnonzero(spec.roles <= Role.LEVEL)):
        column, is_level = data.X[:, k], spec.roles[k] == Role.LEVEL
        if is_level and data.whole:
            column = np.flatnonzero(data.whole.counts[k])
        if column.min() == column.max():
            continue
        if is_level:
            pool = -1 if spec.pools is None else int(spec.pools[k])
            axes.append(Levels(k, max(int(column.max()) + 2, pool + 1), pool))
        elif (axis := Knots.at_quantiles(k, column[rows].astype(float), _KNOTS)).size > 1:
            axes.append(axis)
        else:  # it varies in too few rows for the sample
            axes.append(Knots(k, np.array([column.min(), column.max()], float)))
    return axes


def counters_in(X: Array, roles: Array, share: float) -> list[int]:
    """Return the features that number the rows, as a policy number does, in this share of them.

    Such a column follows whatever the table was sorted by. Fitted beside that, the two would get
    large effects that cancel, and so crowd into pairs that later rows cannot bear out.
    """
    is_number = (roles == Role.NUMBER) & (np.append(roles[1:], 0) != Role.TIME)  # and no date
    return [k for k in np.flatnonzero(is_number).tolist() if counts_rows(X[:, k], share)]


def informative_axes(
    data: Observations, state: State, axes: list[Knots | Levels], rng: np.random.Generator
) -> list[Knots | Levels]:
    """Return those of some further columns that would explain what a fit has left."""
    if not axes:
        return []
    gains = data.residuals(state, rng).gains([(axis,) for axis in axes])[0]
    return [axis for axis, gain in zip(axes, gains, strict=True) if gain > _LEAST_GAIN]


def main_layer(
    data: Observations,
    axes: list[Knots | Levels],
    spec: Specification,
    start: State,
    rng: np.random.Generator,
) -> AdditiveLayer:
    """Return the main effects. In a wide table, only the columns that promise most get curves."""
    others = list[Knots | Levels]()
    if len(axes) > _CURVES:
        coarse = [(axis.thinned(8) if isinstance(axis, Knots) else axis,) for axis in axes]
        order = np.argsort(-data.residuals(start, rng).gains(coarse)[0], kind="stable")
        lines = [axes[k] for k in order[_CURVES:] if spec.takes_lines]
        lines = [axis.thinned(2) if isinstance(axis, Knots) else axis for axis in lines]
        small = [axis for axis in lines[: _LINES - _CURVES] if axis.size <= 8]
        axes = [axes[k] for k in order[:_CURVES]] + small
        others = [axis for axis in lines if axis not in small]
    terms: list[Term] = [(axis,) for axis in axes]
    for axis in axes:
        terms += _frequency(axis, data)
    terms += [(axis,) for axis in others]
    terms, left = terms + _texts(data.X, spec.roles), set(others)
    parts, n_levels = [], 0
    for (own,), shares in zip(terms, data.shares(terms), strict=True):
        part = main_effect(own, shares)
        n_levels += part.n_dense * isinstance(own, Levels)
        is_left = own in left or (isinstance(own, Levels) and n_levels > _GRAM_LEVELS)
        parts.append(out_of_gram(part) if is_left else part)
    return AdditiveLayer([INTERCEPT, *parts], data.X, data.workers)


def _texts(X: Array, roles: Array) -> list[Term]:
    """Return a term for each run of a text's slots."""
    runs = np.flatnonzero(np.diff(roles == Role.WORD, prepend=False, append=False)).reshape(-1, 2)
    axes = [Words(a, b - a, int(X[:, a:b].max()) + 1) for a, b in runs.tolist()]
    return [(axis,) for axis in axes if axis.size > 1]


def _frequency(axis: object, data: Observations) -> list[Term]:
    if not isinstance(axis, Levels | Cross) or axis.size <= _COUNTED_LEVELS:
        return []
    return [(counted,)] if (counted := Frequency.of(axis, data.counts(axis))).size > 2 else []


def choose_pairs(
    data: Observations,
    effects: Effects,
    state: State,
    axes: list[Knots | Levels],
    spec: Specification,
    rng: np.random.Generator,
) -> tuple[list[Neurons], Array]:
    """Return the best pairs, and the variances from which their groups start."""
    if spec.n_pairs == 0 or len(axes) < 2:
        return [], np.zeros(0)
    residuals = data.residuals(state, rng)
    few = residuals.X[:: 1 + len(residuals.X) // 3000]
    strengths = effects.deviations(few, np.ones(len(few)), data.workers)
    ranked = sorted(axes, key=lambda axis: -strengths[axis.column])
    pairs = list(combinations(ranked[:_PAIRED], 2))
    numbers = [axis for axis in ranked[:2000] if isinstance(axis, Knots)]
    if len(ranked) > _PAIRED and numbers:
        pairs += [pair for pair in residuals.significant_products(numbers, 20) if pair not in pairs]
    terms = pair_terms(pairs, data.X, None if spec.pools is None else data.copies)
    terms = [term for term in terms if is_small(term) or not any(signs_of(term, spec.signs))]
    gains, variances = residuals.gains(terms)
    counts = [_frequency(term[0], data) if len(term) == 1 else [] for term in terms]
    frequency_gains, _ = residuals.gains([each[0] for each in counts if each])
    gains[[bool(each) for each in counts]] += frequency_gains.clip(0)
    order = [k for k in np.argsort(-gains, kind="stable") if gains[k] > _LEAST_GAIN]
    if spec.n_pairs is None:
        small = [k for k in order if is_small(terms[k])]
        order = small[:_PAIRS] + [k for k in order if k not in small][:_PAIRS]
    order = order[: spec.n_pairs]
    n_nodes = sum(prod(axis.size for axis in terms[k]) for k in order if is_small(terms[k]))
    require_memory(24.0 * n_nodes**2, f"Fitting {len(order):,} pairs", "Lower n_interactions.")
    if data.whole and (crosses := [k for k in order if len(terms[k]) == 1]):
        for k, cross in zip(crosses, recounted(data, [terms[k][0] for k in crosses]), strict=True):
            terms[k], counts[k] = (cross,), _frequency(cross, data)
    parts, starts = list[Neurons](), list[float]()
    for k in order:
        if len(terms[k]) == 2:
            down, across = (residuals.sides[axis] for axis in terms[k])
            own = [pair_effect(terms[k], down, across, signs_of(terms[k], spec.signs))]
        else:
            both = [terms[k], *counts[k]]
            own = list(map(main_effect, (term[0] for term in both), data.shares(both)))
        parts += own
        starts += [variances[k] / len(own[0].spectra)] * len(own[0].spectra)
        starts += [0.01 * state.dispersion] * sum(len(each.spectra) for each in own[1:])
    return parts, np.array(starts)
