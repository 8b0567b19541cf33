"""Fitting an ELM to a Dask table."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import is_classifier

from elmwood._core.backends import dask
from elmwood._core.backends.workers import Workers
from elmwood._core.calibration.coding import ENCODINGS, ClassCoding
from elmwood._core.estimator.base import undoable
from elmwood._core.estimator.predictor import Numbers, Predictor
from elmwood._core.estimator.reservoir import ClassTotals, Reservoir
from elmwood._core.features.layer import Layer
from elmwood._core.features.samples import reference_size
from elmwood._core.features.scaler import Scaler
from elmwood._core.ridge.fitting import require_memory_for_gram
from elmwood._core.ridge.solve import in_least_precision, precisions_for, require_finite_system
from elmwood._models.elm.hidden_layer import copy_columns, layer_source
from elmwood._models.online.batch import Batch
from elmwood._models.online.statistics import Statistics
from elmwood._models.online.stream import Stream
from elmwood._utils.inputs import as_targets, check_batch_weights, check_numeric_targets, check_rows
from elmwood._utils.labels import apply_class_weight_to_batch, check_labels, weights_by_class
from elmwood._utils.options import check_choice, draw_seed, make_rng
from elmwood._utils.outliers import warn_of_gross_targets
from elmwood._utils.types import Array, Matrix, Table

SAMPLED_PARTITIONS = 64  # the layer is drawn from this many, evenly spaced

Summed: TypeAlias = tuple[Statistics, Scaler]  # whose scaler uses the columns that moved


@dataclass(frozen=True, eq=False)
class _Reader:
    """Checks partitions as `fit` checks a table, and does a worker's share of each pass."""

    columns: Any  # an estimator that knows only the table's columns, and the unit of its weights
    coding: ClassCoding | None = None
    class_weight: Any = None

    def rows(self, X: Table, y: Table, weights: Table) -> tuple[Matrix, Array, Array | None] | None:
        y = as_targets(y, X.shape[0])
        if not len(y):
            return None
        X = check_rows(self.columns, X, reset=False)
        return X, y, self.weights(weights, len(y))

    def weights(self, weights: Table, n_rows: int) -> Array | None:
        return self.columns._in_weight_unit(check_batch_weights(weights, n_rows), reset=False)

    def sample(
        self, size: int, seed: int, number: int, *partition: Table
    ) -> tuple[Reservoir, tuple[int, ...]] | None:
        if (rows := self.rows(*partition)) is None:
            return None
        rng = np.random.default_rng([seed, number])
        return Reservoir.of(rows[0], rows[2], size, rng), rows[1].shape[1:]

    def classes(self, _: int, y: Table, weights: Table) -> ClassTotals | None:
        if not len(y):
            return None
        labels = check_labels(y, len(y), multilabel=True, at_least=1)
        return ClassTotals.of(labels, self.weights(weights, len(y)))

    def sum(
        self, summing: Callable[[Batch], Summed], number: int, *partition: Table
    ) -> Summed | None:
        if (rows := self.rows(*partition)) is None:
            return None
        X, y, weights = rows
        if self.coding is None:
            y = check_numeric_targets(y, len(y)).reshape(len(y), -1)
            place = f"row {{}} of partition {number} (counting from 0)"
            warn_of_gross_targets(y, weights, place)
        else:
            labels = check_labels(y, len(y), multilabel=True, at_least=1)
            y = self.coding.codes_of(labels)
            weights = apply_class_weight_to_batch(self.class_weight, labels, weights)
        batch = Batch(X, y, weights).live()
        return summing(batch) if len(batch) else None


