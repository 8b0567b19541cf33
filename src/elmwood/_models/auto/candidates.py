"""The kernel candidates: each kernel solved in overlapping cells, alone and on the first stage."""

from dataclasses import astuple, replace
from functools import partial

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.features.kernels import Kernel
from elmwood._core.linalg.ridge import Readout
from elmwood._models.auto.cells import make_cells
from elmwood._models.auto.effort import Budget
from elmwood._models.auto.local_kernels import KernelComponent, LocalKernels
from elmwood._models.auto.local_problem import KernelSetting, LocalFit
from elmwood._models.auto.planning import KernelPlan
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.search import Inputs, Trial, tune
from elmwood._models.auto.stacker import Candidate, ensemble_selection
from elmwood._models.auto.stand_ins import StandIns
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.types import Array

_LEAST_SAVED = 0.001  # of the error, by a tuned kernel, for stand-ins to be worth their time


def kernel_candidates(
    data: TrainingRows,
    plan: KernelPlan,
    sources: Array | None,
    left_out: Array,
    rng: np.random.Generator,
    workers: Workers,
) -> list[tuple[list[Candidate], Array]]:
    """Return sets of candidates, each with the `left_out` rows that it has outputs for.

    Given the column that each feature comes from, the centres are stand-ins, and not the rows. Each
    kernel gets its own, so that their gaps average out.
    """
    inputs, budget = plan.inputs, plan.budget
    trials = _best_kernels(data, inputs, budget, rng, workers)
    fit = partial(_in_cells, data, inputs.transform, left_out, rng, workers)
    if sources is None:
        return [fit(budget, trials, None)]
    if (saved := _saved(data, trials)) < _LEAST_SAVED:
        return []
    share = min(1, 0.25 + 2.5 * saved)  # what is lost with fewer centres is a part of what is saved
    a_row = share * min(3, max(1, budget.one_cell / len(data.X)))  # a small table can afford more
    draw = partial(StandIns.of, data.X, sources, inputs.transform, a_row)
    drawn = workers.map(
        draw, rng.spawn(len(trials)), "Drawing centres", bytes_each=3 * data.X.nbytes
    )
    return [fit(budget.shrunk(share), [_widened(t)], s) for t, s in zip(trials, drawn, strict=True)]


def _saved(data: TrainingRows, trials: list[Trial]) -> float:
    """Return the share of the first stage's error that the best kernel saved in its trial."""
    if data.base_held_out is None:
        return 1.0
    before = data.scored(rows := trials[0].rows).error(data.base_held_out[rows])
    return 1 - min(each.error for each in trials) / before if before else 0.0


def _widened(trial: Trial) -> Trial:
    """Widen a kernel that was tuned on rows, since stand-ins can follow only its smooth part."""
    kernel, relative_gamma, alpha = astuple(trial.setting)
    return replace(trial, setting=KernelSetting(kernel, 0.4 * relative_gamma, 0.3 * alpha))


def _in_cells(
    data: TrainingRows,
    transform: InputTransform,
    left_out: Array,
    rng: np.random.Generator,
    workers: Workers,
    budget: Budget,
    trials: list[Trial],
    stand_ins: StandIns | None,
) -> tuple[list[Candidate], Array]:
    kept = stand_ins.X if stand_ins else data.X
    partition, cells = make_cells(transform, data.X, kept, budget, rng, workers)
    asked = partition.shares(data.X[left_out], workers)
    cells = [  # the last rows are the cheapest to leave out
        rows[np.argsort(np.isin(rows, left_out[places]), kind="stable")]
        for rows, (places, _) in zip(cells, asked, strict=True)
    ]
    members = list(map(stand_ins.near, cells)) if stand_ins else cells
    fits, smoothed, known = _fit_cells(data, stand_ins, cells, trials, left_out, asked, workers)
    layout = (kept, partition, np.concatenate(members), np.cumsum(list(map(len, members))))
    candidates = []
    for trial, own, outputs in zip(trials, fits, smoothed, strict=True):
        gammas = np.array([each.kernel.gamma for each in own])
        intercepts = data.split(np.array([each.readout.intercept for each in own]))
        coefs = data.split(np.concatenate([each.readout.coef for each in own]))
        for k, held_out in enumerate(data.split(outputs)):
            part = KernelComponent(trial.transform, trial.setting, gammas, intercepts[k], coefs[k])
            kernels = LocalKernels(*layout, (part,), holds_rows=not stand_ins)
            candidates.append(
                Candidate(trial.setting.kernel, kernels, held_out, on_residuals=k > 0)
            )
    return candidates, known


def _best_kernels(
    data: TrainingRows, inputs: Inputs, budget: Budget, rng: np.random.Generator, workers: Workers
) -> list[Trial]:
    """Tune each kernel on a few neighbourhoods, and keep those that an ensemble there would use."""
    some = data.neighbourhoods(
        inputs.transform, budget.trial_cells, budget.trial_rows, rng, workers
    )
    trials = workers.map(
        lambda kernel: tune(data, inputs.for_kernel(kernel), kernel, some),
        budget.kernels[::-1],  # the slowest first
        "Comparing kernels",
    )
    tried = [Candidate(t.setting.kernel, None, data.mixed(t.rows, t.outputs)) for t in trials]
    chosen = ensemble_selection(tried, data.scored(trials[0].rows), budget.n_kernels)
    return [each for each in trials if any(c.family == each.setting.kernel for c in chosen)]


def _fit_cells(
    data: TrainingRows,
    stand_ins: StandIns | None,
    cells: list[Array],
    trials: list[Trial],
    left_out: Array,
    asked: list[tuple[Array, Array]],
    workers: Workers,
) -> tuple[list[list[LocalFit]], Array, Array]:
    """Return, for each kernel, its fit in every cell.

    Also returns each kernel's leave-one-out outputs for the left-out rows, mixed over cells as a
    prediction is, and which of those rows have any.
    """

    def solve(task: tuple[int, int]) -> tuple[LocalFit, Array, Array]:
        (places, shares), rows, trial = asked[task[0]], cells[task[0]], trials[task[1]]
        _, inside, members = np.intersect1d(left_out[places], rows, return_indices=True)
        local = data.local(trial.transform, rows)
        centres = trial.transform(stand_ins.X[stand_ins.near(rows)]) if stand_ins else local.points
        if not np.ptp(local.targets, axis=0).any():
            constant = Readout(np.zeros((len(centres), local.targets.shape[1])), local.targets[0])
            solution = LocalFit(Kernel(trial.setting.kernel), constant, local.targets[members])
        elif stand_ins:
            solution = local.solve_on(centres, trial.setting, members)
        else:
            solution = local.solve(trial.setting, local.distances(trial.setting.kernel), members)
        return solution, places[inside], shares[inside]

    tasks = [(cell, k) for cell in range(len(cells)) for k in range(len(trials))]
    size = (32 if stand_ins else 24) * max(map(len, cells)) ** 2
    results = workers.map(solve, tasks, "Fitting cells", bytes_each=size)
    smoothed = np.zeros((len(trials), len(left_out), results[0][0].readout.coef.shape[1]))
    covered = np.zeros((len(trials), len(left_out), 1))
    solutions: list[list[LocalFit]] = [[] for _ in trials]
    for (_, k), (solution, places, shares) in zip(tasks, results, strict=True):
        solutions[k].append(solution)
        smoothed[k, places] += shares[:, None] * solution.held_out
        covered[k, places] += shares[:, None]
    return solutions, smoothed / np.maximum(covered, 1e-300), covered[0, :, 0] > 0
