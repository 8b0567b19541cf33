"""Logistic regression on a few sets of scores: it stacks classifiers, and calibrates one."""

import numpy as np
from scipy.optimize import Bounds, minimize

from elmwood._core.glm.losses import log_loss_for
from elmwood._utils.blas import limit_blas
from elmwood._utils.types import Array


def smoothed(indicators: Array, count: float, n_classes: int) -> Array:
    """Return Platt's targets: so many rows that are all right do not justify certainty."""
    doubt = 1 / (count + 2)
    return (1 - 2 * doubt) * indicators + 2 * doubt / n_classes


def stack_scores(
    scores: Array, Y: Array, weights: Array, prior: Array, precision: Array, bounds: Bounds
) -> tuple[Array, Array]:
    """Return a factor for each set of scores, and then a bias for each output, of least log loss.

    `scores` are sets × rows × outputs. The factors and biases have a normal prior, and bounds.
    """
    family, count, total = log_loss_for(Y.shape[1]), len(scores), weights.sum()

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        here = family.expand(np.tensordot(point[:count], scores, 1) + point[count:], Y)
        excess, pull = -weights[:, None] * here.residuals, precision * (point - prior)
        gradient = np.append(np.tensordot(scores, excess, 2), excess.sum(axis=0)) + pull
        return (weights @ here.losses + pull @ (point - prior) / 2) / total, gradient / total

    with limit_blas(1):
        options = {"ftol": 1e-13, "gtol": 1e-9}
        best = minimize(loss_and_gradient, prior, jac=True, bounds=bounds, options=options).x
    return best[:count], best[count:]
