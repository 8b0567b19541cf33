"""A convex quadratic minimised within a box, by a primal-dual interior-point method.

It needs about a dozen Cholesky factors however ill-conditioned the matrix is. Coordinate descent
and SciPy's L-BFGS-B need thousands of steps on a kernel matrix, each of them through Python.
"""

import numpy as np

from elmwood._core.linalg.factors import Cholesky, cholesky
from elmwood._utils.types import Array

_ACCURACY = 1e-7  # in the gradient
_MOST_STEPS = 60
_SIDES = np.array([[1.0], [-1.0]])  # how the room to the lower and the upper bound moves with x


def minimise_in_box(matrix: Array, linear: Array, upper: Array) -> Array:
    """Return the x in [0, upper] of least ½xᵀAx + bᵀx; entries on a bound equal it exactly.

    Raises LinAlgError if A is not positive semi-definite with a positive diagonal.
    """
    curvature = matrix.diagonal()
    if curvature.min() <= 0:
        raise np.linalg.LinAlgError("The matrix's diagonal is not positive.")
    start = np.minimum(upper / 2, 1 / curvature)
    room = np.array([start, upper - start])
    forces = start / room * max(1.0, abs(matrix @ start + linear).mean())  # the bounds' multipliers
    shifted = matrix.copy()
    for _ in range(_MOST_STEPS):
        gradient = matrix @ room[0] + linear
        undecided = np.minimum(room * curvature, forces).max()
        if max(undecided, abs(gradient - forces[0] + forces[1]).max()) < _ACCURACY:
            break
        # The slight excess keeps a singular matrix, such as a linear kernel's, definite.
        np.fill_diagonal(shifted, curvature * (1 + 1e-11) + (forces / room).sum(axis=0))
        if (factor := cholesky(shifted, 0.0, 0.0)) is None:
            raise np.linalg.LinAlgError("The matrix is not positive semi-definite.")
        # Mehrotra's rule: how far a step straight at the optimum gets sets the aim of the real one.
        move, push = _newton_step(factor, gradient, room, forces, np.zeros_like(room))
        length, gap = _longest_step(room, forces, move, push), np.mean(room * forces)
        reached = np.mean((room + length * move) * (forces + length * push))
        aim = gap * (reached / gap) ** 3 - length * move * push
        move, push = _newton_step(factor, gradient, room, forces, aim)
        length = 0.995 * _longest_step(room, forces, move, push)
        room, forces = room + length * move, forces + length * push
    pressed = (room * curvature < forces) & (room <= room[::-1])
    return np.select(list(pressed), [0, upper], room[0])


def _newton_step(
    factor: Cholesky, gradient: Array, room: Array, forces: Array, aim: Array
) -> tuple[Array, Array]:
    """Return the changes that balance the gradient and make ``room * forces`` equal `aim`."""
    pull = (_SIDES * aim / room).sum(axis=0) - gradient
    move = _SIDES * factor.solve(pull[:, None]).T
    return move, (aim - forces * move) / room - forces


def _longest_step(room: Array, forces: Array, move: Array, push: Array) -> float:
    """Return the share of a step, at most 1, that leaves no room or force negative."""
    return float(1 / max(1, (-move / room).max(), (-push / forces).max()))
