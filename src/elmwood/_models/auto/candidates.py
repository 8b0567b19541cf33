"""The kernel candidates: each kernel solved in overlapping cells, alone and on the first stage."""

from dataclasses import replace

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.features.kernels import Kernel
from elmwood._core.features.samples import draw_by_weight
from elmwood._core.linalg.ridge import Readout
from elmwood._core.predictor import Model
from elmwood._models.auto.cells import Partition, make_cells
from elmwood._models.auto.effort import WIDE, Effort
from elmwood._models.auto.local_kernels import KernelComponent, LocalKernels
from elmwood._models.auto.local_problem import LocalFit
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.search import Inputs, Trial, choose_transform, tune
from elmwood._models.auto.stacker import Candidate, ensemble_selection
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.types import Array

_HELD_OUT_ROWS = 10_000


def kernel_candidates(
    data: TrainingRows,
    inputs: Inputs,
    stage: Model | None,
    effort: Effort,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[list[Candidate], Array]:
    """Return the candidates, and the rows that their held-out outputs are for."""
    partition, cells = _cells(data, inputs.transform, effort, rng, workers)
    trials = _best_kernels(data, inputs, partition.transform, cells, effort, rng, workers)
    left_out, _ = data.distinct.sample(_HELD_OUT_ROWS, rng)
    asked = partition.shares(data.X[left_out], workers)
    cells = [  # the last rows are the cheapest to leave out
        rows[np.argsort(np.isin(rows, left_out[places]), kind="stable")]
        for rows, (places, _) in zip(cells, asked, strict=True)
    ]
    fits, smoothed, known = _fit_cells(data, cells, trials, left_out, asked, workers)
    layout = (data.X, partition, np.concatenate(cells), np.cumsum(list(map(len, cells))))
    candidates = []
    for trial, own, outputs in zip(trials, fits, smoothed, strict=True):
        gammas = np.array([each.kernel.gamma for each in own])
        intercepts = data.split(np.array([each.readout.intercept for each in own]))
        coefs = data.split(np.concatenate([each.readout.coef for each in own]))
        for k, held_out in enumerate(data.variants(left_out[known], outputs[known])):
            component = KernelComponent(
                trial.transform, trial.setting, gammas, intercepts[k], coefs[k]
            )
            kernels = LocalKernels(*layout, (component,))
            terms = (kernels, stage) if k and stage else (kernels,)
            candidates.append(Candidate(trial.setting.kernel, terms, held_out))
    return candidates, left_out[known]


def _cells(
    data: TrainingRows,
    transform: InputTransform,
    effort: Effort,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[Partition, list[Array]]:
    partition, cells = make_cells(transform, data.X, effort, rng, workers)
    if len(cells) <= 2 or data.X.shape[1] > WIDE or not effort.local_rounds:
        return partition, cells
    # Within a cell rows lie far closer than in a sample, and other columns may matter.
    some = _trial_cells(data, transform, cells, effort, rng)
    gentler = [replace(transform, weights=transform.weights**power) for power in (0.5, 1)]
    local, _ = choose_transform(data, some, gentler, effort.local_rounds, workers)
    return make_cells(local, data.X, effort, rng, workers)


def _best_kernels(
    data: TrainingRows,
    inputs: Inputs,
    transform: InputTransform,
    cells: list[Array],
    effort: Effort,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Trial]:
    """Tune each kernel on a few cells, and keep those that an ensemble there would use."""
    # L1 distances between ranks behave much as trees do, whatever suits the other kernels.
    ranks = replace(inputs.ranks or transform, weights=transform.weights)
    some = _trial_cells(data, transform, cells, effort, rng)
    trials = workers.map(
        lambda kernel: tune(data, ranks if kernel == "laplacian" else transform, kernel, some),
        effort.kernels[::-1],  # the slowest first
        "Comparing kernels",
    )
    tried = [Candidate(t.setting.kernel, (), outputs) for t in trials for outputs in t.outputs]
    chosen = ensemble_selection(tried, data.scored(trials[0].rows), effort.n_kernels)
    return [each for each in trials if any(c.family == each.setting.kernel for c in chosen)]


def _trial_cells(
    data: TrainingRows,
    transform: InputTransform,
    cells: list[Array],
    effort: Effort,
    rng: np.random.Generator,
) -> list[Array]:
    """Draw a few cells, favouring those whose targets vary, and keep a compact part of each."""
    variety = np.array([data.truth[rows].var(axis=0).sum() for rows in cells])
    drawn = draw_by_weight(variety + 1e-12, effort.trial_cells, rng)
    most = effort.trial_rows if len(drawn) > 1 else 3 * effort.trial_rows // 2
    parts = []
    for k in drawn:  # a part, not a thinner sample, since the best α depends on the density
        points = transform(data.X[cells[k]])
        along = points @ (rng.standard_normal(len(points)) @ (points - points.mean(axis=0)))
        part = cells[k][np.argsort(along, kind="stable")]
        parts.append(
            rng.permutation(part[:most]) if len(cells) > 1 else rng.permutation(part)[:most]
        )
    return parts


def _fit_cells(
    data: TrainingRows,
    cells: list[Array],
    trials: list[Trial],
    left_out: Array,
    asked: list[tuple[Array, Array]],
    workers: Workers,
) -> tuple[list[list[LocalFit]], Array, Array]:
    """Return, for each kernel, its fit in every cell.

    Also returns each kernel's leave-one-out outputs for the left_out rows, mixed over cells as a
    prediction is, and which of those rows have any.
    """

    def solve(task: tuple[int, int]) -> tuple[LocalFit, Array, Array]:
        (places, shares), rows, trial = asked[task[0]], cells[task[0]], trials[task[1]]
        _, inside, members = np.intersect1d(left_out[places], rows, return_indices=True)
        local = data.local(trial.transform, rows)
        if np.ptp(local.targets, axis=0).any():
            solution = local.solve(trial.setting, local.distances(trial.setting.kernel), members)
        else:
            constant = Readout(np.zeros_like(local.targets), local.targets[0])
            solution = LocalFit(Kernel(trial.setting.kernel), constant, local.targets[members])
        return solution, places[inside], shares[inside]

    tasks = [(cell, k) for cell in range(len(cells)) for k in range(len(trials))]
    results = workers.map(solve, tasks, "Fitting cells", bytes_each=24 * max(map(len, cells)) ** 2)
    smoothed = np.zeros((len(trials), len(left_out), results[0][0].readout.coef.shape[1]))
    covered = np.zeros((len(trials), len(left_out), 1))
    solutions: list[list[LocalFit]] = [[] for _ in trials]
    for (_, k), (solution, places, shares) in zip(tasks, results, strict=True):
        solutions[k].append(solution)
        smoothed[k, places] += shares[:, None] * solution.held_out
        covered[k, places] += shares[:, None]
    return solutions, smoothed / np.maximum(covered, 1e-300), covered[0, :, 0] > 0
