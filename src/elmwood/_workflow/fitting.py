"""From an open table to a fitted model with its report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from elmwood import __version__
from elmwood._core.calibration.intervals import Intervals
from elmwood._core.calibration.thresholds import Threshold, ThresholdRule
from elmwood._core.estimator.predictor import Numbers
from elmwood._core.estimator.targets import IntervalRegressor
from elmwood._core.validation.splits import direction_of
from elmwood._models.explanation.explain import Explanation
from elmwood._models.table.large import can_sample, encoding_rows, is_large
from elmwood._models.table.model import TableModel, own_importances
from elmwood._models.table.raw import threshold_report
from elmwood._report import page, wording
from elmwood._report.scores import Outcomes
from elmwood._report.terms import terms_of
from elmwood._tabular.options import Note
from elmwood._tabular.schema import Schema
from elmwood._tabular.table import OpenTable
from elmwood._utils.memory import available_memory, require_memory
from elmwood._utils.rows import naming_lines
from elmwood._workflow.dataset import (
    Dataset,
    Roles,
    describe_columns,
    infer_schema,
    load,
    without_outlying_targets,
)
from elmwood._workflow.decisions import Decisions
from elmwood._workflow.dependence import date_plans, group_plans
from elmwood._workflow.estimates import Estimate, fit_and_estimate, refit_estimate
from elmwood._workflow.explaining import explain_sample
from elmwood._workflow.headline import ranked, recalibrated
from elmwood._workflow.large_tables import fit_large, surveyed
from elmwood._workflow.models import ModelChoice, settings_of, silenced
from elmwood._workflow.plans import at_random
from elmwood._workflow.streaming import fit_in_chunks

IN_MEMORY_CELLS = 8_000_000  # a larger table is read in chunks, by the plain ELM
_TEXT_CELLS = 8  # what a cell of text may come to, once it is held and encoded


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model, and what a page about it shows: held-out outcomes, and a sample's explanation."""

    model: TableModel
    outcomes: Outcomes | None
    explain: Callable[[], Explanation | None]

    def write_page(self, path: Path) -> None:
        """Write the page. The table must still be open."""
        facts, scores = self.model.report, self.model.report["estimate"]
        about = f"{wording.estimate_title(scores, 'Estimated')}." if scores else ""
        positive = facts.get("threshold", facts).get("positive")
        page.write_page(
            path,
            f"Predicting {facts['target']}",
            [*wording.task_lines(facts), *wording.model_lines(facts)],
            page.scores_section(
                scores, self.outcomes, about, positive, wording.other_estimate_lines(facts)
            ),
            page.effects_section(self.explain(), terms_of(self.model)),
        )


def fit_table(
    table: OpenTable,
    roles: Roles,
    choice: ModelChoice,
    decisions: Decisions,
    holdout: float | None,
    notes: list[Note],
    announce: Callable[[dict[str, Any]], None],
) -> Fitted:
    """Learn from every row, and estimate the error. `announce` hears how the table was read."""
    if (decisions.increasing or decisions.decreasing) and not choice.reads_details:
        raise ValueError("--increasing and --decreasing need --model auto or additive.")
    roles = _checked(roles.found_in(table), choice)
    if choice.scheduler and (roles.time or roles.group or holdout or not table.can_split):
        raise ValueError(
            "--scheduler needs a Parquet file or a folder of them, and does not go with --time, "
            "--group or --holdout. Leave it out."
        )
    schema = infer_schema(table, roles)
    data, in_chunks = _read(table, schema, roles, choice, holdout, notes)
    estimator = choice.build(data.labels, data.facts.get("class_rows"))
    estimator.set_params(**decisions.parameters(data))
    if choice.reads_details and data.labels is None:
        estimator.set_params(exposure=roles.exposure)
        with naming_lines(data.examples.lines):  # before any outlier is set aside
            estimator._loss_for(data.examples.y, data.examples.weights)
    is_screened = data.labels is None and not getattr(estimator, "keep_outliers", True)
    large = None
    if in_chunks and choice.reads_details:
        large, data = surveyed(table, data, estimator, choice)
        data.facts["columns"] = describe_columns(table, schema, data.converter, roles)
    if is_screened:
        data = data if large else without_outlying_targets(data, notes)
        estimator.set_params(keep_outliers=True)  # so that every fold has the same rows
    rule = decisions.rule(data.converter.classes)
    announce(data.facts)

    fit = partial(fit_in_chunks, table) if in_chunks else fit_and_estimate
    estimate = fit_large(large, estimator, data) if large else fit(estimator, data, holdout, choice)
    if estimate is None:
        if rule:
            raise ValueError("There are too few held-out rows to choose a threshold on.")
        notes.append(Note("There are too few rows to estimate the error this way.", warning=True))
    silenced(estimator, choice.jobs)
    if choice.name == "elm" and not in_chunks:  # by which an update knows these rows again
        data.facts["checksums"] = [data.converter.checksum(data.examples)]
    notes += data.converter.notes()

    if choice.reads_details:
        data.facts.update(estimator._facts(data.converter.encoding))
    data.facts.update(decisions.costs())
    if "exposure" in data.facts:
        data.facts["mean_rate"] = _mean_rate(data, estimator)

    estimates = {"estimate": estimate} if estimate else {}
    if estimate and not (roles.independent or estimate.plan.method in ("time", "test_then_train")):
        trials = _trials(table, roles, data, estimator, choice)
        fair = estimate
        if large and trials:
            trials = [_of_a_sample(each, len(data.examples)) for each in trials]
            plan = at_random(data, None, choice.seed)
            fair = refit_estimate(estimator, data, plan, choice) or fair
        estimates = ranked(estimate, trials, notes, fair)
        if "random_estimate" in estimates and data.labels is not None:
            estimates = recalibrated(estimator, estimates)
        estimate = estimates["estimate"]
    threshold, reports = _decided(estimates, rule, data.facts)
    if estimate:
        notes += _recall_notes(reports["estimate"], weighted=bool(choice.class_weight or rule))

    if is_screened:
        estimator.set_params(keep_outliers=False)
    intervals = _intervals(estimator, estimate, data)
    model = data.packed(
        silenced(estimator),
        intervals,
        model=choice.name,
        settings=settings_of(estimator),
        **reports,
        read_in_chunks=in_chunks,
        seed=choice.seed,
        version=__version__,
        **decisions.facts(data.converter.classes),
    )._deciding_by(threshold)
    explain = cache(partial(explain_sample, model, data.chunk, choice.seed))
    model.report |= threshold_report(model, threshold)
    model.report["importances"] = _importances(model, explain)
    return Fitted(model, estimate.outcomes if estimate else None, explain)


