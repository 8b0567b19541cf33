"""Fitting a model of raw columns to a table that is too large to hold.

The estimator is given a uniform sample, and fits it as it would any table. With it goes the
`Whole`, on which the additive model's solver then carries on.
"""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import clone, is_classifier

from elmwood._core.backends import dask
from elmwood._core.backends.partitions import DaskPartitions, Partitions
from elmwood._core.backends.workers import split_rows
from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.estimator.base import undoable
from elmwood._core.estimator.reservoir import Reservoir
from elmwood._core.validation.held_out import HeldOut
from elmwood._core.validation.whole import Block, Whole
from elmwood._models.table.outlying_targets import outlying_targets, set_aside_message
from elmwood._models.table.raw_columns import Encoded
from elmwood._models.table.survey import Survey, Surveyor, TypedRows, warn_of_no_exposure
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoders import ExposureColumn, Role
from elmwood._tabular.encoding import Encoding, Learning, ignore_unseen, learn_encoding, named_frame
from elmwood._tabular.profiles import profile_of_values
from elmwood._utils.inputs import as_targets, check_batch_weights, check_numeric_targets
from elmwood._utils.labels import check_labels, weights_by_class
from elmwood._utils.matrices import dense
from elmwood._utils.options import check_flag, draw_seed, make_rng
from elmwood._utils.types import Array, Table

MOST_ROWS, MOST_CELLS = 1_000_000, 100_000_000  # of a table that is loaded whole
SAMPLE_ROWS = (20_000, 500_000)
_SAMPLE_FEATURES, _BLOCK_FEATURES = 20_000_000, 4_000_000
_FEATURES_AN_OUTPUT = 10  # what the solver's arrays for one come to
_ENCODING_ROWS, _ENCODING_CELLS = (2_000, 100_000), 2_000_000


def is_large(n_rows: int, n_columns: int) -> bool:
    """Tell whether a table is to be learnt from in parts."""
    return n_rows > MOST_ROWS or (n_rows * n_columns > MOST_CELLS and can_sample(n_rows))


def can_sample(n_rows: int) -> bool:
    """Tell whether the least sample is much smaller than a table."""
    return n_rows > 2 * SAMPLE_ROWS[0]


