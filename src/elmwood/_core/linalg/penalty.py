"""Choosing the ridge penalty α."""

import math
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import Any

import numpy as np

from elmwood._core.linalg.factors import Cholesky, Spectrum, cholesky
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.ridge import LeaveOneOutRows, Primal, System
from elmwood._utils.options import check_number, did_you_mean, is_auto
from elmwood._utils.types import Array

# A fixed α, candidates to choose among, or None for a grid that suits the problem.
Penalty = float | Array | None

_STEPS_PER_DECADE = 3
_SMALLEST_SHARE = 1e-13  # of the matrix's norm; below it float64 errors are themselves noisy
_CANCELLING_SHARE = 1e-8
_CLIMB_STEP = 5.0
_THINNING = 5


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """The estimated mean squared error of each candidate α."""

    alphas: Array
    errors: Array
    floor: float = 0.0  # penalties below it are lost in the rounding of the Gram matrix
    factor: Cholesky | None = None  # at the best α, if the search made one

    @property
    def best(self) -> float:
        """The α of least error; of those that tie to within rounding, the smallest."""
        return float(self.alphas[self.errors <= self.errors.min() * (1 + 1e-9)].min())

    @property
    def limited_by_rounding(self) -> bool:
        """Tell whether the error is least at the floor, and falls 1% as α is halved to it."""
        higher = self.errors[self.alphas >= 2 * self.floor]
        falling = higher.size == 0 or self.errors.min() < 0.99 * higher.min()
        return self.best < 1.5 * self.floor and falling


def check_penalty(alpha: Any) -> Penalty:
    """Read the `alpha` parameter."""
    if is_auto(alpha):
        return None
    if isinstance(alpha, str) or alpha is None or np.ndim(alpha) > 1 or np.size(alpha) == 0:
        raise ValueError(
            f'alpha must be "auto", a number of at least 0 or a list of such candidates; '
            f"got {alpha!r}.{did_you_mean(alpha, ['auto'])}"
        )
    if np.ndim(alpha) == 0:
        return check_number("alpha", alpha, at_least=0)
    return np.array([check_number("each alpha", each, at_least=0) for each in alpha])


def penalty_spectrum(system: System, candidates: Array | None) -> tuple[Spectrum, float]:
    """Decompose the system for its candidates, and return the floor that rounding puts under α.

    By default they run from that floor to a penalty that flattens the fit.
    """
    spectrum = Spectrum.of(system.matrix, np.empty(0), system.noise, system.lapack)
    floor = 0.0 if spectrum.values[0] > 2 * system.noise else system.noise
    if candidates is None:
        smallest = max((floor or system.noise / 100) / system.norm, _least_share(system, spectrum))
        steps = np.arange(round(_STEPS_PER_DECADE * np.log10(10 / smallest)) + 1)
        candidates = system.norm * smallest * 10 ** (steps / _STEPS_PER_DECADE)
    return replace(spectrum, alphas=candidates), floor


def _least_share(system: System, spectrum: Spectrum) -> float:
    """Return the smallest α worth trying, as a share of the matrix's norm."""
    if isinstance(system, Primal):
        return _SMALLEST_SHARE
    # What a kernel cannot fit is divided by α in the dual weights, and must cancel in the outputs.
    lost = spectrum.vectors[:, abs(spectrum.values) < _CANCELLING_SHARE * system.norm]
    unfitted = np.linalg.norm(lost.T @ system.right) / (np.linalg.norm(system.right) or 1)
    return max(_SMALLEST_SHARE, _CANCELLING_SHARE * float(unfitted))


def leave_one_out_path(
    system: System, rows: LeaveOneOutRows, candidates: Array | None
) -> PenaltyPath:
    """Return the exact leave-one-out error of every candidate, from one eigendecomposition."""
    spectrum, floor = penalty_spectrum(system, candidates)
    errors = [rows.error(outputs) for outputs in system.held_out(spectrum, rows)]
    return PenaltyPath(spectrum.alphas, np.array(errors), floor)


def climbing_path(system: Primal, rows: LeaveOneOutRows) -> PenaltyPath:
    """Step from a guess at α for as long as the leave-one-out error falls, with a factor a step.

    For a large matrix, a few Cholesky factors cost less than one eigendecomposition.
    """
    errors: dict[float, float] = {}
    floor, best = system.noise, None

    def improves(alpha: float) -> bool:
        """Record the error at `alpha`, and tell whether it is the least so far."""
        nonlocal best, floor
        if factor := cholesky(system.matrix, alpha, 0, system.lapack):
            errors[alpha] = rows.error(*system.held_out(factor, rows))
            best = factor if errors[alpha] == min(errors.values()) else best
        else:  # rounding has left the matrix indefinite, so it is worse than was estimated
            floor = max(floor, _CLIMB_STEP * alpha)
        return factor is not None and best is factor

    # The guess is the end of a smaller layer's plateau, on which a climb could not tell its way.
    few = replace(rows, inputs=rows.inputs[:, ::_THINNING])
    rough = leave_one_out_path(system.thinned(_THINNING), few, None)
    guess = rough.alphas[rough.errors <= 1.001 * rough.errors.min()].max()
    ladder = floor * _CLIMB_STEP ** np.arange(
        1 + math.log(1 + 10 * system.norm / floor, _CLIMB_STEP)
    )
    start = int(abs(np.log(ladder / guess)).argmin())
    if len(list(takewhile(improves, ladder[start::-1]))) <= 1:
        list(takewhile(improves, ladder[start + 1 :]))
    if best is None:
        return leave_one_out_path(system, rows, None)
    if best.alphas[0] < 1.5 * floor:
        improves(2 * floor)  # which shows whether the error still falls at the floor
    alphas = sorted(errors)
    return PenaltyPath(np.array(alphas), np.array([errors[each] for each in alphas]), floor, best)


def cross_validation_path(
    system: Primal, moments: Moments, count: float, candidates: Array | None
) -> PenaltyPath:
    """Return the generalised cross-validation error of every candidate, from the moments alone.

    It is the leave-one-out error if each of the `count` rows had the mean leverage.
    """
    split, fit_intercept = moments.n_features, system.intercept_leverage > 0
    spectrum, floor = penalty_spectrum(system, candidates)
    gains, values = spectrum.gains, spectrum.values[:, None]
    uncentred = moments.weight * np.square(moments.mean[split:] - system.target_mean)
    totals = moments.scatter.diagonal()[split:] + uncentred
    unit = totals.max() or 1.0
    squares = np.square(spectrum.project(system.right.T / np.sqrt(unit))).mean(axis=0)
    residual = np.mean(totals / unit) - squares @ (gains * (2 - values * gains))
    # The subtraction is only as good as the moments, and large weights magnify their rounding.
    residual = np.maximum(residual, 1e-15) + system.noise / 10 * (squares @ gains**2)
    freedom = count - fit_intercept - (values * gains).sum(axis=0)
    errors = residual * (unit / moments.weight) * (count / np.maximum(freedom, 1e-9)) ** 2
    # Near interpolation the estimate is a ratio of two vanishing numbers, and cannot be trusted.
    trusted = freedom >= min(0.1 * count, freedom.max())
    return PenaltyPath(spectrum.alphas, np.where(trusted, errors, np.inf), floor)
