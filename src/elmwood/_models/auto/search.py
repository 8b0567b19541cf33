"""Choosing views, kernels and their blend by leave-one-out error."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.linalg.ridge import LeaveOneOutRows
from elmwood._models.auto.local_problem import LocalFit, Patch, Setting
from elmwood._models.auto.transforms import View
from elmwood._utils.types import Array

# Where each kernel's search starts. The two rough kernels barely care about their width, since
# widening one does what a larger α does.
_START = {
    "exponential": Setting("exponential", 0.5, 0.01),
    "laplacian": Setting("laplacian", 1.0, 0.02),
    "matern": Setting("matern", 1.0, 0.02),
    "rbf": Setting("rbf", 1.0, 0.05),
}
_ALPHA_STEP = 4.0
_SHARPNESS_STEP = 2.5
# Weights are judged on the rows that suggested them, so small gains are mostly luck.
_GAIN = 0.995  # a change must lower the error to this share of it
_WORTH_A_ROUND = 0.015  # and save this share for another to be tried
_GRADIENT_ROWS = 300
_BLEND_STEPS = 16
_SCORED_ROWS = 2100
_KERNEL_CHARGE = 0.002  # the share of the error that a further kernel must save


@dataclass(frozen=True, eq=False)
class Table:
    """The distinct training rows.

    `targets` holds the true ones and, if there is a first stage, its outputs after them. Smoothing
    is linear, so one solve then gives both the plain fit and the fit to that stage's residuals.
    """

    X: Array
    targets: Array
    weights: Array
    removed: Array
    n_outputs: int
    bounds: tuple[float, float]

    def patch(self, view: View, rows: Array) -> Patch:
        """Return these rows, ready to solve."""
        return Patch(view(self.X[rows]), self.targets[rows], self.weights[rows], self.removed[rows])

    def probe(self, rows: Array) -> LeaveOneOutRows:
        """Return what scores outputs for these rows."""
        truth = self.targets[rows, : self.n_outputs]
        return LeaveOneOutRows(rows, truth, self.weights[rows], self.removed[rows], self.bounds)

    def variants(self, rows: Array, smoothed: Array) -> list[Array]:
        """Return a smoother's outputs alone and, if there is a first stage, on top of it."""
        plain, of_stage = np.split(smoothed, [self.n_outputs], axis=1)
        if not of_stage.size:
            return [plain]
        return [plain, plain - of_stage + self.targets[rows, self.n_outputs :]]


@dataclass(frozen=True, eq=False)
class Trial:
    """A setting in a view, with its leave-one-out outputs in each variant and their least error."""

    view: View
    setting: Setting
    rows: Array
    outputs: list[Array]
    error: float


def choose_view(
    table: Table, cells: list[Array], views: list[View], rounds: int, workers: Workers
) -> tuple[View, Array]:
    """Pick a view, then weight its columns by how much the fitted function leans on each.

    Returns the view, and the function's root mean square slope along each column of it.
    """
    table = replace(table, targets=table.targets[:, : table.n_outputs])
    probed, rows = _scored(cells)
    probe = table.probe(rows)

    def attempt(view: View, setting: Setting) -> tuple[float, View, Setting, Array]:
        squares, outputs = np.zeros(len(view.weights)), []
        for cell, some in zip(cells, probed, strict=True):
            patch = table.patch(view, cell)
            distances = patch.distances(setting.kernel)
            solution = patch.solve(setting, distances, some)
            squares[view.weights > 0] += _squared_slopes(patch, distances, solution)
            outputs.append(solution.held_out)
        return probe.error(np.concatenate(outputs)), view, setting, np.sqrt(squares) * view.weights

    def best_of(options: list[tuple[View, Setting]]) -> tuple[float, View, Setting, Array]:
        results = workers.map(lambda option: attempt(*option), options, "Weighing columns")
        least = min(result[0] for result in results)
        return next(result for result in results if result[0] * _GAIN <= least)

    start = _START["exponential"]
    error, view, setting, slopes = best_of(
        [(view, replace(start, alpha=alpha)) for view in views for alpha in (0.004, 0.1)]
    )
    for _ in range(rounds):
        if not (slopes.any() and error):
            break
        # Half a step, for where the slopes are mostly noise, and a full one.
        steps = (np.sqrt(slopes * view.weights), slopes)
        result = best_of([(replace(view, weights=_pruned(step)), setting) for step in steps])
        gain = 1 - result[0] / error
        if gain > 1 - _GAIN:
            error, view, setting, slopes = result
        if gain < _WORTH_A_ROUND:
            break
    return view, slopes


