"""Choosing each group's penalty by the marginal likelihood, with MacKay's updates."""

import warnings
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from elmwood._core.backends.histograms import grid_outputs
from elmwood._models.additive.axes import as_new_rows
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._models.additive.links import Expansion, Link
from elmwood._models.additive.monotone import barrier, wrong_steps
from elmwood._models.additive.newton import Objective, Posterior
from elmwood._utils.progress import track
from elmwood._utils.types import Array

INTERCEPT_VARIANCE = 100.0
_MOST_VARIANCE = 30.0  # of a group's effect, or separable classes would raise it for ever
_LEAST_NOISE = 1e-7  # the targets' variance is about 1
_CHARGE = 1.15  # for a degree of freedom. Above 1, columns that help by chance fade
_FINAL_STEPS = 25
_SETTLED = 2.0  # the log-likelihood that a last step may gain


@dataclass(frozen=True, eq=False)
class State:
    """Where a fit stands. The first group and the first neuron are the intercept's."""

    link: Link
    Y: Array  # rows × 1 × outputs
    weights: Array  # in observations
    coef: Array  # neurons × 1 × outputs
    variances: Array  # one for each group
    noise: float
    scores: Array  # shaped as Y
    posterior: Posterior | None = None
    freedom: float = 1.0

    def noise_at(self, here: Expansion) -> float:
        """Return Pearson's estimate of the noise's variance, where the link has any."""
        if not self.link.has_noise:
            return 1.0
        squares = np.square(here.residuals[:, 0]).mean(axis=1) / here.curvature[:, 0]
        left = max((count := self.weights.sum()) - self.freedom, 0.05 * count)
        return max(float(self.weights @ squares / left), _LEAST_NOISE)


def maximise_evidence(
    layer: AdditiveLayer, state: State, rounds: int, signs: Array, rng: np.random.Generator
) -> State:
    """Take turns at a Newton step and an update of the penalties; then let the weights settle."""
    here, n_outputs = state.link.expand(state.scores, state.Y), state.Y.shape[2]
    probes = rng.choice([-1.0, 1.0], (len(state.coef), 4 if n_outputs == 1 else 1, n_outputs))
    probes *= ~layer.in_dense_term[:, None, None]
    held, most = wrong_steps(layer, state.coef, signs), rounds + _FINAL_STEPS
    from_constant = state.posterior is None  # whose curvatures the first step changes most
    for count in chain(
        track(range(rounds), "Fitting effects", rounds, layer.workers.verbose), range(rounds, most)
    ):
        # The Gram matrix only preconditions and counts freedom, so it may lag.
        stale = state.link.name != "identity" and count in (1 if from_constant else 0, 5, 10, 20)
        if stale or not count:
            gram, diagonal = layer.gram(state.weights * here.curvature[:, 0])
        if count < rounds or signs.any() or stale:
            walls = barrier(layer, held, diagonal[0] / state.noise)
            posterior = Posterior.of(
                layer, state.variances @ layer.spectra, gram, diagonal, state.noise, walls
            )
        objective = _objective(layer, state := replace(state, posterior=posterior))
        coef = posterior.standardised(state.coef)
        scores = objective.scores(coef)
        effort = (2.0, 12) if count < rounds - 1 else (1.0, 30)
        coef, scores, here, gain = objective.step(coef, scores, *effort)
        state = replace(state, coef=coef * posterior.deviations[:, None, None], scores=scores)
        before, held = held, wrong_steps(layer, state.coef, signs)
        if count < rounds - 1:
            state = _updated(state, objective, here, coef, probes)
        elif gain < _SETTLED * n_outputs and (count > rounds + 5 or (before == held).all()):
            return state
    warnings.warn(
        f"The additive model's Newton steps did not settle in {most} rounds, so the best weights "
        "so far were kept. Look for extreme targets or weights.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return state


def _objective(layer: AdditiveLayer, state: State) -> Objective:
    assert state.posterior is not None
    weights = state.weights[:, None] / state.noise
    return Objective(layer, state.posterior, state.link, state.Y, weights)


def _updated(
    state: State, objective: Objective, here: Expansion, coef: Array, probes: Array
) -> State:
    """Scale each group's variance by its weights' squares over its degrees of freedom."""
    layer, posterior = objective.layer, objective.posterior
    on = posterior.deviations > 0
    shares = on / np.where(on, np.square(posterior.deviations), 1).clip(1e-200)
    used = layer.spectra @ (shares * (freedom := posterior.freedom()))
    if probes.any():
        # The levels of different categories overlap, which Hutchinson's estimate allows for.
        estimate = 1 - (probes * objective.solve(here, probes, 20.0, 6)[0]).mean(axis=(1, 2))
        freedom = np.where(layer.in_dense_term, freedom, estimate)
        used = np.clip(layer.spectra @ (shares * freedom), 0.1 * used, used)
    n_free = coef.shape[2] - (state.link.name == "softmax")  # its scores sum to zero
    squares = layer.spectra @ (shares * np.square(coef).sum(axis=(1, 2)) / n_free)
    variances = state.variances * squares / np.maximum(_CHARGE * used, 1e-300)
    variances = np.append(INTERCEPT_VARIANCE, np.minimum(variances[1:], _MOST_VARIANCE))
    state = replace(state, variances=variances, freedom=float(state.variances @ used))
    return replace(state, noise=state.noise_at(here))


def cross_fitted(
    layer: AdditiveLayer, state: State, folds: Array, removed: Array, copies: Array
) -> Array:
    """Return each row's scores from a fit without its fold: one Newton step, at these penalties."""
    objective, n_folds = _objective(layer, state), folds.max() + 1
    start, out = objective.posterior.standardised(state.coef), np.zeros_like(state.scores[:, 0])
    together = int(np.clip(2e6 // out.size, 1, n_folds))
    leaving = np.maximum(1, copies * removed / np.maximum(state.weights, 1e-300))
    grids = as_new_rows([each.term for each in layer.parts], layer.grids, copies, leaving)
    for first in range(0, n_folds, together):
        left = folds[:, None] == np.arange(first, min(first + together, n_folds))
        weights = np.maximum(objective.weights - left * removed[:, None] / state.noise, 0)
        coef, scores, *_ = replace(objective, weights=weights).step(start, state.scores, 1.0, 30)
        if grids is not layer.grids:
            at_nodes = layer.at_nodes(objective.posterior.deviations[:, None, None] * coef)
            scores = grid_outputs(grids, at_nodes, layer.workers)
        out[left.any(axis=1)] = scores[left]
    return out
