"""A penalised GLM's fit: each group's penalty by the marginal likelihood, with MacKay's updates."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from elmwood._core.glm.design import Design
from elmwood._core.glm.losses import Family
from elmwood._core.glm.newton import Objective, Posterior
from elmwood._core.glm.response import Point, Response
from elmwood._utils.progress import track
from elmwood._utils.types import Array, Matrix

_INTERCEPT_VARIANCE = 100.0
_MOST_VARIANCE = 30.0  # of a group's effect, or separable classes would raise it for ever
_LEAST_DISPERSION = 1e-7  # the targets' variance is about 1
_FREEDOM_COST = 1.15  # for each degree. Above 1, columns that help by chance fade
_FINAL_STEPS = 25
_SETTLED = 2.0  # the log-likelihood that a last step may gain
_STIFFNESS = 10.0  # of an active constraint, relative to the weight of all the rows


@dataclass(frozen=True, eq=False)
class State:
    """Where a fit stands. The first group and the first neuron are the intercept's."""

    family: Family
    response: Response
    coef: Array  # neurons × 1 × outputs
    variances: Array  # one for each group
    scores: Array  # shaped as the response's Y
    dispersion: float = 1.0
    freedom: float = 1.0
    posterior: Posterior | None = None

    @classmethod
    def constant(cls, family: Family, Y: Array, weights: Array, offset: Array | float = 0) -> Self:
        """Start from the mean of some targets, which have a line for each row."""
        mean = np.average(Y[:, None], axis=0, weights=weights)
        mean = mean.clip(1e-6, 1 - 1e-6) if family.link.gives_logits else mean
        coef, variances = family.link.scores(mean)[None], np.array([_INTERCEPT_VARIANCE])
        scores = np.repeat(coef, len(Y), axis=0) + offset
        return cls(
            family, Response(Y[:, None], weights[:, None], offset), coef, variances, scores
        ).rescaled()

    def widened(self, design: Design, variances: Array) -> Self:
        """Return the same fit on a design with more neurons, whose groups have these variances."""
        coef = np.pad(self.coef, ((0, len(design.in_gram) - len(self.coef)), (0, 0), (0, 0)))
        return replace(self, coef=coef, variances=np.append(self.variances, variances))

    def refined(self) -> Self:
        """Return the fit under the loss that suits its residuals: itself, if that is its own."""
        mean, rows = self.family.link.mean(self.scores), self.response
        loss = self.family.loss.refined(mean, rows.Y, rows.weights[:, 0])
        if loss is self.family.loss:
            return self
        return replace(self, family=replace(self.family, loss=loss)).rescaled()

    def rescaled(self, here: Point | None = None) -> Self:
        """Return the fit with Pearson's estimate of the dispersion, if its loss has one."""
        if not self.family.loss.has_dispersion:
            return self
        rows = self.response
        squares = here.squares if here else rows.squares(self.family.expand(self.scores, rows.Y))
        left = max(rows.count - self.freedom, 0.05 * rows.count)
        return replace(self, dispersion=max(squares / left, _LEAST_DISPERSION))

    def point(self, design: Design) -> Point:
        """Return the loss here."""
        return self.response.at(design, self.family, self.coef)

    def objective(self, design: Design) -> Objective:
        """Return what Newton's method minimises at these penalties."""
        assert self.posterior is not None
        return Objective(design, self.posterior, self.family, self.response, self.dispersion)


