"""Choosing the input transform and each kernel's setting by leave-one-out error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.features.samples import ReferenceSample, subsample
from elmwood._models.auto.effort import WIDE, Budget
from elmwood._models.auto.local_problem import KernelSetting, LocalFit, LocalProblem
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.types import Array

# Where each kernel's search starts. The two rough kernels barely care about their width, since
# widening one does what a larger α does.
_START = {
    "exponential": KernelSetting("exponential", 0.5, 0.01),
    "laplacian": KernelSetting("laplacian", 1.0, 0.02),
    "matern": KernelSetting("matern", 1.0, 0.02),
    "rbf": KernelSetting("rbf", 1.0, 0.05),
}
_ALPHA_STEP = 4.0
_GAMMA_STEP = 2.5
# Weights are scored on the rows that suggested them, so small gains are mostly luck.
_GAIN = 0.995  # a change must lower the error to this share of it
_WORTH_A_ROUND = 0.015  # and save this share for another to be tried
_PILOT_CELLS, _PILOT_ROWS = 6, 620
_GRADIENT_ROWS = 300
_SCORED_ROWS = 2100


@dataclass(frozen=True, eq=False)
class Trial:
    """A setting and a transform, their leave-one-out outputs in each variant, and the error."""

    transform: InputTransform
    setting: KernelSetting
    rows: Array
    outputs: list[Array]
    error: float


@dataclass(frozen=True, eq=False)
class Attempt:
    """A transform and a setting, their leave-one-out error, and the fit's slope on each column."""

    transform: InputTransform
    setting: KernelSetting
    error: float
    slopes: Array


@dataclass(frozen=True, eq=False)
class Inputs:
    """The transform in which rows are cut into cells and compared, and the same of their ranks."""

    transform: InputTransform
    ranks: InputTransform | None

    def for_kernel(self, kernel: str) -> InputTransform:
        # L1 distances between ranks behave much as trees do, whatever suits the other kernels.
        if kernel == "laplacian" and self.ranks:
            return replace(self.ranks, weights=self.transform.weights)
        return self.transform


def choose_inputs(
    data: TrainingRows,
    sample: ReferenceSample,
    usable: Array,
    budget: Budget,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Inputs, Array]:
    """Choose how to scale and weight the usable columns, and say how much each matters."""
    wide = usable.sum() > WIDE
    standard = InputTransform.of(sample, "standard", usable)
    other = InputTransform.of(sample, "common" if wide else "ranks", usable)
    few = _informative(data, budget.selection_rows, rng)
    best, slopes = choose_transform(data, [few], [standard], [other], budget.rounds, workers)
    used = best.weights > 0
    sizes = np.zeros(len(used))
    sizes[used] = slopes[used] * replace(best, weights=1.0 * used)(data.X[few]).std(axis=0)
    if len(data.X) > max(budget.one_cell, 3 * budget.own_rows) and budget.local_rounds and not wide:
        # Within a cell rows lie far closer than in a sample, and other columns may matter.
        some = data.neighbourhoods(best, budget.trial_cells, budget.trial_rows, rng, workers)
        gentler = [replace(best, weights=best.weights**power) for power in (0.5, 1)]
        best, _ = choose_transform(data, some, gentler, [], budget.local_rounds, workers)
    return Inputs(best, None if wide else other), sizes


