"""From an open table to a fitted model with its report."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from elmwood import __version__
from elmwood._models.table.model import TableModel, own_importances
from elmwood._tabular.options import Note
from elmwood._tabular.table import OpenTable
from elmwood._utils.memory import require_memory
from elmwood.cli.steps import estimates, splits
from elmwood.cli.steps.dataset import Dataset, Roles, load, survey
from elmwood.cli.steps.estimates import Estimate
from elmwood.cli.steps.models import Recipe, settings_of, silenced, train
from elmwood.cli.steps.streaming import fit_in_chunks

IN_MEMORY_CELLS = 8_000_000  # a larger table is read in chunks, by the model that can
SAMPLE_CELLS = 2_000_000  # of such a table, to learn the encoding and the layer from
_TEXT_CELLS = 8  # what a cell of text may come to, once it is held and encoded


def fit_table(
    table: OpenTable,
    roles: Roles,
    recipe: Recipe,
    holdout: float | None,
    notes: list[Note],
    announce: Callable[[dict[str, Any]], None] = lambda facts: None,
) -> TableModel:
    """Learn from every row, and estimate the error. `announce` hears how the table was read."""
    roles = _checked(roles.found_in(table), recipe)
    reading = survey(table, roles)
    width = sum(_TEXT_CELLS if column.kind == "text" else 1 for column in reading.columns)
    chunked = recipe.name == "elm" and table.n_rows * width > IN_MEMORY_CELLS
    if not chunked:
        _require_memory(recipe, table.n_rows, len(reading.columns))
    most = int(np.clip(SAMPLE_CELLS // width, 2_000, 100_000)) if chunked else None
    semi = recipe.name == "semi"
    data = load(table, reading, roles, notes, unlabelled=semi, most=most, seed=recipe.seed)
    _require_memory(recipe, *data.examples.X.shape)
    if recipe.forgets:
        _require_oldest_first(data)
    if recipe.implied_task:
        data.facts["task_reason"] = f"because --model {recipe.name} does no other"
    estimator = recipe.build(data.labels, data.facts.get("class_rows"))
    announce(data.facts)

    if chunked:
        estimate = fit_in_chunks(table, estimator, data, holdout, recipe)
    else:
        estimate = _fit_in_memory(estimator, data, holdout, recipe)
    if estimate is None:
        notes.append(Note("There are too few rows to estimate the error this way.", warning=True))
    notes += data.converter.notes()
    usual = estimate.report(data.facts) if estimate else None
    notes += estimates.recall_notes(usual, weighted=bool(recipe.class_weight))
    latest = estimates.check_latest(estimator, data, usual, notes, recipe.verbose)
    importances = estimate.importances if estimate else {}
    if recipe.name == "auto":
        importances = own_importances(estimator, data.converter.encoding)
    # A model's own intervals rest on leave-one-out errors, which do not hold for later rows.
    own_intervals = recipe.name == "auto" and not (roles.time or roles.group)
    return data.packed(
        silenced(estimator),
        estimate.intervals() if estimate and not own_intervals else None,
        model=recipe.name,
        settings=settings_of(estimator),
        estimate=usual,
        latest_estimate=latest,
        importances=importances,
        read_in_chunks=chunked,
        seed=recipe.seed,
        version=__version__,
    )


def _checked(roles: Roles, recipe: Recipe) -> Roles:
    if roles.time and roles.group:
        raise ValueError("--time and --group each choose the held-out rows. Give only one.")
    if recipe.forgets and not roles.time:
        raise ValueError(
            "--forgetting favours the latest rows, so the error must be estimated on them. Name "
            "the column that orders the rows with --time."
        )
    if roles.weight and recipe.name in ("markov", "semi"):
        raise ValueError(f"--model {recipe.name} cannot weight rows. Leave out --weight.")
    if (only := recipe.implied_task) and roles.task not in (None, only):
        raise ValueError(f"--model {recipe.name} does only {only}. Choose another --model.")
    return replace(roles, task=roles.task or only)


def _require_oldest_first(data: Dataset) -> None:
    times, column = data.examples.times, data.converter.time
    assert times is not None
    assert column is not None
    if splits.direction_of(times) != 1:
        raise ValueError(
            f"--forgetting takes the rows as they come, and they are not in rising order of "
            f"{column.name!r}. Sort them, oldest first."
        )


def _require_memory(recipe: Recipe, n_rows: int, width: int) -> None:
    # The table, its features and a trial's share of them; then AutoELM's copies and kernels.
    needed = 3 * 8.0 * n_rows * width
    if recipe.name == "auto":
        needed += 5 * 8.0 * n_rows * width + min(1e9, 32.0 * n_rows**2)
    require_memory(
        needed,
        f"The table is too large for --model {recipe.name}: learning from {n_rows:,} rows",
        "Use --model elm, which reads a file of any size in chunks.",
    )


def _fit_in_memory(
    estimator: Any, data: Dataset, holdout: float | None, recipe: Recipe
) -> Estimate | None:
    split = estimates.asked_split(data, holdout, recipe.seed)
    train(estimator, data.examples, data.labels)
    silenced(estimator, recipe.jobs)  # or every trial and prediction would draw its own bars
    if split is None and holdout is None and recipe.name == "auto":
        return estimates.leave_one_out(estimator, data.examples)
    rng = np.random.default_rng(recipe.seed)
    split = split or splits.at_random(data.examples, data.labels is not None, holdout, rng)
    seed = None if recipe.name == "auto" else recipe.seed
    return estimates.by_trials(estimator, data, split, seed, recipe.verbose)
