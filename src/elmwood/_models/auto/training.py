"""AutoELM from end to end: fit the candidates, then stack them."""

from dataclasses import replace

import numpy as np

from elmwood._core.features.samples import draw_reference
from elmwood._core.problem import Problem
from elmwood._core.validation import HeldOut
from elmwood._models.auto.candidates import kernel_candidates
from elmwood._models.auto.effort import Effort
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.search import choose_inputs
from elmwood._models.auto.stacker import Stack, fit_stack
from elmwood._models.auto.steps import fit_steps
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array


def train(
    problem: Problem, effort: Effort, rng: np.random.Generator
) -> tuple[Stack, HeldOut, Array]:
    """Return the stack, its leave-one-out outputs for some rows, and each column's importance."""
    workers, effort = problem.workers, effort.for_width(problem.X.shape[1])
    _require_memory(problem, effort)
    data = TrainingRows.of(problem, rng)
    sample = draw_reference(data.X, data.weights, rng)
    inputs = choose_inputs(data, sample, effort, rng, workers)
    stage, base = fit_steps(data, sample, effort.steps, rng, workers) or (None, None)
    candidates, rows = kernel_candidates(
        replace(data, base=base), inputs, stage, effort, rng, workers
    )
    stack, outputs = fit_stack(candidates, data, rows)
    return stack, data.distinct.take(rows).held_out(outputs), inputs.importances


def _require_memory(problem: Problem, effort: Effort) -> None:
    n_rows, n_outputs = problem.Y.shape
    copies = effort.n_kernels * effort.cell_rows / effort.own_rows  # of each row's output weights
    require_memory(
        problem.X.nbytes + n_rows * (250 + 8 * n_outputs * (4 + 3 * copies)),
        f"AutoELM on {n_rows:,} rows and {n_outputs:,} outputs",
        "Use ELMClassifier or ELMRegressor, whose memory does not grow with the rows.",
    )
