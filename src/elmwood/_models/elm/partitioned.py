"""Fitting an ELM to a Dask table, and predicting one lazily."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import Any, cast

import numpy as np
from sklearn.base import is_classifier

from elmwood._core.backends import dask as cluster
from elmwood._core.backends.workers import Workers
from elmwood._core.base import Method, training
from elmwood._core.coding import ENCODINGS, ClassCoding
from elmwood._core.features.layer import Layer
from elmwood._core.features.samples import pilot_size
from elmwood._core.fitting import require_memory_for_gram
from elmwood._core.solve import in_least_precision, precisions_for, require_finite_system
from elmwood._models.elm.batch import Batch
from elmwood._models.elm.hidden_layer import copy_columns, described_layer
from elmwood._models.elm.reservoir import ClassTotals, RowSample
from elmwood._models.elm.statistics import Sums
from elmwood._models.elm.stream import Stream
from elmwood._models.elm.weights import check_batch_weights, weigh_batch
from elmwood._utils.inputs import (
    as_targets,
    check_numeric_targets,
    check_rows,
)
from elmwood._utils.labels import apply_class_weight, check_labels
from elmwood._utils.options import check_choice, draw_seed, make_rng
from elmwood._utils.types import Array, Matrix, Table

SAMPLED_PARTITIONS = 64  # the layer is drawn from this many, evenly spaced


def fits_dask(fit: Method) -> Method:
    """Let an online estimator's `fit` take a Dask table, and leave its rows where they lie."""

    @wraps(fit)
    def dispatched(self: Any, X: Table, y: Table, sample_weight: Table = None) -> Any:
        return (_fit if cluster.is_dask(X) else fit)(self, X, y, sample_weight)

    return cast(Method, dispatched)


def lazy_on_dask(method: Method) -> Method:
    """Let an online estimator's output method return a lazy Dask array for a Dask table."""

    @wraps(method)
    def dispatched(self: Any, X: Table) -> Any:
        if not cluster.is_dask(X):
            return method(self, X)
        # A light copy: it is sent to every worker, and later training must not change it.
        model = self._without_training_state().set_params(n_jobs=self.n_jobs or 1, verbose=False)
        return cluster.map_partitions(getattr(model, method.__name__), X)

    return cast(Method, dispatched)


def scores_dask(score: Method) -> Method:
    """Let `score` take a Dask table. Its targets and predictions come to the client; X does not."""

    @wraps(score)
    def dispatched(self: Any, X: Table, y: Table, sample_weight: Table = None) -> Any:
        if not cluster.is_dask(X):
            return score(self, X, y, sample_weight)
        from sklearn.metrics import accuracy_score, r2_score  # slow to import

        metric = accuracy_score if is_classifier(self) else r2_score
        y, weights = cluster.compute(y, sample_weight)
        return metric(y, self.predict(X).compute(), sample_weight=weights)

    return cast(Method, dispatched)


@dataclass(frozen=True, eq=False)
class _Reader:
    """Checks partitions as `fit` checks a table, and does a worker's share of each pass."""

    columns: Any  # an estimator that knows only the table's columns
    coding: ClassCoding | None = None
    class_weight: Any = None

    def rows(self, X: Table, y: Table, weights: Table) -> tuple[Matrix, Array, Array | None] | None:
        y = as_targets(y, X.shape[0])
        if not len(y):
            return None
        X = check_rows(self.columns, X, reset=False)
        return X, y, check_batch_weights(weights, len(y))

    def sample(
        self, size: int, seed: int, number: int, *partition: Table
    ) -> tuple[RowSample, tuple[int, ...]] | None:
        if (rows := self.rows(*partition)) is None:
            return None
        rng = np.random.default_rng([seed, number])
        return RowSample.of(rows[0], rows[2], size, rng), rows[1].shape[1:]

    def classes(self, _: int, y: Table, weights: Table) -> ClassTotals | None:
        if not len(y):
            return None
        labels = check_labels(y, len(y), multilabel=True, at_least=1)
        return ClassTotals.of(labels, check_batch_weights(weights, len(y)))

    def sum(self, summing: Callable[[Batch], Sums], _: int, *partition: Table) -> Sums | None:
        if (rows := self.rows(*partition)) is None:
            return None
        X, y, weights = rows
        if self.coding is None:
            y = check_numeric_targets(y, len(y)).reshape(len(y), -1)
        else:
            labels = check_labels(y, len(y), multilabel=True, at_least=1)
            y = self.coding.codes_of(labels)
            weights = weigh_batch(self.class_weight, labels, weights)
        batch = Batch(X, y, weights).live()
        return summing(batch) if len(batch) else None


