"""Reading format 1, which was a dump of private attributes. No other module knows their names.

The records become today's objects, which `load` then checks as it does those of later formats.
"""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from elmwood._core.calibration.coding import ClassCoding
from elmwood._core.calibration.intervals import Conformal
from elmwood._core.estimator.predictor import Numbers, Predictor
from elmwood._core.features.kernels import Kernel, KernelMap, PrecomputedMap
from elmwood._core.features.layer import Layer
from elmwood._core.features.maps import LinearMap
from elmwood._core.features.neurons import LayerSpec
from elmwood._core.features.scaler import Scaler
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.penalty import PenaltyPath
from elmwood._core.linalg.ridge import Readout
from elmwood._core.ridge.model import Hidden, Model
from elmwood._io.model_files.container import Contents
from elmwood._io.model_files.estimators import restore
from elmwood._io.model_files.fields import require
from elmwood._io.model_files.legacy.lookup import ExactMatchLookup
from elmwood._io.model_files.legacy.steps import StepMap
from elmwood._io.model_files.resuming import RESUMING
from elmwood._io.model_files.values import BUILDERS, Reader, Writer, entry
from elmwood._models.auto.cells import Partition
from elmwood._models.auto.local_kernels import KernelComponent, LocalKernels
from elmwood._models.auto.local_problem import KernelSetting
from elmwood._models.auto.stack import Stack
from elmwood._models.auto.transforms import InputTransform
from elmwood._models.online.batch import Batch, Settings
from elmwood._models.online.statistics import Statistics
from elmwood._models.online.stream import Stream
from elmwood._models.online.warm_up import WarmUp
from elmwood._models.table.model import TableModel
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.dates import ISO, TIME
from elmwood._tabular.encoders import BooleanColumn, DateColumn, DroppedColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.schema import ColumnType, Schema
from elmwood._tabular.text import TextColumn
from elmwood._utils.types import Array

# A few records that each refer twice to the last would stand for a tree too large to use.
_MOST_SHARING = 100
_STATE = (
    *("_fit", "_coding", "_flat", "_stream", "_layer", "_encoding", "_committee", "_misses"),
    *("_miss_weights", "_sklearn_output_config", "estimator_", "hidden_layer_"),
    *("n_features_in_", "feature_names_in_"),
)


def read_format1(contents: Contents) -> Any:
    """Build each record in turn, and return the last, which is the model."""
    reader = _Reader(contents.arrays)
    for record in contents.document["objects"]:
        reader.add(record)
    require(hasattr(type(reader.objects[-1]), "fit"), "it holds no estimator")
    return reader.objects[-1]


class _Reader(Reader):
    def __init__(self, arrays: list[Array]) -> None:
        super().__init__(arrays)
        self.objects: list[Any] = []
        self.sizes: list[int] = []  # the values in each object, counting shared ones each time
        self.written = 0

    def add(self, record: dict[str, Any]) -> None:
        self.sizes.append(size := len(str(record)))
        self.written += size
        if "fields" not in record:
            built = _estimator(
                record["type"], *map(self.members, (record["parameters"], record["attributes"]))
            )
        elif build := (BUILDERS | _PARTS).get(record["type"]):
            built = build(**self.members(record["fields"]))
        else:
            built = self.other(record["type"], None)
        require(
            self.sizes[-1] <= _MOST_SHARING * self.written,
            "it stands for far more values than it holds",
        )
        self.objects.append(built)

    def other(self, tag: str, content: Any) -> Any:
        if tag != "object":
            return super().other(tag, content)
        value = entry(self.objects, content)
        self.sizes[-1] += self.sizes[content]
        return value


def _estimator(name: str, parameters: dict[str, Any], attributes: dict[str, Any]) -> Any:
    old = SimpleNamespace(**{each.strip("_"): attributes.pop(each, None) for each in _STATE})
    renamed = {"_deviation": "target_scale_", "_pilot_rows": "pilot_indices_"}
    model = restore(name, parameters, {renamed.get(k, k): v for k, v in attributes.items()})
    if old.sklearn_output_config:
        model._sklearn_output_config = old.sklearn_output_config
    if old.feature_names_in is not None:
        model.feature_names_in_ = old.feature_names_in
    if old.n_features_in is None:
        states = old.fit, old.stream, old.layer, old.encoding, old.estimator
        require(all(each is None for each in states), "it is fitted, but has no number of columns")
        return model
    model.n_features_in_ = old.n_features_in
    output = old.coding or (old.stream and old.stream.coding)
    if old.misses is not None:
        intervals = Conformal(old.misses.reshape(len(old.misses), -1), old.miss_weights)
        output = Numbers(old.misses.ndim == 1, intervals)
    elif old.flat is not None or name == "ELMRanker":
        output = Numbers(old.flat is not False)
    function = old.committee or (old.layer and Hidden(old.layer))
    encoding = old.encoding and _encoding(old.encoding)
    model._predictor = Predictor(function, output, encoding, inner=old.estimator)
    if old.fit:
        model._predictor = Predictor(old.fit.model, output, None, old.fit.alpha, old.fit.path)
    if old.stream:  # if it has no weights it is solved, so it must be checked first
        writer, sizes = Writer(), ChainMap({"columns": old.n_features_in})
        data = RESUMING.write(old.stream, writer, name)
        model._accumulator = RESUMING.read(data, Reader(writer.arrays), sizes)
    return model