@undoable
def fit_partitions(model: Any, X: Table, y: Table, sample_weight: Table) -> Any:
    """Fit an ELM to a Dask table, and leave its rows where they lie."""
    check_rows(model, dask.blank_row(X), reset=True)
    model._predictor = Predictor()  # with no encoding from an earlier stream
    if y is None:
        as_targets(y, 0)
    partitions = list(enumerate(dask.partitions_of(X, y=y, sample_weight=sample_weight)))
    reader = _Reader(type(model)())
    copy_columns(model, reader.columns)
    (first_weights,) = dask.compute(partitions[0][1][2])
    for estimator in (model, reader.columns):
        estimator._in_weight_unit(_checked_alone(first_weights), reset=True)
    settings, workers = model._settings(), model._workers()
    source, random_state = layer_source(model)
    size = reference_size(model.n_features_in_, 2 * (source.n_neurons or 0))
    sample, n_rows, target_shape, classes = _first_pass(model, reader, partitions, size)
    if classes is not None:
        reader = _with_classes(reader, classes, model)
    layer = source.draw(sample.X, sample.weights, make_rng(random_state))

    each = replace(workers, n_jobs=workers.n_jobs or 1, verbose=False)  # Dask runs a task a core
    merge = partial(_merge_statistics, settings.forgetting)
    precisions = precisions_for(settings.precision, n_rows, layer.n_features)
    require_memory_for_gram(layer.n_features)

    def attempt(precision: str, has_finer: bool) -> Summed:
        summing = partial(
            _sum, layer, reader.coding, precision, each, settings.forgetting, has_finer
        )
        lazy = dask.reduce_partitions(partial(reader.sum, summing), merge, partitions)
        (summed,) = dask.compute(lazy, verbose=workers.verbose)
        if summed is None:
            raise ValueError("Every class weight is zero; at least one must be positive.")
        statistics, scaler = summed
        require_finite_system(statistics.system(settings, workers))
        if has_finer:
            statistics.solve(settings, workers, margin=1)
        return statistics, scaler

    statistics, scaler = in_least_precision(precisions, attempt)
    stream = Stream(replace(layer, scaler=scaler), settings, reader.coding, statistics).tuned()
    stream.solved(workers)  # now, so that its errors are this call's
    return model._resume(stream, reader.coding or Numbers(flat=target_shape == ()))


def _sum(
    layer: Layer,
    coding: ClassCoding | None,
    precision: str,
    workers: Workers,
    forgetting: float,
    may_round: bool,
    batch: Batch,
) -> Summed:
    layer = layer.unmasked(batch.X)
    with workers.limited():
        statistics = Statistics.of(layer, batch, coding, precision, workers, forgetting, may_round)
    return statistics, layer.scaler


def _merge_statistics(forgetting: float, first: Summed, second: Summed) -> Summed:
    return first[0].followed_by(second[0], forgetting), first[1].pooled(second[1])


def _checked_alone(weights: Table) -> Array | None:
    """Return one partition's weights, unless they are wrong, which its own pass will report."""
    with suppress(ValueError):
        return check_batch_weights(weights, np.size(weights))
    return None


def _first_pass(
    model: Any, reader: _Reader, partitions: list[Any], size: int
) -> tuple[Reservoir, int, tuple[int, ...], ClassTotals | None]:
    """Return a sample, roughly how many rows there are, the shape of a target, and the classes."""
    lazy = None
    if is_classifier(model):
        labels = [(number, parts[1:]) for number, parts in partitions]
        lazy = dask.reduce_partitions(reader.classes, ClassTotals.merge, labels)
    work = partial(reader.sample, size, draw_seed(make_rng(model.random_state)))
    places = np.linspace(0, len(partitions) - 1, min(len(partitions), SAMPLED_PARTITIONS))
    chosen = [partitions[round(place)] for place in places]
    found, classes = dask.compute(dask.reduce_partitions(work, _merge_samples, chosen), lazy)
    if len(chosen) < len(partitions) and (found is None or found[0].n_rows < size):
        chosen = partitions
        (found,) = dask.compute(dask.reduce_partitions(work, _merge_samples, chosen))
    if found is None or not found[0].n_rows:
        raise ValueError("X has no rows, or every sample weight is zero.")
    return found[0], found[0].n_rows * len(partitions) // len(chosen), found[1], classes


def _merge_samples(first: Any, second: Any) -> Any:
    return first[0].merge(second[0]), first[1]


def _with_classes(reader: _Reader, classes: ClassTotals, model: Any) -> _Reader:
    """Return the reader with the whole table's coding, and the weight of each class."""
    coding, by_class = classes.coding, model.class_weight
    encoding = check_choice("encoding", model.encoding, ENCODINGS)
    if coding.kind != "multilabel":
        labels = check_labels(coding.classes, len(coding.classes))
        coding = ClassCoding.of(labels, encoding)
        if by_class is not None:
            factors = weights_by_class(by_class, coding.classes.tolist(), classes.totals)
            by_class = dict(zip(coding.classes.tolist(), factors.tolist(), strict=True))
    return replace(reader, coding=coding, class_weight=by_class)
