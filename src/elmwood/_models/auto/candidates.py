"""AutoELM's recipe, from a matrix to a committee of experts."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood._core.backends.workers import Workers
from elmwood._core.coding import CodedRows
from elmwood._core.features.kernels import Kernel
from elmwood._core.features.samples import draw_by_weight, draw_pilot, subsample
from elmwood._core.linalg.ridge import Readout
from elmwood._core.problem import Problem
from elmwood._core.validation import HeldOut
from elmwood._models.auto.cells import make_cells
from elmwood._models.auto.effort import WIDE, Effort
from elmwood._models.auto.local_kernels import Committee, Expert, Voice
from elmwood._models.auto.local_problem import LocalFit
from elmwood._models.auto.lookup import fit_recall
from elmwood._models.auto.search import Table, Trial, blend, choose_view, tune
from elmwood._models.auto.steps import fit_steps
from elmwood._models.auto.transforms import View
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array

_HELD_OUT_ROWS = 10_000
_STAGE_ROWS = 500  # with fewer rows, steps are too coarse to help


@dataclass(frozen=True, eq=False)
class Trained:
    """A committee, with leave-one-out outputs for some rows and each column's importance."""

    committee: Committee
    held_out: HeldOut
    importances: Array


def train(problem: Problem, effort: Effort, rng: np.random.Generator) -> Trained:
    """Choose views, cells and kernels, and fit every cell."""
    workers, (n_rows, n_columns) = problem.workers, problem.X.shape
    effort = effort.for_width(n_columns)
    _require_memory(problem, effort)
    distinct = problem.validation_rows(n_rows, rng)
    X, mean_weight = problem.X[distinct.indices], distinct.weights.mean()
    weights, removed = distinct.weights / mean_weight, distinct.removed / mean_weight
    targets, scale, bounds = _standard_targets(problem, distinct.indices, weights)
    table = Table(X, targets, weights, removed, targets.shape[1], bounds)

    pilot = draw_pilot(X, weights, rng)
    kinds = ("standard", "common") if n_columns > WIDE else ("standard", "arcsinh", "ranks")
    views = {kind: View.of(pilot, kind) for kind in kinds}
    few = _informative(table, effort.pilot_rows, rng)
    view, slopes = choose_view(table, [few], list(views.values()), effort.rounds, workers)
    importances = slopes * replace(view, weights=np.ones(n_columns))(X[few]).std(axis=0)
    importances = (
        importances / importances.sum() if importances.any() else np.full(n_columns, 1 / n_columns)
    )
    stage = None
    if n_columns <= WIDE and len(X) >= _STAGE_ROWS:
        stage = fit_steps(Problem(X, targets, weights, workers=workers), pilot, effort.steps, rng)
    if stage is not None:
        table = replace(table, targets=np.hstack([targets, stage[1]]))

    partition, cells = make_cells(view, X, effort, rng, workers)
    if len(cells) > 2 and n_columns <= WIDE and effort.local_rounds:
        # Within a cell rows lie far closer than in the pilot, and other columns may matter.
        some = _trial_cells(table, view, cells, effort, rng)
        gentler = [replace(view, weights=view.weights**power) for power in (0.5, 1)]
        view, _ = choose_view(table, some, gentler, effort.local_rounds, workers)
        partition, cells = make_cells(view, X, effort, rng, workers)
    # L1 distances between ranks behave much as trees do, whichever view suits the other kernels.
    ranks = replace(views.get("ranks", view), weights=view.weights)
    trial_cells = _trial_cells(table, view, cells, effort, rng)
    trials = workers.map(
        lambda kernel: tune(table, ranks if kernel == "laplacian" else view, kernel, trial_cells),
        effort.kernels[::-1],  # the slowest first
        "Comparing kernels",
    )
    shares = blend([each.outputs for each in trials], table.probe(trials[0].rows), effort.blended)
    trials = [each for each, share in zip(trials, shares, strict=True) if share.any()]

    kept, probed = distinct.sample(_HELD_OUT_ROWS, rng)
    asked = partition.shares(X[kept], workers)
    cells = [  # the last rows are the cheapest to leave out
        rows[np.argsort(np.isin(rows, kept[places]), kind="stable")]
        for rows, (places, _) in zip(cells, asked, strict=True)
    ]
    solutions, smoothed, known = _fit_cells(table, cells, trials, kept, asked, workers)
    outputs = [table.variants(kept[known], each[known]) for each in smoothed]
    shares = blend(outputs, table.probe(kept[known]), len(trials))
    blended = np.einsum("kv,kvij->ij", shares, np.array(outputs))
    used = np.flatnonzero(shares.any(axis=1))
    stage_weight = float(shares[:, 1:].sum())
    committee = Committee(
        X,
        partition,
        tuple(Voice(trials[k].view, trials[k].setting, float(shares[k].sum())) for k in used),
        tuple(
            _expert(rows, [each[k] for k in used], shares[used])
            for rows, each in zip(cells, solutions, strict=True)
        ),
        stage[0] if stage is not None and stage_weight else None,
        stage_weight,
        fit_recall(X, targets, distinct.weights, table.probe(kept[known]).error(blended)),
        scale,
    )
    probed = replace(
        probed,
        indices=probed.indices[known],
        weights=probed.weights[known],
        removed=probed.removed[known],
    )
    return Trained(committee, probed.held_out(blended * scale.coef + scale.intercept), importances)


