"""Solving one kernel on a few thousand rows: exactly, or on other centres."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from elmwood._core.backends.backend import Backend
from elmwood._core.backends.native import backend_here
from elmwood._core.features.kernels import Kernel
from elmwood._core.linalg.factors import cholesky
from elmwood._core.linalg.lapack import solve_lower
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.ridge import Dual, LeaveOneOutRows, Primal, Readout
from elmwood._core.ridge.cross_validation import dual_trials
from elmwood._core.ridge.solve import Solution, solve_definite
from elmwood._core.validation.folds import Folds
from elmwood._models.auto.effort import WIDE
from elmwood._utils.matrices import middle_of
from elmwood._utils.types import Array

_FLOAT64_ROWS = 600
_TYPICAL_ROWS = 150
_JITTER = 1e-5  # on the diagonal of the centres' own kernel


@dataclass(frozen=True)
class KernelSetting:
    """A kernel, its inverse width relative to the typical distance in a cell, and its penalty."""

    kernel: str
    relative_gamma: float
    alpha: float


@dataclass(frozen=True, eq=False)
class LocalFit:
    """A kernel fitted to a local problem, and the leave-one-out outputs of some of its rows."""

    kernel: Kernel
    readout: Readout
    held_out: Array


@dataclass(frozen=True, eq=False)
class LocalProblem:
    """Rows in some transform, with their targets."""

    points: Array
    targets: Array
    weights: Array
    removed: Array
    backend: Backend = field(default_factory=backend_here)
    folds: Folds | None = None
    prior: Array | None = None  # the outputs of a fold that has no rows here to learn from

    @cached_property
    def centred(self) -> Array:
        """The points around their own middle, where distances round least."""
        return self.points - middle_of(self.points)

    def distances(self, name: str) -> Array:
        """Return the matrix of the distances that this kernel is a function of."""
        points, size = self._to_compare(self.centred), len(self.points)
        return self.backend.distances(name, points, np.empty((size, size), self._dtype))

    def solve(self, setting: KernelSetting, distances: Array, left_out: Array) -> LocalFit:
        """Fit the setting, raising α if rounding makes the matrix indefinite."""
        step = 1 + len(distances) // _TYPICAL_ROWS
        kernel = _kernel(setting, distances[::step, ::step])
        matrix = self.backend.of_distances(kernel, distances)
        return LocalFit(kernel, *self._dual(matrix, setting.alpha, left_out))

    def solve_on(self, centres: Array, setting: KernelSetting, left_out: Array) -> LocalFit:
        """Fit the setting with a weight for each of these centres, by Nyström's method.

        With K = LLᵀ among the centres, that is ridge regression on the features L⁻¹k(x).
        """
        points, centres = map(self._to_compare, (self.centred, centres - middle_of(self.points)))
        few = points[:: 1 + len(points) // _TYPICAL_ROWS].copy()
        distances = self.backend.distances(setting.kernel, few, np.empty((len(few), len(few))))
        kernel = _kernel(setting, distances)

        def to_centres(rows: Array) -> Array:
            out: Array = np.empty((len(rows), len(centres)), self._dtype)
            return self.backend.kernel(kernel, rows, centres, out)

        among, between = to_centres(centres), to_centres(points)
        jitter = _JITTER
        while not (factor := cholesky(among, jitter, 0)):
            jitter *= 10
        readout, outputs = self._ridge(factor.project(between), setting.alpha, left_out)
        coef = solve_lower(factor.lower, readout.coef, transposed=True).astype(float)
        return LocalFit(kernel, Readout(coef, readout.intercept), outputs)

    @property
    def _dtype(self) -> type:
        return np.float64 if len(self.points) <= _FLOAT64_ROWS else np.float32

    def _to_compare(self, points: Array) -> Array:
        # In few dimensions rows come so close that float32 would blur them.
        return points.astype(self._dtype if points.shape[1] > WIDE else np.float64, copy=False)

    def _ridge(self, features: Array, alpha: float, left_out: Array) -> tuple[Readout, Array]:
        """Return the weights of some features, and the held-out outputs, by the quicker form."""
        if self.folds or features.shape[1] > len(features):
            readout, outputs = self._dual(self.backend.inner_products(features), alpha, left_out)
            coef = features.T @ readout.coef.astype(features.dtype)
            return replace(readout, coef=coef), outputs
        moments = Moments.of(features, self.targets, self.weights)
        solution = solve_definite(Primal.of(moments, fit_intercept=True), alpha)
        return solution.readout, self._left_out(solution, features[left_out], left_out)

    def _dual(self, matrix: Array, alpha: float, left_out: Array) -> tuple[Readout, Array]:
        # The folds come first, since the whole solve overwrites the matrix.
        outputs = self._by_folds(matrix, alpha, left_out) if self.folds else None
        system = Dual.of(matrix, self.targets, self.weights, fit_intercept=True)
        solution = solve_definite(system, alpha)
        if outputs is None:
            outputs = self._left_out(solution, left_out, left_out)
        return solution.readout, outputs

    def _left_out(self, solution: Solution, inputs: Array, rows: Array) -> Array:
        scored = LeaveOneOutRows(inputs, self.targets[rows], self.weights[rows], self.removed[rows])
        return solution.held_out(scored) if len(rows) else scored.targets

    def _by_folds(self, matrix: Array, alpha: float, left_out: Array) -> Array:
        assert self.folds is not None
        outputs, tested = np.full(self.targets.shape, self.prior), np.full(len(matrix), -1)
        tested[left_out] = self.folds.tested[left_out]
        wanted = Folds(tested, self.folds.trains)
        for system, test, inputs in dual_trials(matrix, self.targets, self.weights, wanted):
            readout = solve_definite(system, alpha).readout
            outputs[test] = inputs @ readout.coef + readout.intercept
        return outputs[left_out]


def _kernel(setting: KernelSetting, distances: Array) -> Kernel:
    """Return the kernel of a setting, given the distances among a few of the rows."""
    typical = float(np.median(distances[distances > 0])) if distances.any() else 1.0
    return Kernel(setting.kernel, setting.relative_gamma / typical)
