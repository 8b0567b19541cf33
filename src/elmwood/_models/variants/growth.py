"""Doubling a hidden layer until more neurons stop helping."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from elmwood._core.features.layer import Layer
from elmwood._core.features.samples import draw_reference
from elmwood._core.ridge.fitting import fit_features, require_memory_to_fit
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._utils.types import Array

_FEWEST = 100  # neurons to start from; below it, one draw's luck hides the trend
_BLIND = 0.98  # the share of a constant's error above which a fit has learnt nothing


def grow(
    draw: Callable[[int], Layer], problem: Problem, max_neurons: int, tol: float, seed: int
) -> tuple[Fit, Array, Array]:
    """Fit layers of doubling size until the root of the error falls by less than the share `tol`.

    Each size is solved afresh, because its best α and the best width of its neurons are its own.
    The cost is at least quadratic in the size, so all the earlier fits cost less than the last.
    Return the fit that was kept, the sizes tried, and the leave-one-out mean squared error of each.
    """
    if isinstance(problem.penalty, float):  # a fit measures errors only among candidates
        problem = replace(problem, penalty=np.array([problem.penalty]))
    sizes = doubling_sizes(_largest_size(problem, max_neurons))
    errors: list[float] = []
    constant_error = 0.0
    for size in sizes:
        require_memory_to_fit(problem, size)
        # The same seed measures each size on the same rows, so that their luck cancels.
        fit = fit_features(draw(size), problem, np.random.default_rng(seed))
        assert fit.path is not None
        errors.append(float(fit.path.errors.min()))
        before, now = np.sqrt([np.inf, *errors][-2:])
        if now <= before * (1 + tol):  # a smaller rise than that is noise
            kept = fit
        # The largest α gives a constant, but a large layer's search stops short of that one.
        constant_error = max(constant_error, fit.path.errors[-1])
        # A layer too coarse to beat a constant is on no plateau yet.
        blind = problem.penalty is None and errors[-1] > _BLIND * constant_error
        if now >= before * (1 - tol) and not blind:
            break
    return kept, np.array(sizes[: len(errors)]), np.array(errors)


def doubling_sizes(largest: int) -> list[int]:
    """Return sizes that end at `largest`, so that the last step is a full doubling too."""
    sizes = [largest]
    while sizes[0] >= 2 * _FEWEST:
        sizes.insert(0, sizes[0] // 2)
    return sizes


def _largest_size(problem: Problem, max_neurons: int) -> int:
    """Stay below the distinct rows: from there on, a fit measures errors on other rows."""
    rng = np.random.default_rng(0)
    sample = draw_reference(problem.X, problem.weights, rng, at_least=2 * max_neurons)
    return min(max_neurons, max(len(sample.weights) - 1, _FEWEST))