def _require_memory(problem: Problem, effort: Effort) -> None:
    n_rows, n_outputs = problem.Y.shape
    copies = effort.blended * effort.cell_rows / effort.own_rows  # of each row's output weights
    require_memory(
        problem.X.nbytes + n_rows * (250 + 8 * n_outputs * (4 + 3 * copies)),
        f"AutoELM on {n_rows:,} rows and {n_outputs:,} outputs",
        "Use ELMClassifier or ELMRegressor, whose memory does not grow with the rows.",
    )


def _standard_targets(
    problem: Problem, rows: Array, weights: Array
) -> tuple[Array, Readout, tuple[float, float]]:
    """Return targets of about unit size, the way back, and the bounds for judging outputs."""
    targets = problem.Y[rows].astype(float)
    if isinstance(problem.Y, CodedRows):
        return (
            targets,
            Readout(np.ones(targets.shape[1]), np.zeros(targets.shape[1])),
            problem.Y.bounds,
        )
    size = np.maximum(abs(targets).max(axis=0), 1e-300)
    origin = np.average(targets / size, axis=0, weights=weights)
    spread = np.sqrt(np.average(np.square(targets / size - origin), axis=0, weights=weights))
    spread = np.where(spread > 1e-15, spread, 1)
    return (
        (targets / size - origin) / spread,
        Readout(spread * size, origin * size),
        (-np.inf, np.inf),
    )


def _informative(table: Table, size: int, rng: np.random.Generator) -> Array:
    """Draw rows uniformly, but make room for classes too rare to show up in such a draw."""
    rows = subsample(len(table.X), None, size, rng)
    if np.isinf(table.bounds[0]) or len(rows) == len(table.X):
        return rows
    signs = table.targets > 0
    groups = [signs[:, 0], ~signs[:, 0]] if table.n_outputs == 1 else signs.T
    least = max(1, size // (10 * len(groups)))
    extra = [
        subsample(len(members), members, least, rng)
        for members in groups
        if members[rows].sum() < least
    ]
    return np.unique(np.concatenate([rows, *extra]))


def _trial_cells(
    table: Table, view: View, cells: list[Array], effort: Effort, rng: np.random.Generator
) -> list[Array]:
    """Draw a few cells, favouring those whose targets vary, and keep a compact part of each."""
    variety = np.array([table.targets[rows, : table.n_outputs].var(axis=0).sum() for rows in cells])
    drawn = draw_by_weight(variety + 1e-12, effort.trial_cells, rng)
    most = effort.trial_rows if len(drawn) > 1 else 3 * effort.trial_rows // 2
    parts = []
    for k in drawn:  # a part, not a thinner sample, since the best α depends on the density
        points = view(table.X[cells[k]])
        along = points @ (rng.standard_normal(len(points)) @ (points - points.mean(axis=0)))
        part = cells[k][np.argsort(along, kind="stable")]
        parts.append(
            rng.permutation(part[:most]) if len(cells) > 1 else rng.permutation(part)[:most]
        )
    return parts


def _fit_cells(
    table: Table,
    cells: list[Array],
    trials: list[Trial],
    probed: Array,
    asked: list[tuple[Array, Array]],
    workers: Workers,
) -> tuple[list[list[LocalFit]], Array, Array]:
    """Solve every kernel in every cell.

    Also returns each kernel's leave-one-out outputs for the probed rows, mixed over cells as a
    prediction is, and which of those rows have any.
    """

    def solve(task: tuple[int, int]) -> tuple[LocalFit, Array, Array]:
        (places, shares), rows, trial = asked[task[0]], cells[task[0]], trials[task[1]]
        _, inside, members = np.intersect1d(probed[places], rows, return_indices=True)
        patch = table.patch(trial.view, rows)
        if np.ptp(patch.targets, axis=0).any():
            solution = patch.solve(trial.setting, patch.distances(trial.setting.kernel), members)
        else:
            constant = Readout(np.zeros_like(patch.targets), patch.targets[0])
            solution = LocalFit(Kernel(trial.setting.kernel), constant, patch.targets[members])
        return solution, places[inside], shares[inside]

    tasks = [(cell, k) for cell in range(len(cells)) for k in range(len(trials))]
    results = workers.map(
        solve, tasks, "Fitting experts", bytes_each=24 * max(map(len, cells)) ** 2
    )
    smoothed = np.zeros((len(trials), len(probed), table.targets.shape[1]))
    covered = np.zeros((len(trials), len(probed), 1))
    solutions: list[list[LocalFit]] = [[] for _ in cells]
    for (cell, k), (solution, places, shares) in zip(tasks, results, strict=True):
        solutions[cell].append(solution)
        smoothed[k, places] += shares[:, None] * solution.held_out
        covered[k, places] += shares[:, None]
    return solutions, smoothed / np.maximum(covered, 1e-300), covered[0, :, 0] > 0


def _expert(rows: Array, solutions: list[LocalFit], shares: Array) -> Expert:
    """Fold the blend's weights, and the first stage's correction, into the output weights."""
    coefs, intercept = [], 0.0
    for solution, (plain, *staged) in zip(solutions, shares, strict=True):
        signs = np.array([plain + sum(staged), *(-each for each in staged)])
        coef = solution.readout.coef.reshape(len(rows), len(signs), -1)
        coefs.append(np.einsum("v,ivj->ij", signs, coef))
        intercept += signs @ solution.readout.intercept.reshape(len(signs), -1)
    gammas = np.array([solution.kernel.gamma for solution in solutions])
    return Expert(rows, gammas, np.array(coefs), np.asarray(intercept))
