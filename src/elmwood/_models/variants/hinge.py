"""The hinge loss for one output, solved in its dual for a working set of rows at a time.

With f(x) = Σ cᵢ(k(x, xᵢ) + 1) and signs y, each yᵢcᵢ lies between 0 and the row's weight over α.
The constant in the kernel stands for the intercept, so there is no equality constraint.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from elmwood._core.backends.passes import features_of, outputs_of
from elmwood._core.backends.workers import Workers
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.factors import factorise
from elmwood._core.linalg.ridge import Readout
from elmwood._models.variants.box import minimise_in_box
from elmwood._utils.progress import track
from elmwood._utils.types import Array, Matrix

# A working set holds the free rows, those strictly between their bounds, and some newcomers. It
# takes several times as many sets once the free rows no longer fit in one.
_MOST_FREE = 3000
_NEWCOMERS = (300, 1000)  # the fewest and the most
_SPANNING_ROWS = 1000  # other free rows that stand for all of them in a held-out estimate


@dataclass(frozen=True, eq=False)
class KernelRows:
    """The kernel among the rows of X, evaluated a part at a time and never held whole."""

    X: Matrix
    centred_on: Callable[[Array], FeatureMap]
    workers: Workers

    def block(self, rows: Array, columns: Array) -> Array:
        """Return a part of the kernel matrix, with the constant added."""
        return features_of(self.centred_on(columns), self.X[rows], "float64", self.workers) + 1

    def times(self, columns: Array, coef: Array) -> Array:
        """Return the output at every row of a function with these centres and weights."""
        readout = Readout(coef[:, None], coef.sum(keepdims=True))
        return outputs_of(self.centred_on(columns), readout, self.X, "float64", self.workers)[:, 0]


@dataclass(frozen=True, eq=False)
class Hinge:
    """Each row's weight and output, and which rows lie strictly between their bounds."""

    coef: Array
    outputs: Array
    free: Array
    n_iter: int
    converged: bool

    def held_out(self, kernel: KernelRows, rows: Array) -> Array:
        """Estimate the output of each of these rows from a fit without it.

        If no other row meets or leaves a bound, the output moves by the row's weight times its
        squared distance, in the kernel's space, from the span of the other free rows.
        """
        support = rows[self.coef[rows] != 0]
        if not support.size:
            return self.outputs[rows]
        own = self.free[support]
        others = np.setdiff1d(np.flatnonzero(self.free), support)[:_SPANNING_ROWS]
        basis, bound = np.append(support[own], others), support[~own]
        distances = np.empty(len(support))
        if bound.size:
            distances[~own] = kernel.block(bound, bound).diagonal()
        if basis.size:
            matrix = kernel.block(basis, basis)
            ridge = 1e-8 * matrix.diagonal().mean()
            factor = factorise(matrix, ridge, ridge / 2)
            gains = factor.gains[:, 0]
            distances[own] = 1 / (np.square(factor.root(np.arange(own.sum()))) @ gains)
            if bound.size:
                distances[~own] -= np.square(factor.project(kernel.block(bound, basis))) @ gains
        outputs = self.outputs.copy()
        outputs[support] -= self.coef[support] * distances
        return outputs[rows]


def solve_hinge(
    kernel: KernelRows, signs: Array, upper: Array, max_iter: int, tol: float, verbose: bool = False
) -> Hinge:
    """Solve for one working set after another, until no row's margin is off by `tol`."""
    rng = np.random.default_rng(0)  # it decides only the route to the one optimum
    duals, outputs, violations = np.zeros(len(signs)), np.zeros(len(signs)), np.ones(len(signs))
    free, n_iter = np.zeros(len(signs), bool), 0
    rounds = takewhile(lambda k: k == 0 or violations.max() > tol, range(max_iter))
    for _ in track(rounds, "Solving working sets", None, verbose):
        n_iter += 1
        rows = _working_set(violations, free, tol, rng)
        matrix = kernel.block(rows, rows) * signs[rows] * signs[rows, None]
        linear = signs[rows] * outputs[rows] - 1 - matrix @ duals[rows]
        solved = minimise_in_box(matrix, linear, upper[rows])
        change = signs[rows] * (solved - duals[rows])
        duals[rows] = solved
        if change.any():
            outputs += kernel.times(rows[change != 0], change[change != 0])
        shortfall = 1 - signs * outputs
        free = (duals > 0) & (duals < upper)
        violations = np.where(free, abs(shortfall), np.where(duals > 0, -shortfall, shortfall))
    return Hinge(signs * duals, outputs, free, n_iter, bool(violations.max() <= tol))


def solver_bytes(n_rows: int) -> int:
    """Return about the most memory that `solve_hinge` takes for its matrices."""
    return 32 * min(n_rows, _MOST_FREE + _NEWCOMERS[1]) ** 2


def _working_set(violations: Array, free: Array, tol: float, rng: np.random.Generator) -> Array:
    """Return the free rows, some that want to leave a bound and, if room is left, the closest."""
    # The worst rows are mostly noise, and swing the fit; rows drawn at random settle it sooner.
    urgency = np.where(violations > tol, rng.uniform(size=len(violations)), violations - tol)
    order = np.argsort(-urgency)
    newcomers = np.clip(min(free.sum(), (violations[~free] > tol).sum()), *_NEWCOMERS)
    return np.append(order[free[order]][:_MOST_FREE], order[~free[order]][:newcomers])
