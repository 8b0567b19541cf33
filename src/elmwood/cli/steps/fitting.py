"""From an open table to a fitted model with its report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elmwood import __version__
from elmwood._models.explanation.explain import Explanation
from elmwood._models.table.model import TableModel, own_importances
from elmwood._models.table.raw import threshold_report
from elmwood._tabular.options import Note
from elmwood._tabular.table import OpenTable
from elmwood._utils.memory import require_memory
from elmwood.cli.steps import estimates, splits
from elmwood.cli.steps.dataset import Dataset, Roles, infer_schema, load
from elmwood.cli.steps.decisions import Decisions
from elmwood.cli.steps.estimates import Estimate
from elmwood.cli.steps.explaining import explain_sample
from elmwood.cli.steps.models import ModelChoice, settings_of, silenced, train
from elmwood.cli.steps.scores import Outcomes
from elmwood.cli.steps.streaming import fit_in_chunks

IN_MEMORY_CELLS = 8_000_000  # a larger table is read in chunks, by the model that can
SAMPLE_CELLS = 2_000_000  # of such a table, to learn the encoding and the layer from
_TEXT_CELLS = 8  # what a cell of text may come to, once it is held and encoded


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, and what a page about it shows: held-out outcomes, and a sample's explanation."""

    model: TableModel
    outcomes: Outcomes | None
    explanation: Explanation | None


def fit_table(
    table: OpenTable,
    roles: Roles,
    choice: ModelChoice,
    decisions: Decisions,
    holdout: float | None,
    notes: list[Note],
    announce: Callable[[dict[str, Any]], None] = lambda facts: None,
) -> Fitted:
    """Learn from every row, and estimate the error. `announce` hears how the table was read."""
    roles = _checked(roles.found_in(table), choice)
    if (decisions.increasing or decisions.decreasing) and not choice.reads_details:
        raise ValueError("--increasing and --decreasing need --model auto or additive.")
    schema = infer_schema(table, roles)
    width = sum(_TEXT_CELLS if column.kind == "text" else 1 for column in schema.columns)
    chunked = (
        choice.name == "elm" and not choice.tests_itself and table.n_rows * width > IN_MEMORY_CELLS
    )
    if not chunked:
        _require_memory(choice, table.n_rows, len(schema.columns))
    most = int(np.clip(SAMPLE_CELLS // width, 2_000, 100_000)) if chunked else None
    semi = choice.name == "semi"
    data = load(
        table,
        schema,
        roles,
        notes,
        unlabelled=semi,
        minus_one=semi,
        most=most,
        seed=choice.seed,
        detailed=choice.reads_details,
        store_rows="store_rows" in choice.options,
    )
    _require_memory(choice, *data.examples.X.shape)
    if choice.forgets and roles.time:
        _require_oldest_first(data)
    if choice.implied_task:
        data.facts["task_reason"] = f"because --model {choice.name} does no other"
    estimator = choice.build(data.labels, data.facts.get("class_rows"))
    estimator.set_params(**decisions.parameters(data))
    rule = decisions.rule(data.converter.classes)
    announce(data.facts)

    if chunked:
        estimate = fit_in_chunks(table, estimator, data, holdout, choice)
    else:
        estimate = _fit_in_memory(estimator, data, holdout, choice)
        if choice.name == "elm":  # by which an update knows these rows again
            data.facts["checksums"] = [data.converter.checksum(data.examples)]
    if estimate is None:
        notes.append(Note("There are too few rows to estimate the error this way.", warning=True))
    notes += data.converter.notes()
    threshold = None
    if rule and estimate:
        outcomes = estimate.outcomes
        threshold = rule.fitted(outcomes.predicted, outcomes.truth, outcomes.weights)
    elif rule:
        raise ValueError("There are too few held-out rows to choose a threshold on.")
    usual = estimate.report(data.facts, threshold) if estimate else None
    notes += estimates.recall_notes(usual, weighted=bool(choice.class_weight or rule))
    latest, is_harder = estimates.check_latest(
        estimator, data, usual, threshold, notes, choice.verbose
    )
    reports = {
        "estimate": usual,
        "latest_estimate": latest and latest.report(data.facts, threshold),
    }
    if is_harder:
        estimate, reports = (
            latest,
            reports | {"estimate": reports["latest_estimate"], "random_estimate": usual},
        )
    # A model's own intervals rest on the rows that tuned it, and know of no trend.
    own_intervals = choice.reads_details and not (roles.time or roles.group or is_harder)
    model = data.packed(
        silenced(estimator),
        estimate.intervals(data.examples.y) if estimate and not own_intervals else None,
        model=choice.name,
        settings=settings_of(estimator),
        **reports,
        read_in_chunks=chunked,
        seed=choice.seed,
        version=__version__,
        **decisions.facts(data.converter.classes),
    )._deciding_by(threshold)
    explanation = explain_sample(model, data.chunk, choice.seed)
    model.report_ |= threshold_report(model, threshold)
    model.report_["importances"] = _importances(model, explanation)
    return Fitted(model, estimate.outcomes if estimate else None, explanation)


def _importances(model: TableModel, explanation: Explanation | None) -> dict[str, float]:
    if explanation is None:
        return own_importances(model.model, model._fitted().encoding)
    used = set(model.feature_names_in_)
    return {name: share for name, share in explanation.importances.items() if name in used}


def _checked(roles: Roles, choice: ModelChoice) -> Roles:
    if roles.time and roles.group:
        raise ValueError("--time and --group each choose the held-out rows. Give only one.")
    if choice.forgets and not (roles.time or choice.tests_itself):
        raise ValueError(
            "--forgetting favours the latest rows, so the error must be estimated on them. Name "
            "the column that orders the rows with --time."
        )
    if roles.weight and choice.name in ("markov", "semi"):
        raise ValueError(f"--model {choice.name} cannot weight rows. Leave out --weight.")
    if (only := choice.implied_task) and roles.task not in (None, only):
        raise ValueError(f"--model {choice.name} does only {only}. Choose another --model.")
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


def _require_memory(choice: ModelChoice, n_rows: int, width: int) -> None:
    # The table, its features and a trial's share of them; then AutoELM's copies and kernels.
    needed = 3 * 8.0 * n_rows * width
    if choice.name == "auto":
        needed += 5 * 8.0 * n_rows * width + min(1e9, 32.0 * n_rows**2)
    require_memory(
        needed,
        f"The table is too large for --model {choice.name}: learning from {n_rows:,} rows",
        "Use --model elm, which reads a file of any size in chunks.",
    )


def _fit_in_memory(
    estimator: Any, data: Dataset, holdout: float | None, choice: ModelChoice
) -> Estimate | None:
    split = estimates.asked_split(data, holdout, choice.seed)
    train(estimator, data.examples, data.labels, encoding=data.converter.encoding)
    silenced(estimator, choice.jobs)  # or every trial and prediction would draw its own bars
    if choice.tests_itself and holdout is None and data.examples.groups is None:
        return estimates.prequential(estimator, data.examples)
    if split is None and holdout is None and choice.name == "auto":
        return estimates.leave_one_out(estimator, data.examples)
    rng = np.random.default_rng(choice.seed)
    split = split or splits.at_random(data.examples, data.labels is not None, holdout, rng)
    return estimates.by_trials(estimator, data, split, choice.verbose)
