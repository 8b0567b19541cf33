"""Solving one kernel exactly on a few thousand rows."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from elmwood._core.backends.backend import Backend
from elmwood._core.backends.native import backend_here
from elmwood._core.cross_validation import dual_trials
from elmwood._core.features.kernels import Kernel
from elmwood._core.folds import Folds
from elmwood._core.linalg.ridge import Dual, LeaveOneOutRows, Readout
from elmwood._core.solve import solve_definite
from elmwood._models.auto.effort import WIDE
from elmwood._utils.matrices import middle_of
from elmwood._utils.types import Array

_FLOAT64_ROWS = 600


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
        size, width = self.points.shape
        dtype = np.float64 if size <= _FLOAT64_ROWS else np.float32
        # In few dimensions rows come so close that float32 would blur them.
        points = self.centred.astype(dtype if width > WIDE else np.float64, copy=False)
        return self.backend.distances(name, points, np.empty((size, size), dtype))

    def solve(self, setting: KernelSetting, distances: Array, left_out: Array) -> LocalFit:
        """Fit the setting, raising α if rounding makes the matrix indefinite."""
        step = 1 + len(distances) // 150
        some = distances[::step, ::step]
        typical = float(np.median(some[some > 0])) if some.any() else 1.0
        kernel = Kernel(setting.kernel, setting.relative_gamma / typical)
        matrix = self.backend.of_distances(kernel, distances)
        outputs = self._by_folds(matrix, setting.alpha, left_out)
        system = Dual.of(matrix, self.targets, self.weights, fit_intercept=True)
        solution = solve_definite(system, setting.alpha)
        if len(left_out) and not self.folds:
            rows = LeaveOneOutRows(
                left_out, outputs, self.weights[left_out], self.removed[left_out]
            )
            outputs = solution.held_out(rows)
        return LocalFit(kernel, solution.readout, outputs)

    def _by_folds(self, matrix: Array, alpha: float, left_out: Array) -> Array:
        if not self.folds:
            return self.targets[left_out]
        outputs, tested = np.full(self.targets.shape, self.prior), np.full(len(matrix), -1)
        tested[left_out] = self.folds.tested[left_out]
        wanted = Folds(tested, self.folds.trains)
        for system, test, inputs in dual_trials(matrix, self.targets, self.weights, wanted):
            readout = solve_definite(system, alpha).readout
            outputs[test] = inputs @ readout.coef + readout.intercept
        return outputs[left_out]