def _read(
    table: OpenTable,
    schema: Schema,
    roles: Roles,
    choice: ModelChoice,
    holdout: float | None,
    notes: list[Note],
) -> tuple[Dataset, bool]:
    """Return the table's rows, and whether they are only a sample of one to be read in chunks."""
    width = sum(_TEXT_CELLS if column.kind == "text" else 1 for column in schema.columns)
    can_stream = choice.name == "elm" and not choice.tests_itself
    in_chunks = can_stream and table.n_rows * width > IN_MEMORY_CELLS
    if choice.reads_details and not (roles.time or roles.group or holdout):
        in_chunks = is_large(table.n_rows, len(schema.columns)) or (
            can_sample(table.n_rows)
            and _bytes_for(choice, table.n_rows, len(schema.columns)) > available_memory()
        )
    if not in_chunks:
        _require_memory(choice, table.n_rows, len(schema.columns))
        if choice.scheduler:
            notes.append(Note("The table is small enough to be learnt from here, with no cluster."))
    most = encoding_rows(len(schema.columns) if choice.reads_details else width)
    data = load(
        table,
        schema,
        roles,
        notes,
        unlabelled=choice.name == "semi",
        minus_one=choice.name == "semi",
        most=most if in_chunks else None,
        seed=choice.seed,
        detailed=choice.reads_details,
        store_rows=choice.store_rows,
    )
    _require_memory(choice, *data.examples.X.shape)
    if choice.forgets and (times := data.examples.times) is not None and direction_of(times) != 1:
        raise ValueError(
            f"--forgetting takes the rows as they come, and they are not in rising order of "
            f"{roles.time!r}. Sort them, oldest first."
        )
    if flag := choice.flag_for_amounts:
        data.facts["task_reason"] = f"because of {flag}"
    if choice.implied_task:
        data.facts["task_reason"] = f"because --model {choice.name} does no other"
    return data, in_chunks


def _mean_rate(data: Dataset, estimator: Any) -> float:
    exposures = estimator._exposures(data.examples.X)
    mean = partial(np.average, weights=data.examples.weights)
    return float(mean(data.examples.y) / mean(exposures))


def _trials(
    table: OpenTable, roles: Roles, data: Dataset, estimator: Any, choice: ModelChoice
) -> list[Estimate]:
    """Estimate the error on later dates and new groups, for each column that may show them."""
    columns = data.chunk.values.drop(filter(None, [roles.target, roles.weight]), strict=False)
    dropped = [name for name in roles.drop if name not in data.chunk.values]
    if dropped and (aside := table.glance(dropped, data.chunk.lines)) is not None:
        columns = columns.hstack(aside)  # dropping a column leaves the rows as dependent
    plans = date_plans(data, columns)
    plans += [] if roles.group else group_plans(data, columns, choice.seed)
    return list(filter(None, (refit_estimate(estimator, data, plan, choice) for plan in plans)))