def pilot(
    data: TrainingRows,
    transform: InputTransform,
    kernel: str,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[float, float]:
    """Return an untuned kernel's local error: mixed with the base, and alone.

    Both are relative to the base's own.
    """
    cells = data.neighbourhoods(transform, _PILOT_CELLS, _PILOT_ROWS, rng, workers)
    settings = [replace(_START[kernel], alpha=alpha) for alpha in (0.03, 1.0)]

    def smooth(rows: Array) -> list[Array]:
        local = data.local(transform, rows)
        distances, every = local.distances(kernel), np.arange(len(rows))
        return [local.solve(setting, distances, every).held_out for setting in settings]

    rows = np.concatenate(cells)
    assert data.base_held_out is not None
    error, solved = data.scored(rows).error, workers.map(smooth, cells, "Trying a kernel")
    variants = [data.variants(rows, np.concatenate(each)) for each in zip(*solved, strict=True)]
    base = error(data.base_held_out[rows]) or np.nan
    mixed = min(error(data.mixed(rows, each)) for each in variants)
    return mixed / base, min(error(each[0]) for each in variants) / base


def _informative(data: TrainingRows, size: int, rng: np.random.Generator) -> Array:
    """Draw rows uniformly, but make room for classes too rare to show up in such a draw."""
    rows = subsample(len(data.X), None, size, rng)
    if not data.has_classes or len(rows) == len(data.X):
        return rows
    signs = data.truth > 0
    groups = [signs[:, 0], ~signs[:, 0]] if len(data.unit) == 1 else signs.T
    least = max(1, size // (10 * len(groups)))
    extra = [
        subsample(len(members), members, least, rng)
        for members in groups
        if members[rows].sum() < least
    ]
    return np.unique(np.concatenate([rows, *extra]))


def choose_transform(
    data: TrainingRows,
    cells: list[Array],
    starts: list[InputTransform],
    scalings: list[InputTransform],
    rounds: int,
    workers: Workers,
) -> tuple[InputTransform, Array]:
    """Pick a start and a scaling, then weight the columns by how much the fit leans on each.

    Returns the transform, and the function's root mean square slope along each column of it.
    """
    data = replace(data, base=None, base_held_out=None)
    left_out, rows = _scored(cells)
    scored = data.scored(rows)

    def attempt(option: tuple[InputTransform, KernelSetting]) -> Attempt:
        (transform, setting), outputs = option, []
        squares = np.zeros(len(transform.weights))
        for cell, some in zip(cells, left_out, strict=True):
            local = data.local(transform, cell)
            distances = local.distances(setting.kernel)
            solution = local.solve(setting, distances, some)
            squares[transform.weights > 0] += _squared_slopes(local, distances, solution)
            outputs.append(solution.held_out)
        slopes = np.sqrt(squares) * transform.weights
        return Attempt(transform, setting, scored.error(np.concatenate(outputs)), slopes)

    def best_of(options: list[tuple[InputTransform, KernelSetting]], *known: Attempt) -> Attempt:
        """Return the first attempt that no other clearly beats."""
        attempts = [*known, *workers.map(attempt, options, "Weighing columns")]
        least = min(each.error for each in attempts)
        return next(each for each in attempts if each.error * _GAIN <= least)

    start = _START["exponential"]
    best = best_of([(each, replace(start, alpha=a)) for each in starts for a in (0.004, 0.1)])
    rescaled = [(each.weighted(best.transform.weights), best.setting) for each in scalings]
    best = best_of(rescaled, best)
    for _ in range(rounds):
        if not (best.slopes.any() and best.error):
            break
        # Half a step, for where the slopes are mostly noise, and a full one.
        steps = (np.sqrt(best.slopes * best.transform.weights), best.slopes)
        found = best_of([(best.transform.weighted(step), best.setting) for step in steps])
        gain = 1 - found.error / best.error
        best = found if gain > 1 - _GAIN else best
        if gain < _WORTH_A_ROUND:
            break
    return best.transform, best.slopes


def _scored(cells: list[Array]) -> tuple[list[Array], Array]:
    """Return the rows to score: their places in each cell, and in the data."""
    # The last rows are the cheapest to leave out.
    left_out = [np.arange(len(rows))[-_SCORED_ROWS // len(cells) :] for rows in cells]
    rows = [cell[some] for cell, some in zip(cells, left_out, strict=True)]
    return left_out, np.concatenate(rows)


def _squared_slopes(local: LocalProblem, distances: Array, solution: LocalFit) -> Array:
    """Return the summed square of the exponential kernel fit's slope along each column."""
    step = 1 + len(distances) // _GRADIENT_ROWS
    near = distances[::step]
    # The kernel has a corner at its own centre, which is left out.
    pull = np.exp(-solution.kernel.gamma * near) / np.where(near > 0, near, np.inf)
    points, squares = local.centred.astype(pull.dtype), np.zeros(local.points.shape[1])
    for coef in solution.readout.coef.T[:32].astype(pull.dtype):
        terms = pull * coef
        gradients = terms @ points - terms.sum(axis=1, keepdims=True) * points[::step]
        squares += local.weights[::step] @ np.square(gradients, dtype=float)
    return squares * (solution.kernel.gamma**2 * step)


def tune(data: TrainingRows, transform: InputTransform, kernel: str, cells: list[Array]) -> Trial:
    """Walk a grid of penalties and widths downhill, scoring on these cells."""
    problems = [data.local(transform, rows) for rows in cells]
    distances = [local.distances(kernel) for local in problems]
    left_out, rows = _scored(cells)
    scored, start = data.scored(rows), _START[kernel]

    @cache
    def trial(widths: int, penalties: int) -> Trial:
        relative_gamma = start.relative_gamma * _GAMMA_STEP**widths
        # A narrower smooth kernel needs more penalty for the same fit.
        alpha = start.alpha * _ALPHA_STEP ** (penalties + widths)
        setting = KernelSetting(kernel, relative_gamma, alpha)
        solved = (
            each.solve(setting, *given)
            for each, *given in zip(problems, distances, left_out, strict=True)
        )
        outputs = data.variants(rows, np.concatenate([each.held_out for each in solved]))
        return Trial(transform, setting, rows, outputs, scored.error(data.mixed(rows, outputs)))

    penalties = _descend(lambda k: trial(0, k).error, 0, range(-6, 6))
    widths = 0
    if kernel != "exponential":
        widths = _descend(lambda k: trial(k, penalties).error, 0, range(-4, 5))
    if widths:
        penalties = _descend(lambda k: trial(widths, k).error, penalties, range(-6, 6))
    return trial(widths, penalties)


def _descend(error_at: Callable[[int], float], start: int, allowed: range) -> int:
    for direction in (1, -1):
        place = start
        while (step := place + direction) in allowed and error_at(step) < 0.997 * error_at(place):
            place = step
        if place != start:
            return place
    return start
