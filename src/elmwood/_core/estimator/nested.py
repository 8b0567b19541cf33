"""Nested cross-validation: the whole fit is repeated without each fold, with all of its choices.

A model's own held-out outputs leave a row out of the last solve alone. That row still helped to
choose the columns, the pairs and the penalties, which on a small or wide table is most of the fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, nnls
from scipy.special import logit
from scipy.stats import rankdata

from elmwood._core.functions.function import Function
from elmwood._core.glm.stacking import smoothed, stack_scores
from elmwood._core.ridge.problem import Problem
from elmwood._core.validation.held_out import DistinctRows, HeldOut
from elmwood._core.validation.splits import N_FOLDS
from elmwood._utils.options import draw_seed
from elmwood._utils.progress import track
from elmwood._utils.types import Array

# With fewer events than the first, plus the second for each column, a model's own held-out error
# on real tables is over 5% too low.
_FEW_EVENTS, _EVENTS_A_COLUMN = 400, 20
_ENOUGH_EVENTS = 1000  # once so many are tested, no further fold is fitted
_FEWEST_ROWS = 2 * N_FOLDS
_PRIOR_ROWS = 8.0  # the precision of the prior that the members have equal weights


def needs_nesting(problem: Problem, rows: DistinctRows, n_columns: int) -> bool:
    """Tell whether a fit has too much freedom for its own held-out outputs to be trusted."""
    is_free = _events(problem, rows) < _FEW_EVENTS + _EVENTS_A_COLUMN * n_columns
    return (
        is_free and not problem.whole and rows.observations.sum() >= _FEWEST_ROWS and len(rows) > 1
    )


def _events(problem: Problem, rows: DistinctRows) -> float:
    """Count the observations, of which a class that dominates has no more than the rest."""
    total = rows.observations.sum()
    if problem.classes is None:
        return total
    largest = np.bincount(_targets(problem, rows), rows.observations).max()
    return min(total, 2 * (total - largest))


def _targets(problem: Problem, rows: DistinctRows) -> Array:
    """Return each row's class, as a position, or its first target."""
    Y = problem.Y[rows.indices]
    if problem.classes is None:
        return Y[:, 0]
    return Y.argmax(axis=1) if Y.shape[1] > 1 else 1 * (Y[:, 0] > 0)


def nested_outputs(
    problem: Problem,
    rows: DistinctRows,
    fit: Callable[[Problem, np.random.Generator], Sequence[Function]],
    rng: np.random.Generator,
) -> HeldOut:
    """Return the outputs of the members that `fit` gives, as rows × members × outputs.

    The folds are the problem's own, if it has any.
    """
    if rows.folds:
        tested = 1.0 * (rows.folds.tested[:, None] == np.arange(rows.folds.trains.shape[1]))
        trained = 1.0 * rows.folds.trains
    else:
        trained = 1 - (tested := _stratified_folds(problem, rows, rng))
    folds = np.flatnonzero(tested.any(axis=0) & trained.any(axis=0))
    if not rows.folds:
        folds = folds[: int(np.ceil(N_FOLDS * _ENOUGH_EVENTS / max(_events(problem, rows), 1)))]
    whole, seed = problem.take(rows.indices), draw_seed(rng)

    def outputs_of(k: int) -> Array:
        known = replace(whole, weights=rows.weights * trained[:, k])
        known = known.take(np.flatnonzero(trained[:, k]))
        if known.folds and not next(iter(known.folds), None):
            known = replace(known, folds=None)
        members, X = fit(known, np.random.default_rng([seed, k])), whole.X[tested[:, k] > 0]
        return np.stack([each.outputs(X, whole.workers) for each in members], axis=1)

    shown = track(folds.tolist(), "Refitting by folds", len(folds), problem.workers.verbose)
    found = list(map(outputs_of, shown))
    shares = tested[:, folds] / np.maximum(tested[:, folds].sum(axis=1), 1e-300)[:, None]
    outputs = np.zeros((len(rows), *found[0].shape[1:]))
    for share, own in zip(shares.T, found, strict=True):
        outputs[share > 0] += share[share > 0, None, None] * own
    held_out = rows.held_out(outputs, are_logits=problem.classes is not None)
    return replace(held_out, refits=shares.argmax(axis=1)).take(np.flatnonzero(shares.any(axis=1)))