def _scored(cells: list[Array]) -> tuple[list[Array], Array]:
    """Return the rows to score: their places in each cell, and in the table."""
    # The last rows are the cheapest to leave out.
    probed = [np.arange(len(rows))[-_SCORED_ROWS // len(cells) :] for rows in cells]
    return probed, np.concatenate([cell[some] for cell, some in zip(cells, probed, strict=True)])


def _squared_slopes(patch: Patch, distances: Array, solution: LocalFit) -> Array:
    """Return the summed square of the exponential kernel fit's slope along each column."""
    step = 1 + len(distances) // _GRADIENT_ROWS
    near = distances[::step]
    # The kernel has a corner at its own centre, which is left out.
    pull = np.exp(-solution.kernel.gamma * near) / np.where(near > 0, near, np.inf)
    points, squares = patch.centred.astype(pull.dtype), np.zeros(patch.points.shape[1])
    for coef in solution.readout.coef.T[:32].astype(pull.dtype):
        forces = pull * coef
        gradients = forces @ points - forces.sum(axis=1, keepdims=True) * points[::step]
        squares += patch.weights[::step] @ np.square(gradients, dtype=float)
    return squares * (solution.kernel.gamma**2 * step)


def _pruned(weights: Array) -> Array:
    weights = weights / weights.max()
    return np.where(weights > 1e-3, weights, 0)


def tune(table: Table, view: View, kernel: str, cells: list[Array]) -> Trial:
    """Walk a grid of penalties and widths downhill, scoring on these cells."""
    patches = [table.patch(view, rows) for rows in cells]
    distances = [patch.distances(kernel) for patch in patches]
    probed, rows = _scored(cells)
    probe, start = table.probe(rows), _START[kernel]

    @cache
    def trial(widths: int, penalties: int) -> Trial:
        sharpness = start.sharpness * _SHARPNESS_STEP**widths
        # A narrower smooth kernel needs more penalty for the same fit.
        alpha = start.alpha * _ALPHA_STEP ** (penalties + widths)
        setting = Setting(kernel, sharpness, alpha)
        solved = (
            each.solve(setting, *given)
            for each, *given in zip(patches, distances, probed, strict=True)
        )
        outputs = table.variants(rows, np.concatenate([each.held_out for each in solved]))
        return Trial(view, setting, rows, outputs, min(map(probe.error, outputs)))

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


def blend(outputs: list[list[Array]], probe: LeaveOneOutRows, most: int) -> Array:
    """Return weights, kernels by variants, by adding whichever lowers the error most each time."""
    counts = np.zeros((len(outputs), len(outputs[0])))
    total, best, least = np.zeros_like(outputs[0][0]), counts, np.inf
    for step in range(1, _BLEND_STEPS + 1):
        used = counts.sum(axis=1) > 0
        errors = {
            (k, v): probe.error((total + each) / step)
            for k, variants in enumerate(outputs)
            for v, each in enumerate(variants)
            if used[k] or used.sum() < most
        }
        lowest = min(errors.values())
        k, v = next(pick for pick, error in errors.items() if error <= lowest * (1 + 1e-6))
        counts[k, v] += 1
        total += outputs[k][v]
        charged = errors[k, v] * (1 + _KERNEL_CHARGE * counts.any(axis=1).sum())
        if charged < 0.9995 * least:
            best, least = counts / step, charged
    return best