def _of_a_sample(trial: Estimate, n_rows: int) -> Estimate:
    description = f"{trial.plan.description}, in a sample of {n_rows:,}"
    return replace(trial, plan=replace(trial.plan, description=description))


def _decided(
    estimates: dict[str, Estimate], rule: ThresholdRule | None, facts: dict[str, Any]
) -> tuple[Threshold | None, dict[str, Any]]:
    """Choose any threshold on the leading estimate's rows. Return it, and their reports."""
    threshold, reports = None, dict.fromkeys(("estimate", "latest_estimate", "group_estimate"))
    if rule and (lead := estimates["estimate"]):
        threshold = rule.fitted(lead.outcomes.predicted, lead.outcomes.truth, lead.outcomes.weights)
        apart = lead.deciding_by(rule)
        estimates = {key: apart if e.plan is lead.plan else e for key, e in estimates.items()}
    return threshold, reports | {key: e.report(facts, threshold) for key, e in estimates.items()}


def _recall_notes(report: dict[str, Any], weighted: bool) -> list[Note]:
    """Say what to do if most rows of the rarer of two classes are missed."""
    if weighted or len(classes := report.get("classes", {})) != 2:
        return []
    (name, rare), (_, common) = sorted(classes.items(), key=lambda pair: pair[1]["rows"])
    if rare["recall"] is None or rare["recall"] >= 0.5 or 3 * rare["rows"] > common["rows"]:
        return []
    text = (
        f"{name!r} is rare, and only {rare['recall']:.0%} of it is found. To find more, use "
        f"--choose-threshold f1 --positive {name!r}, or --class-weight balanced."
    )
    return [Note(text)]


def _intervals(estimator: Any, estimate: Estimate | None, data: Dataset) -> Intervals | None:
    """Give a regressor the intervals of refits that know more than it does.

    Returns them if the estimator has no place for intervals, so that the model holds one set.
    """
    if data.labels is not None or estimate is None or estimate.rows is None:
        return None
    if not isinstance(estimator, IntervalRegressor):
        return estimate.intervals(data.examples.y)
    if estimate.plan.method in ("time", "group") or not estimator._intervals():
        output = Numbers(flat=True, intervals=estimate.intervals(data.examples.y))
        estimator._predictor = replace(estimator._predictor, output=output)
    return None


def _importances(model: TableModel, explain: Callable[[], Explanation | None]) -> dict[str, float]:
    if (own := own_importances(model.model, model._fitted().encoding)) or not (found := explain()):
        return own
    used = set(model.feature_names_in_)
    return {name: share for name, share in found.importances.items() if name in used}


def _checked(roles: Roles, choice: ModelChoice) -> Roles:
    if roles.time and roles.group:
        raise ValueError("--time and --group each choose the held-out rows. Give only one.")
    if roles.independent and (roles.time or roles.group):
        raise ValueError("--independent denies what --time and --group say. Give only one.")
    if choice.forgets and not (roles.time or choice.tests_itself):
        raise ValueError(
            "--forgetting favours the latest rows, so the error must be estimated on them. Name "
            "the column that orders the rows with --time."
        )
    if roles.weight and choice.name in ("markov", "semi"):
        raise ValueError(f"--model {choice.name} cannot weight rows. Leave out --weight.")
    if (flag := choice.flag_for_amounts) and roles.task == "classification":
        raise ValueError(f"{flag} is for amounts and counts, and not for classes. Leave it out.")
    if flag:
        return replace(roles, task="regression")
    if (only := choice.implied_task) and roles.task not in (None, only):
        raise ValueError(f"--model {choice.name} does only {only}. Choose another --model.")
    return replace(roles, task=roles.task or only)


def _bytes_for(choice: ModelChoice, n_rows: int, width: int) -> float:
    # The table, its features and a trial's share of them; then AutoELM's copies and kernels.
    needed = 3 * 8.0 * n_rows * width
    if choice.name == "auto":
        needed += 5 * 8.0 * n_rows * width + min(1e9, 32.0 * n_rows**2)
    return needed


def _require_memory(choice: ModelChoice, n_rows: int, width: int) -> None:
    remedy = "Use --model elm, which reads a file of any size in chunks."
    if choice.reads_details and can_sample(n_rows):
        remedy += " So does this model, without --time, --group and --holdout."
    job = f"The table is too large for --model {choice.name}: learning from {n_rows:,} rows"
    require_memory(_bytes_for(choice, n_rows, width), job, remedy)