def maximise_evidence(
    design: Design,
    state: State,
    rounds: int,
    rng: np.random.Generator,
    constraints: Matrix | None = None,
) -> State:
    """Take turns at a Newton step and an update of the penalties; then let the weights settle.

    Each line of `constraints`, times the weights, is not to be negative. This is an active set
    method: those that are get a stiff penalty, which leaves one that presses a little negative.
    """
    here, n_outputs = state.point(design), state.coef.shape[2]
    probes = rng.choice([-1.0, 1.0], (len(state.coef), 4 if n_outputs == 1 else 1, n_outputs))
    probes *= ~design.in_dense_term[:, None, None]
    lines = sparse.csr_array((0, len(state.coef))) if constraints is None else constraints
    active, most = lines @ state.coef[:, 0, 0] < 0, rounds + _FINAL_STEPS
    from_constant = state.posterior is None  # whose curvatures the first step changes most
    settled = _SETTLED * n_outputs * state.response.slack
    shown = track(range(rounds), "Fitting effects", rounds, design.workers.verbose)
    for count in chain(shown, range(rounds, most)):
        # The Gram matrix only preconditions and counts freedom, so it may lag.
        stale = not state.family.is_quadratic and count in (1 if from_constant else 0, 5, 10, 20)
        if stale or not count:
            gram, diagonal = here.gram(design)
        if count < rounds or len(active) or stale:
            stiffness = np.sqrt(_STIFFNESS * diagonal[0] / state.dispersion)
            barrier = stiffness * lines[np.flatnonzero(active)] if active.any() else None
            variances = state.variances @ design.spectra
            posterior = Posterior.of(design, variances, gram, diagonal, state.dispersion, barrier)
        objective = (state := replace(state, posterior=posterior)).objective(design)
        coef = posterior.standardised(state.coef)
        effort = (2.0, 12) if count < rounds - 1 else (1.0, 30)
        coef, here, gain = objective.step(coef, *effort)
        state = replace(state, coef=here.coef, scores=here.scores)
        before, active = active, lines @ state.coef[:, 0, 0] < 0
        if count < rounds - 1:
            state = _with_new_penalties(state, objective, here, coef, probes)
        elif gain < settled and (count > rounds + 5 or (before == active).all()):
            return state
    warnings.warn(
        f"The additive model's Newton steps did not settle in {most} rounds, so the best weights "
        "so far were kept. Look for extreme targets or weights.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return state


def _with_new_penalties(
    state: State, objective: Objective, here: Point, coef: Array, probes: Array
) -> State:
    """Scale each group's variance by its weights' squares over its degrees of freedom."""
    design, posterior = objective.design, objective.posterior
    on = posterior.deviations > 0
    shares = on / np.where(on, np.square(posterior.deviations), 1).clip(1e-200)
    used = design.spectra @ (shares * (freedom := posterior.freedom()))
    if probes.any():
        # The levels of different categories overlap, which Hutchinson's estimate allows for.
        estimate = 1 - (probes * objective.solve(here, probes, 20.0, 6)).mean(axis=(1, 2))
        freedom = np.where(design.in_dense_term, freedom, estimate)
        used = np.clip(design.spectra @ (shares * freedom), 0.1 * used, used)
    n_free = coef.shape[2] - state.family.link.n_redundant
    squares = design.spectra @ (shares * np.square(coef).sum(axis=(1, 2)) / n_free)
    variances = state.variances * squares / np.maximum(_FREEDOM_COST * used, 1e-300)
    variances = np.append(_INTERCEPT_VARIANCE, np.minimum(variances[1:], _MOST_VARIANCE))
    return replace(state, variances=variances, freedom=float(state.variances @ used)).rescaled(here)


def without_each_fold(
    design: Design, state: State, folds: Array, removed: Array
) -> Iterator[tuple[Array, Array, Array]]:
    """Refit without each fold, by one Newton step at these penalties, a few folds at a time.

    Yields which rows left each fit, the fits' weights, and their scores. A row that leaves takes
    its `removed` weight with it.
    """
    objective, n_folds = state.objective(design), folds.max() + 1
    start = objective.posterior.standardised(state.coef)
    together = int(np.clip(2e6 // state.scores.size, 1, n_folds))
    for first in range(0, n_folds, together):
        left = folds[:, None] == np.arange(first, min(first + together, n_folds))
        response = state.response.without(left * removed[:, None])
        there = replace(objective, response=response).step(start, 1.0, 30)[1]
        yield left, there.coef, there.scores
