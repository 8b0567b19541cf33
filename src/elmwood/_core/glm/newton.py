"""Newton's method at fixed penalties. Each step is a weighted ridge solve.

Weights are measured in their prior's deviations, so the penalty is 1. The best-determined neurons
are solved by a Cholesky factor, which preconditions conjugate gradients on all of them. Arrays are
(neurons or rows) × fits × outputs, so that the folds of a cross-validation share each pass.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from elmwood._core.glm.design import Design
from elmwood._core.glm.losses import Family
from elmwood._core.glm.response import Point, Response
from elmwood._core.linalg.factors import Cholesky, cholesky
from elmwood._utils.types import Array, Matrix

_NEGLIGIBLE = 0.02  # a neuron's information, relative to its prior's
_HALVINGS = 12


@dataclass(frozen=True, eq=False)
class Posterior:
    """The neurons' prior deviations, and an approximation to the Hessian that is easy to invert."""

    deviations: Array  # zero for a neuron that is switched off
    information: Array  # the Hessian's diagonal, less the penalty
    factored: Array
    factor: Cholesky
    barrier: Matrix | None  # a further penalty, on the squares of its products with the weights

    @classmethod
    def of(
        cls,
        design: Design,
        variances: Array,
        gram: Array,
        diagonal: Array,
        dispersion: float,
        barrier: Matrix | None = None,
    ) -> "Posterior":
        """Factor the Hessian, given the Gram matrix under the rows' curvatures."""
        information = variances * diagonal / dispersion
        information[0] = max(information[0], 1)  # the intercept is always factored
        on = (information > _NEGLIGIBLE) | ~design.in_dense_term
        deviations = np.sqrt(variances) * on
        least = np.where(design.in_dense_term, _NEGLIGIBLE, 1)
        # The more rows, the dearer each iteration is beside the factor.
        most = int(np.clip(5 * np.sqrt(design.n_rows), 700, 3000))
        ranked = np.argsort(-information * design.in_gram, kind="stable")[:most]
        factored = np.sort(ranked[design.in_gram[ranked] & (information > least)[ranked]])
        places = (design.in_gram.cumsum() - 1)[factored]
        scales = deviations[factored] / np.sqrt(dispersion)
        matrix = gram[places].take(places, axis=1)
        matrix *= scales
        matrix *= scales[:, None]
        if barrier is not None:
            barrier = sparse.csr_array(barrier @ sparse.diags(deviations))
            matrix += (barrier[:, factored].T @ barrier[:, factored]).toarray()
        # Should rounding spoil the factor, a larger α only weakens the preconditioner.
        alphas = (1.0, 1 + 1e-10 * matrix.trace())
        factor = next(filter(None, (cholesky(matrix.T, alpha, 0) for alpha in alphas)), None)
        if factor is None:
            raise ValueError("The targets or the weights span too wide a range. Rescale them.")
        return cls(deviations, information * on, factored, factor, barrier)

    def freedom(self) -> Array:
        """Return each neuron's degrees of freedom: exact if all are factored."""
        freedom = self.information / (1 + self.information)
        root = self.factor.root(np.arange(len(self.factored)))
        freedom[self.factored] = 1 - np.einsum("ij,ij->i", root, root)
        return freedom.clip(0, 1)

    def precondition(self, right: Array) -> Array:
        solution = right / (1 + self.information[:, None, None])
        part = right[self.factored]
        solution[self.factored] = self.factor.solve(part.reshape(len(part), -1)).reshape(part.shape)
        return solution

    def standardised(self, coef: Array) -> Array:
        """Return weights in their prior's deviations."""
        scales = self.deviations[:, None, None]
        return np.divide(coef, scales, out=np.zeros_like(coef), where=scales > 0)

    def penalised(self, coef: Array) -> Array:
        """Return the gradient of the penalties."""
        if self.barrier is None:
            return coef
        flat = coef.reshape(len(coef), -1)
        return coef + (self.barrier.T @ (self.barrier @ flat)).reshape(coef.shape)


@dataclass(frozen=True, eq=False)
class Objective:
    """The weighted loss, plus the penalties."""

    design: Design
    posterior: Posterior
    family: Family
    response: Response
    dispersion: float = 1.0

    def at(self, coef: Array) -> Point:
        return self.response.at(self.design, self.family, self._scales * coef)

    def step(self, coef: Array, tolerance: float, most: int) -> tuple[Array, Point, float]:
        """Return better weights, the loss there and the most that any fit gained."""
        here = self.at(coef)
        right = self._scales * here.descent / self.dispersion - self.posterior.penalised(coef)
        step = self.solve(here, right, tolerance * self.response.slack, most)
        before, length = self._value(here, coef), np.ones(right.shape[1])
        for _ in range(_HALVINGS):  # nearly separable classes make full steps overshoot
            there = self.at(moved := coef + length[:, None] * step)
            gains = before - self._value(there, moved)
            if not (worse := ~(gains >= -1e-3 - 1e-9 * abs(before))).any():
                return moved, there, float(gains.max())
            length[worse] /= 2
        coef = np.broadcast_to(coef, step.shape)
        return coef, self.at(coef), np.inf  # which is not to have settled

    def solve(self, here: Point, right: Array, tolerance: float, most: int) -> Array:
        """Return the inverse Hessian times `right`, by conjugate gradients."""
        solution, direction, residual = np.zeros_like(right), np.zeros_like(right), right
        last = np.full(right.shape[1], np.inf)
        for count in range(most):
            guess = self.posterior.precondition(residual)
            energy = _inner(residual, guess)
            if count and energy.max() < tolerance:
                break
            direction, last = guess + (energy / last)[:, None] * direction, energy + 1e-300
            product = self._scales * here.times_hessian(self._scales * direction) / self.dispersion
            product += self.posterior.penalised(direction)
            length = (energy / (_inner(direction, product) + 1e-300))[:, None]
            solution += length * direction
            residual = residual - length * product
        return solution

    @property
    def _scales(self) -> Array:
        return self.posterior.deviations[:, None, None]

    def _value(self, here: Point, coef: Array) -> Array:
        return here.losses / self.dispersion + _inner(coef, self.posterior.penalised(coef)) / 2


def _inner(a: Array, b: Array) -> Array:
    return np.einsum("ifk,ifk->f", a, b)
