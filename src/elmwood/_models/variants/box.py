"""A convex quadratic minimised within a box, by a primal-dual interior-point method.

It needs about a dozen Cholesky factors however ill-conditioned the matrix is. Coordinate descent
and SciPy's L-BFGS-B need thousands of steps on a kernel matrix, each of them through Python.
"""

import numpy as np

from elmwood._core.linalg.factors import Cholesky, cholesky
from elmwood._utils.types import Array

_ACCURACY = 1e-7  # in the gradient
_MOST_STEPS = 60
_SIDES = np.array([[1.0], [-1.0]])  # how the slacks to the lower and the upper bound move with x


def minimise_in_box(matrix: Array, linear: Array, upper: Array) -> Array:
    """Return the x in [0, upper] of least ½xᵀAx + bᵀx; entries on a bound equal it exactly.

    Raises LinAlgError if A is not positive semi-definite with a positive diagonal.
    """
    curvature = matrix.diagonal()
    if curvature.min() <= 0:
        raise np.linalg.LinAlgError("The matrix's diagonal is not positive.")
    start = np.minimum(upper / 2, 1 / curvature)
    slacks = np.array([start, upper - start])
    multipliers = start / slacks * max(1.0, abs(matrix @ start + linear).mean())
    shifted = matrix.copy()
    for _ in range(_MOST_STEPS):
        gradient = matrix @ slacks[0] + linear
        undecided = np.minimum(slacks * curvature, multipliers).max()
        if max(undecided, abs(gradient - multipliers[0] + multipliers[1]).max()) < _ACCURACY:
            break
        # The slight excess keeps a singular matrix, such as a linear kernel's, definite.
        np.fill_diagonal(shifted, curvature * (1 + 1e-11) + (multipliers / slacks).sum(axis=0))
        if (factor := cholesky(shifted, 0.0, 0.0)) is None:
            raise np.linalg.LinAlgError("The matrix is not positive semi-definite.")
        # Mehrotra's rule: how far a step straight at the optimum gets sets the aim of the real one.
        move, dual_move = _newton_step(factor, gradient, slacks, multipliers, np.zeros_like(slacks))
        length = _longest_step(slacks, multipliers, move, dual_move)
        duality_gap = np.mean(slacks * multipliers)
        reached = np.mean((slacks + length * move) * (multipliers + length * dual_move))
        aim = duality_gap * (reached / duality_gap) ** 3 - length * move * dual_move
        move, dual_move = _newton_step(factor, gradient, slacks, multipliers, aim)
        length = 0.995 * _longest_step(slacks, multipliers, move, dual_move)
        slacks, multipliers = slacks + length * move, multipliers + length * dual_move
    pressed = (slacks * curvature < multipliers) & (slacks <= slacks[::-1])
    return np.select(list(pressed), [0, upper], slacks[0])


def _newton_step(
    factor: Cholesky, gradient: Array, slacks: Array, multipliers: Array, aim: Array
) -> tuple[Array, Array]:
    """Return the step that balances the gradient and makes ``slacks * multipliers`` the `aim`."""
    pull = (_SIDES * aim / slacks).sum(axis=0) - gradient
    move = _SIDES * factor.solve(pull[:, None]).T
    return move, (aim - multipliers * move) / slacks - multipliers


def _longest_step(slacks: Array, multipliers: Array, move: Array, dual_move: Array) -> float:
    """Return the share of a step, at most 1, that leaves no slack or multiplier negative."""
    return float(1 / max(1, (-move / slacks).max(), (-dual_move / multipliers).max()))