def _encoding(old: Any, schema: Schema | None = None) -> Encoding:
    """Give each column the type that its encoder used to parse for itself."""
    known = {each.name: each for each in schema.columns} if schema else {}
    types = []
    for column, kind, form in old.columns:
        read = known.get(column.name, ColumnType(column.name, "text"))
        if read.kind == "text" != kind:
            read = ColumnType(column.name, kind, date_format=form, missing=read.missing)
        types.append(read)
    names = tuple(each.name for each in types)
    schema = schema or Schema((), names, None, old.named, None)
    return Encoding.of(replace(schema, columns=tuple(types)), [each[0] for each in old.columns])


def _encoder(kind: type, reads: str) -> Callable[..., Any]:
    def build(has_gaps: bool | None = None, date_format: str | None = None, **fields: Any) -> Any:
        column = kind(**fields) if has_gaps is None else kind(**fields, has_missing=has_gaps)
        if kind is not DateColumn:
            return column, reads, None
        return (column, "date", date_format or ISO) if column.trend else (column, "time", TIME)

    return build


def _table_model(
    reading: Schema,
    encoding: Any,
    model: Any,
    target: Any,
    report: Any,
    weight: Any,
    residuals: Any,
) -> TableModel:
    intervals = (
        None if residuals is None else Conformal(residuals[:, None], np.ones(len(residuals)))
    )
    column = target and target.column
    return TableModel._around(
        model, _encoding(encoding, reading), report, column, weight, intervals
    )


def _committee(
    X: Array,
    partition: Any,
    voices: Any,
    experts: Any,
    stage: Any,
    stage_weight: float,
    recall: Any,
    scale: Any,
) -> Stack:
    intercepts = np.array([each.intercept for each in experts])
    components = tuple(
        KernelComponent(
            voice.view,
            voice.setting,
            np.array([each.gammas[k] for each in experts]),
            intercepts * (k == 0),  # the cell's one intercept goes with the first kernel
            np.concatenate([each.coefs[k] for each in experts]),
            voice.weight,
        )
        for k, voice in enumerate(voices)
    )
    cells = [each.rows for each in experts]
    kernels = LocalKernels(
        X, partition, np.concatenate(cells), np.cumsum(list(map(len, cells))), components
    )
    terms, weights = ((kernels, stage), (1.0, stage_weight)) if stage else ((kernels,), (1.0,))
    return Stack(terms, weights, scale.coef, scale.intercept, recall)


def _stream(sums: Any, basis: Any, **fields: Any) -> Stream:
    return Stream(
        **fields, statistics=sums, **{"path" if isinstance(basis, PenaltyPath) else "basis": basis}
    )


_PARTS: dict[str, Callable[..., Any]] = {
    "batch": Batch,
    "boolean_column": _encoder(BooleanColumn, "boolean"),
    "category_column": _encoder(CategoryColumn, "text"),
    "class_coding": lambda sharpness, **rest: ClassCoding(**rest, inverse_temperature=sharpness),
    "column_reading": ColumnType,
    "committee": _committee,
    "date_column": _encoder(DateColumn, "date"),
    "dropped_column": _encoder(DroppedColumn, "text"),
    "kernel": Kernel,
    "kernel_map": KernelMap,
    "kernel_setting": lambda kernel, sharpness, alpha: KernelSetting(kernel, sharpness, alpha),
    "layer": Layer,
    "layer_recipe": LayerSpec,
    "linear_map": LinearMap,
    "model": Model,
    "moments": Moments,
    "number_column": _encoder(NumberColumn, "number"),
    # Its provisional model is dropped: every row is still there, and they are refitted.
    "opening": lambda stand_in, fitted_rows, **rest: WarmUp(**rest),
    "partition": lambda view, centres, reaches: Partition(view, centres, reaches),
    "penalty_path": PenaltyPath,
    "precomputed_map": PrecomputedMap,
    "readout": Readout,
    "recall": ExactMatchLookup,
    "scaler": Scaler,
    "step_map": StepMap,
    "stream": _stream,
    "stream_settings": Settings,
    "sums": Statistics,
    "table_model": _table_model,
    "table_reading": Schema,
    "text_column": _encoder(TextColumn, "text"),
    "view": InputTransform,
    **dict.fromkeys(("encoding", "expert", "fit", "target", "voice"), SimpleNamespace),
}
