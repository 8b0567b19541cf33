"""Choosing the ridge penalty α."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from elmwood.common.options import check_number, did_you_mean, is_auto
from elmwood.common.types import Array
from elmwood.linalg.factors import Spectrum
from elmwood.linalg.ridge import Probe, System

# A fixed α, candidates to choose among, or None for a grid that suits the problem.
Penalty = float | Array | None

_STEPS_PER_DECADE = 3
_SMALLEST_SHARE = 1e-13  # of the matrix's norm; below it float64 errors are themselves noisy


@dataclass(frozen=True, eq=False)
class PenaltyPath:
    """The estimated mean squared error of each candidate α."""

    alphas: Array
    errors: Array

    @property
    def best(self) -> float:
        """The α of least error; of those that tie to within rounding, the smallest."""
        return float(self.alphas[self.errors <= self.errors.min() * (1 + 1e-9)].min())

    def wants_less_than(self, floor: float) -> bool:
        """Tell whether the error is least at or below `floor`, and still falling there."""
        higher = self.errors[self.alphas >= 5 * floor]
        falling = higher.size == 0 or self.errors.min() < 0.995 * higher.min()
        return self.best < 1.5 * floor and falling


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


def default_candidates(system: System) -> Array:
    """Return penalties from the smallest that rounding allows to one that flattens the fit."""
    smallest = max(system.noise / system.norm, _SMALLEST_SHARE)
    steps = np.arange(round(_STEPS_PER_DECADE * np.log10(10 / smallest)) + 1)
    return system.norm * smallest * 10 ** (steps / _STEPS_PER_DECADE)


def leave_one_out_path(system: System, probe: Probe, candidates: Array | None) -> PenaltyPath:
    """Return the exact leave-one-out error of every candidate, from one eigendecomposition."""
    alphas = default_candidates(system) if candidates is None else candidates
    spectrum = Spectrum.of(system.matrix, alphas, system.noise)
    errors = [probe.error(outputs) for outputs in system.held_out(spectrum, probe)]
    return PenaltyPath(alphas, np.array(errors))