def _stratified_folds(problem: Problem, rows: DistinctRows, rng: np.random.Generator) -> Array:
    """Return the share of each row that each fold tests. The targets are spread evenly.

    Copies leave together, and repeated measurements one at a time. Neither the order of the rows
    nor that of the columns, nor their units, makes a difference.
    """
    ranks, targets = rankdata(problem.X[rows.indices], axis=0), _targets(problem, rows)
    order = np.lexsort((np.square(ranks).sum(axis=1), ranks.sum(axis=1), targets))
    order = order[(rng := rng.spawn(1)[0]).permutation(len(order))]
    order = order[np.argsort(targets[order], kind="stable")]
    counts = rows.observations[order].round().astype(np.int64)
    dealt = rng.multinomial(counts, np.full(N_FOLDS, 1 / N_FOLDS)) / counts[:, None]
    dealt[counts == 1] = np.eye(N_FOLDS)[np.arange((counts == 1).sum()) % N_FOLDS]
    return dealt[np.argsort(order)]


@dataclass(frozen=True, eq=False)
class Mixture:
    """A weight for each member, and a constant for each output."""

    weights: Array
    shift: Array

    def __call__(self, members: Array) -> Array:
        return self.weights @ members + self.shift


def blended(problem: Problem, members: HeldOut) -> tuple[Mixture, HeldOut]:
    """Weigh nested outputs, and shrink them towards a constant as far as they deserve.

    The outputs that are returned are those of weights that were chosen without their fold.
    """
    assert members.refits is not None
    solve = _least_squares if problem.classes is None else _least_log_loss
    Y = problem.Y[members.indices].astype(float)
    counts = members.weights / members.weights.max()
    counts *= members.count / counts.sum()
    outputs = (blend := solve(members.outputs, Y, counts))(members.outputs)
    for k in np.unique(members.refits):
        if not (own := members.refits == k).all():
            outputs[own] = solve(members.outputs[~own], Y[~own], counts[~own])(members.outputs[own])
    return blend, replace(members, outputs=outputs)


def _least_squares(members: Array, Y: Array, counts: Array) -> Mixture:
    mean, size = (counts / counts.sum()) @ Y, members.shape[1]
    roots = np.sqrt(counts)[:, None] / np.where(np.ptp(Y, axis=0), np.ptp(Y, axis=0), np.inf)
    truth = ((Y - mean) * roots).ravel()
    design = ((members - mean) * roots[:, None]).transpose(0, 2, 1).reshape(-1, size)
    if not truth.any():
        return Mixture(np.zeros(size), mean)
    noise = np.square(design - truth[:, None]).sum(axis=0).min() / (counts.sum() * Y.shape[1])
    pull = np.sqrt(_PRIOR_ROWS * noise) * np.eye(size)
    weights = nnls(np.vstack([design, pull]), np.append(truth, pull.mean(axis=1)))[0]
    weights /= max(1, weights.sum())
    return Mixture(weights, (1 - weights.sum()) * mean)


def _least_log_loss(members: Array, Y: Array, counts: Array) -> Mixture:
    (_, size, n_outputs), total = members.shape, counts.sum()
    truth = smoothed(Y > 0, total, max(2, n_outputs))
    shares = counts @ truth / total
    base = logit(shares) if n_outputs == 1 else np.log(shares) - np.log(shares).mean()
    scores = np.concatenate([members - base, np.tile(base, (len(Y), 1, 1))], axis=1)
    fixed = np.append(1, np.zeros(n_outputs))  # the base's own weight, and the biases
    bounds = Bounds(np.append(np.zeros(size), fixed), np.append(np.full(size, np.inf), fixed))
    prior = np.append(np.full(size, 1 / size), fixed)
    # A class's only row cannot be predicted without it, which says nothing of the other classes.
    classes = np.unique(Y, axis=0, return_inverse=True)[1].ravel()
    counts = counts * ((np.bincount(classes)[classes] > 1) + 1e-9)
    precision = np.full(len(prior), _PRIOR_ROWS)
    weights = stack_scores(scores.swapaxes(0, 1), truth, counts, prior, precision, bounds)[0][:-1]
    return Mixture(weights, (1 - weights.sum()) * base)
