"""Learning from a table that is too large to hold, a chunk at a time."""

import ctypes
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import polars as pl

from elmwood._models.elm.hidden_layer import described_layer
from elmwood._report.scores import Outcomes
from elmwood._tabular.table import OpenTable
from elmwood._utils.options import is_auto
from elmwood._utils.progress import track
from elmwood._utils.types import Array
from elmwood._workflow.dataset import Dataset, count_rows
from elmwood._workflow.estimates import Estimate
from elmwood._workflow.models import ModelChoice, add_rows, silenced
from elmwood._workflow.plans import HOLDOUT, Plan, asked_plan, random_share
from elmwood._workflow.rows import Converter, Examples

# Half the library's default for many rows: a quarter of the time, and of the memory of the sums.
NEURONS = 1_000
GATHERED_CELLS = 1_500_000


def stream(table: OpenTable, converter: Converter, label: str, shown: bool) -> Iterator[Examples]:
    """Yield the rows that have a target, in batches."""
    for chunk in track(converter.batches(table), label, None, shown):
        examples = converter.examples(chunk)
        if examples.labelled.any():
            yield examples[examples.labelled]
        _return_free_memory()


def fit_in_chunks(
    table: OpenTable, estimator: Any, sample: Dataset, holdout: float | None, choice: ModelChoice
) -> Estimate | None:
    """Fit an ELM to the whole table, and correct the sample's facts.

    The layer is drawn from a uniform sample, and a Gram matrix does not depend on order, so it does
    not matter how the table is sorted. The held-out rows are scored, and then added in a second
    pass.
    """
    plan, is_held = _held_out(sample, holdout or HOLDOUT, choice.seed)
    converter = sample.converter
    held = is_held(sample.examples)
    known, unseen = sample.examples[~held], sample.examples[held]
    scored = known.has_weight and unseen.has_weight
    _fix_layer(silenced(estimator, choice.jobs), known if scored else sample.examples)

    sample.facts["checksums"] = checksums = ["0"]

    def learn(wanted: bool, label: str) -> tuple[int, float]:
        count, total = 0, 0.0
        batches = stream(table, converter, label, choice.verbose)
        for examples in _gathered(each[is_held(each) == wanted] for each in batches):
            add_rows(estimator, examples, sample.labels)
            checksums[0] = converter.checksum(examples, checksums[0])
            count, total = count + len(examples), total + float(examples.y.sum())
        return count, total

    first, estimate = learn(False, "Learning"), None
    if scored:
        outcomes = Outcomes.of(estimator, unseen.X, unseen.y, converter.classes, unseen.weights)
        estimate = Estimate.of(plan, outcomes, sample.examples, np.flatnonzero(held))
    count, total = np.add(first, learn(True, "Adding the held-out rows"))
    sample.facts.update(count_rows(table.n_rows, int(count)))
    if sample.labels is None:
        sample.facts["target_mean"] = float(total / count)
    return estimate


def _held_out(sample: Dataset, share: float, seed: int) -> tuple[Plan, Callable[[Examples], Array]]:
    """Return a plan, and a rule that tells its held-out rows in any chunk."""
    if (plan := asked_plan(sample, share, seed)) is None:

        def is_drawn(rows: Examples) -> Array:
            return pl.Series(rows.lines, dtype=pl.Int64).hash(seed).to_numpy() / 2.0**64 < share

        return Plan("holdout", random_share(share)), is_drawn
    tested: Any = sample.examples[plan.splits[0][1]]
    if plan.method == "time":
        return plan, lambda rows: rows.times >= tested.times.min()
    return plan, lambda rows: np.isin(np.asarray(rows.groups), tested.groups)


def _gathered(batches: Iterable[Examples]) -> Iterator[Examples]:
    """Join small batches, since each addition costs the square of the neurons besides its rows."""
    waiting: list[Examples] = []
    for examples in filter(len, batches):
        waiting.append(examples)
        if sum(each.X.size for each in waiting) >= GATHERED_CELLS:
            yield Examples.joined(waiting)
            waiting = []
    if waiting:
        yield Examples.joined(waiting)


def _return_free_memory() -> None:
    """Ask glibc to give back the freed matrices, which it would keep in each thread's heap."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _fix_layer(estimator: Any, examples: Examples) -> None:
    if is_auto(estimator.n_neurons):
        estimator.set_params(n_neurons=min(NEURONS, len(examples)))
    layer = described_layer(estimator)
    estimator.set_params(hidden_layer=layer.fit(examples.X, sample_weight=examples.weights))
