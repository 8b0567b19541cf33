"""Fitting an exact kernel model, with its width chosen from the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood._core.backends.passes import features_of
from elmwood._core.features.kernels import DISTANCE_KERNELS, Kernel, KernelMap, PrecomputedMap
from elmwood._core.features.maps import FeatureMap
from elmwood._core.features.samples import draw_reference
from elmwood._core.features.scaler import SCALINGS, Scaler
from elmwood._core.ridge.fitting import kernel_path, solve_kernel
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.validation.held_out import DistinctRows
from elmwood._utils.memory import require_memory
from elmwood._utils.options import check_choice, check_number, is_auto
from elmwood._utils.types import Array, Matrix

_WIDTH_ROWS = (300, 1000)  # rows on which widths are scanned, and then refined
_WIDTH_STEPS = range(-6, 11)  # the powers of two by which the natural γ may be multiplied


@dataclass(frozen=True)
class KernelSpec:
    """The checked parameters of a kernel model. A `gamma` of None is chosen from the data."""

    kernel: Kernel
    gamma: float | None
    scaling: str | None

    @classmethod
    def check(cls, kernel: Any, gamma: Any, scaling: Any, degree: Any = 3, coef0: Any = 1) -> Self:
        """Read the parameters as a user gave them."""
        chosen = gamma is None or is_auto(gamma)
        return cls(
            Kernel.check(kernel, degree, coef0),
            None if chosen else check_number('gamma, if not "auto",', gamma, above=0),
            check_choice("scaling", scaling, SCALINGS),
        )

    def fit(self, problem: Problem) -> Fit:
        """Solve (K + αI) c = Y on every distinct row."""
        X, rng = problem.X, np.random.default_rng(0)  # an exact method should give one answer
        distinct = problem.validation_rows(X.shape[0], rng)
        self.require_memory(len(distinct))
        if self.kernel.name not in (*DISTANCE_KERNELS, "precomputed"):
            distinct = distinct.discounting_outliers(X)
        features = self.maps(problem, distinct, rng)(np.arange(len(distinct)))
        rows: Matrix = X if len(distinct) == X.shape[0] else X[distinct.indices]
        matrix = features_of(features, rows, "float64", problem.workers)
        solution, held_out = solve_kernel(matrix, problem, distinct, rng)
        model = Model(features, solution.readout, "float64")
        return Fit(model, solution.alpha, solution.path, held_out)

    def maps(
        self, problem: Problem, distinct: DistinctRows, rng: np.random.Generator
    ) -> Callable[[Array], FeatureMap]:
        """Return a function from positions among the distinct rows to the map centred on them."""
        X, indices = problem.X, distinct.indices
        if self.kernel.name != "precomputed":
            scaler = self._scaler(problem, rng)
            kernel = self._with_width(problem, scaler, distinct, rng)
            return lambda places: KernelMap(scaler, scaler(X[indices[places]]), kernel)
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be square, with a row and a column for each training "
                f"row; got the shape {X.shape}."
            )
        return lambda places: PrecomputedMap(indices[places])

    def require_memory(self, n_rows: int) -> None:
        """Refuse a kernel matrix that cannot be held."""
        require_memory(
            17.0 * n_rows**2,  # the matrix and its factor
            f"The exact kernel matrix of {n_rows:,} rows",
            'Use a hidden layer (ELMClassifier, ELMRegressor or mapping="elm"), whose memory does '
            "not grow with the rows.",
        )

    def _scaler(self, problem: Problem, rng: np.random.Generator) -> Scaler:
        sample = draw_reference(problem.X, problem.weights, rng)
        for_counts = self.scaling == "auto" and self.kernel.name in ("chi2", "additive_chi2")
        scaler = Scaler.of(sample, scaling := None if for_counts else self.scaling)
        if self.kernel.name in DISTANCE_KERNELS and not sparse.issparse(sample.rows):
            # Distances do not depend on the origin, but their rounding error does.
            centred = scaler if scaling == "auto" else Scaler.of(sample, "standard")
            scaler = replace(scaler, offset=centred.offset)
        return scaler.ignoring_constants(problem.X, problem.weights) if scaling else scaler

    def _with_width(
        self, problem: Problem, scaler: Scaler, distinct: DistinctRows, rng: np.random.Generator
    ) -> Kernel:
        """Scan widths on a few rows, then double or halve γ on more while the error falls."""
        if self.gamma is not None or not self.kernel.has_width:
            return replace(self.kernel, gamma=self.gamma or 1.0)
        few, more = (distinct.sample(size, rng)[1] for size in _WIDTH_ROWS)
        natural = self.kernel.natural_gamma(scaler(problem.X[more.indices]))

        def kernel_at(step: int) -> Kernel:
            return replace(self.kernel, gamma=natural * 2.0**step)

        @cache
        def error_at(step: int, sample: DistinctRows) -> float:
            rows = scaler(problem.X[sample.indices])
            matrix = np.empty((len(sample), len(sample)))
            problem.workers.backend.kernel(kernel_at(step), rows, rows, matrix)
            # The slight charge for each step keeps γ natural where the error is flat.
            return kernel_path(matrix, problem, sample).errors.min() * (1 + 0.002 * abs(step))

        step = min(_WIDTH_STEPS[::2], key=lambda step: error_at(step, few))
        while True:
            nearby = [each for each in (step, step - 1, step + 1) if each in _WIDTH_STEPS]
            best = min(nearby, key=lambda step: error_at(step, more))
            if best == step:
                return kernel_at(step)
            step = best