def encoding_rows(n_columns: int) -> int:
    """Return the size of the sample from which a large table's encoding is learnt."""
    return int(np.clip(_ENCODING_CELLS // n_columns, *_ENCODING_ROWS))


@dataclass(frozen=True, eq=False)
class LargeTable:
    """A table that has been surveyed: its encoding, a sample, and the way to all of its rows."""

    encoding: Encoding
    sample: TypedRows
    X: Array  # the sample's features
    whole: Whole
    reader: "_Reader"
    survey: Survey

    @classmethod
    def of(
        cls,
        model: Any,
        parts: Partitions,
        n_rows: int,
        n_outputs: int,
        encoding: Encoding,
        how: Learning,
    ) -> Self:
        """Survey some parts of `TypedRows` for a model, given the encoding of a few of them."""
        width = len(encoding.sources) + _FEATURES_AN_OUTPUT * n_outputs
        share = min(np.clip(_SAMPLE_FEATURES // width, *SAMPLE_ROWS) / n_rows, 1)
        names = [each.name for each in encoding.columns if isinstance(each, CategoryColumn)]
        exposure = next((c for c in encoding.columns if isinstance(c, ExposureColumn)), None)
        seed = draw_seed(make_rng(model.random_state))
        surveyor = Surveyor(clone(model), is_classifier(model), names, exposure, share, seed)
        survey: Survey = parts.reduce(surveyor, Survey.merge, "Drawing a sample")
        if not survey.n_rows[1]:
            raise ValueError("The exposure is zero in every row that has weight.")
        if survey.n_rows[2]:
            warn_of_no_exposure(survey.n_rows[2])
        encoding, sample = encoding.recounted(survey.tallies, how), TypedRows.joined(survey.sample)
        reader = _Reader(encoding, exposure)
        settle = _with_classes if survey.classes else _with_extremes
        reader, sample = settle(model, reader, sample, survey)
        _, total, lost = survey.totals
        whole = Whole(
            parts.mapped(reader),
            int(survey.n_rows[1]),
            _level_counts(encoding, survey.n_rows[1]),
            total / (total - lost) if 0 < lost < total else 1.0,
        )
        survey = replace(survey, sample=[], tallies={})
        return cls(encoding, sample, reader.features(sample), whole, reader, survey)

    def keeps(self, y: Array) -> Array:
        """Return the positions of those of some targets that are not set aside as outliers."""
        return np.flatnonzero(self.reader.keeps(y.reshape(len(y), -1)))

    def fit(self, model: Any, is_pandas: bool = False) -> HeldOut:
        """Fit the model, and return its outputs for rows of the sample that it held out."""
        # These have been settled on the whole table.
        settled: dict[str, Any] = {"keep_outliers": True}
        if is_classifier(model):
            settled = {"class_weight": self.reader.class_weight}
        given = {name: getattr(model, name) for name in settled}
        X, rows = Encoded(self.X, self.encoding, is_pandas), self.sample
        try:
            held_out = model.set_params(**settled)._fit(X, rows.y, rows.weights, None, self.whole)
        finally:
            model.set_params(**given)
        for name in ("loo_indices_", "loo_predictions_", "loo_probabilities_"):  # of the sample
            vars(model).pop(name, None)
        profile = profile_of_values(self.encoding, rows.values, rows.weights)
        model._predictor = replace(model._predictor, profile=profile)
        return held_out


@undoable
def fit_if_large(model: Any, X: Table, y: Table, sample_weight: Table) -> bool:
    """Fit a model to a Dask table where it lies, unless that is small enough to load."""
    width, workers = dask.blank_row(X).shape[1], model._workers()
    if (lengths := dask.known_lengths(X)) and not is_large(sum(lengths), width):
        return False
    parts = DaskPartitions(workers, dask.partitions_of(X, y=y, sample_weight=sample_weight))
    parts, seed = parts.mapped(_checked), draw_seed(make_rng(model.random_state))
    sample = partial(_count_and_sample, encoding_rows(width), seed)
    first = parts.reduce(sample, _merged, "Counting the rows")
    if first is None or not (is_large(first[0], width) and first[1].n_rows):
        return False
    (_, few, y), exposure = first, getattr(model, "exposure", None)
    options = {"detailed": True, "store_rows": model._stores_rows}
    encoding = learn_encoding(few.X, **options, exposure=exposure, share=len(few.keys) / first[0])
    frame, names = named_frame(few.X)
    how = Learning(**options, declared={names[k] for k in frame.categorical})
    n_outputs = len(set(y.X[:, 0].tolist())) if is_classifier(model) else y.X.shape[1]
    typed = parts.mapped(partial(_typed, encoding, is_classifier(model)))
    table = LargeTable.of(model, typed, few.n_rows, n_outputs, encoding, how)
    table.fit(model, hasattr(X, "iloc"))
    return True


def _checked(part: tuple[Table, Table, Table]) -> tuple[Table, Array, Array] | None:
    X, y, weights = part
    if not len(y := as_targets(y, X.shape[0])):
        return None
    weights = check_batch_weights(weights, len(y))
    return X if hasattr(X, "iloc") else dense(X), y, np.ones(len(y)) if weights is None else weights


def _count_and_sample(size: int, seed: int, number: int, part: tuple[Table, Array, Array]) -> Any:
    """Return the number of rows, a sample of their inputs and one of their targets."""
    X, y, weights = part
    rng = np.random.default_rng([seed, number, 1])
    inputs = Reservoir.of(X, weights, size, rng)
    return len(y), inputs, Reservoir.of(y.reshape(len(y), -1), weights, 1000, rng)


def _merged(first: Any, second: Any) -> Any:
    return first[0] + second[0], *map(Reservoir.merge, first[1:], second[1:])


def _typed(encoding: Encoding, has_classes: bool, part: tuple[Table, Array, Array]) -> TypedRows:
    X, y, weights = part
    y = as_targets(y, len(y), one_column=True) if has_classes else check_numeric_targets(y, len(y))
    return TypedRows(pl.DataFrame(list(encoding.values(X))), y, weights)


@dataclass(frozen=True, eq=False)
class _Reader:
    """Makes blocks of those typed rows that count."""

    encoding: Encoding
    exposure: ExposureColumn | None
    coding: ClassCoding | None = None
    class_weight: dict[Any, float] | None = None
    bounds: Array | None = None  # of the targets that are kept,
    set_aside: Array | None = None  # and the values that are not

    def __call__(self, rows: TypedRows) -> Iterator[Block | None]:
        step = _BLOCK_FEATURES // len(self.encoding.sources) + 1
        return (self._block(rows[some]) for some in split_rows(len(rows), step))

    def _block(self, rows: TypedRows) -> Block | None:
        weights, Y = rows.weights, rows.y.reshape(len(rows), -1)
        if self.coding:
            codes = self.coding.codes_of(check_labels(rows.y, len(rows), at_least=1))
            Y = self.coding.targets(codes)[:] > 0
            if self.class_weight:
                weights = weights * np.array([*self.class_weight.values()])[codes]
        is_kept = (weights > 0) & self.keeps(Y)
        if self.exposure:
            is_kept &= rows.values[self.exposure.name].to_numpy() > self.exposure.negligible
        if not is_kept.any():
            return None
        kept = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
        return Block(self.features(rows[kept]), Y[kept], weights[kept])

    def features(self, rows: TypedRows) -> Array:
        values = (rows.values[each.name] for each in self.encoding.schema.columns)
        return self.encoding.encode(values, len(rows), ignore_unseen)

    def keeps(self, Y: Array) -> Array:
        if self.bounds is None or self.set_aside is None:
            return np.ones(len(Y), bool)
        is_code = np.isin(Y, self.set_aside) & (Y.shape[1] == 1)
        return ((self.bounds[0] <= Y) & (self.bounds[1] >= Y) & ~is_code).all(axis=1)


def _with_classes(
    model: Any, reader: _Reader, sample: TypedRows, survey: Survey
) -> tuple[_Reader, TypedRows]:
    """Settle the classes and their weights, and add to the sample those that it missed."""
    assert survey.classes is not None
    classes, by_class = survey.classes.coding.classes, None
    coding = ClassCoding.of(check_labels(classes, len(classes)))
    if model.class_weight is not None:
        factors = weights_by_class(model.class_weight, classes.tolist(), survey.classes.totals)
        by_class = dict(zip(classes.tolist(), factors.tolist(), strict=True))
    drawn = set(sample.y.tolist())
    missed = np.flatnonzero([each not in drawn for each in survey.notable.y.tolist()])
    sample = TypedRows.joined([sample, survey.notable[missed]])
    return replace(reader, coding=coding, class_weight=by_class), sample


def _with_extremes(
    model: Any, reader: _Reader, sample: TypedRows, survey: Survey
) -> tuple[_Reader, TypedRows]:
    """Set outlying targets aside, and see that the sample shows the signs that the others have."""
    both = TypedRows.joined([sample, survey.notable])
    Y = both.y.reshape(len(both), -1)
    is_screened = not check_flag("keep_outliers", model.keep_outliers)
    if is_screened and len(rows := outlying_targets(reader.features(both), both.y, None)):
        others = np.delete(Y, rows, axis=0)
        bounds = np.array([others.min(axis=0), others.max(axis=0)])
        reader = replace(reader, bounds=bounds, set_aside=np.unique(Y[rows]))
        first = "the table" if both.lines is None else f"line {both.lines[rows[0]]:,}"
        warnings.warn(set_aside_message(both.y, rows, first, is_sampled=True), stacklevel=6)
    kept = np.flatnonzero(reader.keeps(Y))
    signs, drawn = np.sign(Y[kept]), kept < len(sample)
    for column in signs.T:
        drawn[np.unique(column, return_index=True)[1]] = True  # the sample's own rows come first
    return reader, both[kept[drawn]]


def _level_counts(encoding: Encoding, n_rows: int) -> dict[int, Array]:
    """Return, for each feature that numbers levels, the rows at each, unseen and missing."""
    counts = {}
    for k in np.flatnonzero(encoding.roles == Role.LEVEL).tolist():
        column: Any = encoding.columns[encoding.sources[k]]
        missing = column.has_missing * (n_rows - column.counts.sum() - column.n_pooled)
        counts[k] = np.append(column.counts, [column.n_pooled, missing])
    return counts