@training
def _fit(model: Any, X: Table, y: Table, sample_weight: Table) -> Any:
    settings, workers = model._settings(), model._workers()
    check_rows(model, cluster.blank_row(X), reset=True)
    if y is None:
        as_targets(y, 0)
    partitions = list(enumerate(cluster.partitions_of(X, y=y, sample_weight=sample_weight)))
    reader = _Reader(type(model)())
    copy_columns(model, reader.columns)
    hidden = described_layer(model)
    size = pilot_size(model.n_features_in_, 2 * (hidden._recipe().n_neurons or 0))
    sample, n_rows, target_shape, classes = _survey(model, reader, partitions, size)
    if classes is not None:
        reader = _with_classes(reader, classes, model)
    if not hasattr(hidden, "_layer"):
        hidden._draw(sample.X, sample.weights)

    each = replace(workers, n_jobs=workers.n_jobs or 1, verbose=False)  # Dask runs a task a core
    merge = partial(Sums.followed_by, forgetting=settings.forgetting)
    precisions = precisions_for(settings.precision, n_rows, hidden.n_neurons_)
    require_memory_for_gram(hidden.n_neurons_)

    def attempt(precision: str, has_finer: bool) -> Sums:
        summing = partial(_sum, hidden._layer, reader.coding, precision, each, settings.forgetting)
        lazy = cluster.reduce_partitions(partial(reader.sum, summing), merge, partitions)
        (sums,) = cluster.compute(lazy, verbose=workers.verbose)
        if sums is None:
            raise ValueError("Every class weight is zero; at least one must be positive.")
        require_finite_system(sums.system(settings, workers))
        if has_finer:
            sums.solve(settings, workers, margin=1)
        return sums

    sums = in_least_precision(precisions, attempt)
    model.hidden_layer_ = hidden
    model._resume_from(Stream(hidden._layer, settings, reader.coding, sums).tuned())
    model._solution()  # now, so that its errors are this call's
    if classes is None:
        model._flat = target_shape == ()
    return model


def _sum(
    layer: Layer,
    coding: ClassCoding | None,
    precision: str,
    workers: Workers,
    forgetting: float,
    batch: Batch,
) -> Sums:
    with workers.limited():
        return Sums.of(layer, batch, coding, precision, workers, forgetting)


def _survey(
    model: Any, reader: _Reader, partitions: list[Any], size: int
) -> tuple[RowSample, int, tuple[int, ...], ClassTotals | None]:
    """Return a sample, roughly how many rows there are, the shape of a target, and the classes."""
    lazy = None
    if is_classifier(model):
        labels = [(number, parts[1:]) for number, parts in partitions]
        lazy = cluster.reduce_partitions(reader.classes, ClassTotals.merge, labels)
    work = partial(reader.sample, size, draw_seed(make_rng(model.random_state)))
    places = np.linspace(0, len(partitions) - 1, min(len(partitions), SAMPLED_PARTITIONS))
    chosen = [partitions[round(place)] for place in places]
    found, classes = cluster.compute(cluster.reduce_partitions(work, _merge_samples, chosen), lazy)
    if len(chosen) < len(partitions) and (found is None or found[0].n_rows < size):
        chosen = partitions
        (found,) = cluster.compute(cluster.reduce_partitions(work, _merge_samples, chosen))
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
            weighted = apply_class_weight(by_class, labels, classes.totals)
            factors = weighted / np.where(classes.totals > 0, classes.totals, 1)
            by_class = dict(zip(coding.classes.tolist(), factors.tolist(), strict=True))
    return replace(reader, coding=coding, class_weight=by_class)
