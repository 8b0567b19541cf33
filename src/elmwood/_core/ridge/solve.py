"""The one solve: choosing α, factoring, and retrying in a finer precision."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy.linalg import LinAlgWarning

from elmwood._core.linalg.factors import Factor, Spectrum, cholesky
from elmwood._core.linalg.penalty import Penalty, PenaltyPath
from elmwood._core.linalg.ridge import LeaveOneOutRows, Readout, System
from elmwood._utils.types import Array

T = TypeVar("T")

# precision="auto" takes float64 while the Gram matrix costs fewer operations than this.
_SMALL_PROBLEM = 5e9


class PrecisionError(ValueError):
    """The numbers overflow in the type that was used, or its rounding would limit α."""


@dataclass(frozen=True, eq=False)
class Solution:
    """A ridge system, factored at its α."""

    system: System
    factor: Factor
    path: PenaltyPath | None = None

    @property
    def alpha(self) -> float:
        return float(self.factor.alphas[0])

    @cached_property
    def readout(self) -> Readout:
        return self.system.solve(self.factor)

    def held_out(self, rows: LeaveOneOutRows) -> Array:
        """Return the output that each row would get from a fit without it."""
        return next(self.system.held_out(self.factor, rows))


def solve(
    system: System,
    penalty: Penalty,
    validate: Callable[[Array | None], PenaltyPath] | PenaltyPath | None = None,
    *,
    margin: float = 0,
) -> Solution:
    """Factor the system at a fixed α, or at the candidate of least error by `validate`.

    With a `margin`, raise PrecisionError if rounding errors that many times their size would
    limit α. Without one, directions that are lost in rounding are dropped.
    """
    require_finite_system(system)
    alpha, path = penalty, None
    if not isinstance(alpha, float):
        assert validate is not None
        path = validate(alpha) if callable(validate) else validate
        if margin and path.limited_by_rounding:
            raise PrecisionError
        if path.factor:
            return Solution(system, path.factor, replace(path, factor=None))
        alpha, margin = path.best, min(margin, 1)
    if factor := cholesky(system.matrix, alpha, max(margin, 1) * system.noise, system.lapack):
        return Solution(system, factor, path)
    if margin:
        raise PrecisionError
    if system.precision == "float32":
        warnings.warn(
            f"alpha={alpha:g} is below {system.noise:.1g}, the rounding error of float32 products, "
            'so the weakest directions were dropped. Raise alpha, or use precision="float64".',
            LinAlgWarning,
            stacklevel=2,
        )
    spectrum = Spectrum.of(system.matrix, np.array([alpha]), system.noise, system.lapack)
    return Solution(system, spectrum, path)


def solve_definite(system: System, alpha: float) -> Solution:
    """Raise α until rounding leaves the system definite, which saves an eigendecomposition."""
    alpha = max(alpha, 10 * system.noise)
    while not (factor := cholesky(system.matrix, alpha, system.noise, system.lapack)):
        alpha *= 10
    return Solution(system, factor)


def precisions_for(precision: str, n_rows: int, n_features: int) -> list[str]:
    """Return the types in which to try the Gram matrix, in order."""
    if precision != "auto":
        return [precision]
    return ["float32", "float64"][n_rows * n_features**2 < _SMALL_PROBLEM :]


def in_least_precision(precisions: list[str], attempt: Callable[[str, bool], T]) -> T:
    """Return the first ``attempt(precision, has_finer)`` that raises no PrecisionError."""
    for precision in precisions[:-1]:
        with suppress(PrecisionError):
            return attempt(precision, True)
    return attempt(precisions[-1], False)


def require_finite_system(system: System) -> None:
    """Refuse a system whose products overflowed."""
    if not np.isfinite(system.norm + system.target_squares):
        finer = ', or use precision="float64"' if system.precision == "float32" else ""
        raise PrecisionError(
            f"The features, targets or weights are not finite once squared in {system.precision}. "
            f'Rescale them (scaling="auto" does so for X), remove extreme rows{finer}.'
        )
