"""An estimator's record: its name, parameters and attributes, around its solved predictor."""

from collections import ChainMap
from collections.abc import Iterable
from itertools import pairwise
from pkgutil import resolve_name
from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

import elmwood
from elmwood._core.backends.workers import Workers
from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.estimator.stages import steps_of
from elmwood._core.functions.function import Function
from elmwood._io.model_files.container import FORMAT, Contents
from elmwood._io.model_files.fields import (
    COUNT,
    POSITIVE,
    TEXT,
    ArrayOf,
    Field,
    ListOf,
    Maybe,
    OneOf,
    Record,
    Sizes,
    bind,
    choice,
    number,
    require,
    within,
)
from elmwood._io.model_files.forecasting import FORECASTER
from elmwood._io.model_files.placements import PLACEMENT
from elmwood._io.model_files.records import (
    CLASSES,
    COLUMN_TYPE,
    COLUMNS,
    HIDDEN,
    LEVERAGE,
    NUMBERS,
    PATH,
    PROFILE,
    RIDGE,
    SCHEMA,
    THRESHOLD,
)
from elmwood._io.model_files.resuming import RESUMING
from elmwood._io.model_files.stacks import EFFECTS, EXPOSED, STACK
from elmwood._io.model_files.values import Reader, Writer, entry
from elmwood._models.additive.exposure import rate_of

# A file names only these and the public estimators, so it cannot make the loader import others.
_OTHER_CLASSES = {
    "FrozenEstimator": "sklearn.frozen:FrozenEstimator",
    "Pipeline": "sklearn.pipeline:Pipeline",
    "TableModel": "elmwood._models.table.model:TableModel",
}
# scikit-learn's wiring for a later fit. A pipeline's `memory` is a folder of pickles.
_LEFT_OUT = ("memory", "_metadata_request")
_OUTPUT_CONFIG = "_sklearn_output_config"
_HELD_APART = ("_predictor", "_accumulator", "n_features_in_", "feature_names_in_", _OUTPUT_CONFIG)
_RENAMED = {"report_": "report"}  # attributes, from their names in format 2
# Each tells something of single training rows.
BY_ROW = (
    *("loo_indices_", "loo_predictions_", "loo_probabilities_", "trust_", "transduction_"),
    *("energies_", "graph_", "graph_rows_", "responses_"),
)


class _Estimator(Record):
    def __init__(self) -> None:
        pass

    def holds(self, value: Any) -> bool:
        return class_named(type(value).__name__) is type(value)

    def write(self, value: Any, writer: Any, place: str) -> Any:
        state, names = vars(value), value.get_params(deep=False)

        private = () if state.get("store_rows") else BY_ROW

        def members(wanted: Iterable[str]) -> dict[str, Any]:
            return {n: writer.value(state[n], f"{place}.{n}") for n in wanted if n not in _LEFT_OUT}

        record = {
            "name": type(value).__name__,
            "parameters": members(name for name in state if name in names),
            "attributes": members(sorted(state.keys() - {*names, *_HELD_APART, *private})),
            "container": state.get(_OUTPUT_CONFIG, {}).get("transform"),
        }
        if "_predictor" in state:
            record["n_inputs"] = int(value.n_features_in_)
            record["input_names"] = _NAMES.write(state.get("feature_names_in_"), writer, place)
            record["predictor"] = _PREDICTOR.write(value._to_save(), writer, place)
        if writer.resumable and (sums := state.get("_accumulator")):
            sums = sums if value._stores_rows else sums.without_rows(value._workers())
            record["resume"] = len(writer.resume)
            writer.resume.append(RESUMING.write(sums, writer, place))
        return record

    def read(self, data: Any, reader: Any, sizes: Sizes) -> Any:
        parameters, attributes = map(reader.members, (data["parameters"], data["attributes"]))
        model = restore(data["name"], parameters, attributes)
        if container := _CONTAINER.read(data["container"], reader, sizes):
            setattr(model, _OUTPUT_CONFIG, {"transform": container})
        if data.keys() & {"n_inputs", "input_names", "predictor", "resume"}:
            _read_fitted(model, data, reader)
        elif data["name"] in ("Pipeline", "FrozenEstimator"):
            _check_steps(model)
        return model


_FUNCTION = OneOf(
    ridge=RIDGE,
    stack=STACK,
    effects=EFFECTS,
    exposed=EXPOSED,
    layer=HIDDEN,
    leverage=LEVERAGE,
    forecaster=FORECASTER,
    placement=PLACEMENT,
    estimator=(_ESTIMATOR := _Estimator()),
)


def _predictor(function: Any, **fields: Any) -> Predictor:
    if isinstance(function, Function):
        return Predictor(function, **fields)
    return Predictor(inner=function, **fields)


_PREDICTOR = Record(
    "_core.estimator.predictor:Predictor",
    {
        "encoding": Maybe(OneOf(columns=COLUMNS)),
        "function": Maybe(_FUNCTION),
        "output": Maybe(OneOf(classes=CLASSES, numbers=NUMBERS)),
        "alpha": Maybe(number(0)),
        "path": Maybe(PATH),
        "threshold": Maybe(THRESHOLD),
        "mean_output": Maybe(ArrayOf("outputs")),
        "profile": Maybe(PROFILE),
        "output_profile": Maybe(PROFILE),
    },
    at={"function": "applied"},
    build=_predictor,
    optional=("threshold", "mean_output", "profile", "output_profile"),
)
_PRIVATE = {"_column_labels": ListOf(TEXT, "inputs"), "_weight_unit": POSITIVE}  # among attributes
_FLOAT = Field("a number", lambda each: isinstance(each, float))
_NAMES = Maybe(ListOf(TEXT, "inputs"))
_CONTAINER = Maybe(choice("default", "pandas", "polars"))
_MODEL = OneOf(estimator=_ESTIMATOR)
_AS_VALUES = OneOf(estimator=_ESTIMATOR, schema=SCHEMA, column_type=COLUMN_TYPE)


class _ModelWriter(Writer):
    def __init__(self, resumable: bool) -> None:
        super().__init__()
        self.resumable, self.resume = resumable, list[Any]()

    def other(self, value: Any, place: str) -> Any:
        return {"record": _AS_VALUES.write(value, self, place)}


class _ModelReader(Reader):
    def __init__(self, contents: Contents) -> None:
        super().__init__(contents.arrays)
        self.resume = contents.document.get("resume", [])

    def other(self, tag: str, content: Any) -> Any:
        if tag == "record":
            return _AS_VALUES.read(content, self, ChainMap())
        return super().other(tag, content)


def write_model(model: Any, resumable: bool) -> Contents:
    """Return what a model's file holds."""
    writer = _ModelWriter(resumable)
    document = {"model": _MODEL.write(model, writer, type(model).__name__)}
    if writer.resume:
        document["resume"] = writer.resume
    return Contents(FORMAT, document, writer.arrays)


def read_model(contents: Contents) -> Any:
    """Return the model that a file holds, once all of it has been checked."""
    with within("model"):
        return _MODEL.read(contents.document["model"], _ModelReader(contents), ChainMap())


def class_named(name: str) -> type | None:
    """Return the estimator that a file may name so, importing it only now."""
    if name in _OTHER_CLASSES:
        return resolve_name(_OTHER_CLASSES[name])
    found = getattr(elmwood, name) if name in elmwood.__all__ and name[0].isupper() else None
    return found if found and issubclass(found, Estimator) else None


def restore(name: str, parameters: dict[str, Any], attributes: dict[str, Any]) -> Any:
    """Build an estimator. A parameter that is newer than the file takes its default.

    But a file from before an estimator had `store_rows` did store them.
    """
    if (kind := class_named(name)) is None:
        raise ValueError(f"it holds a {name!r}, which this release does not know")
    for each in (*parameters, *attributes):  # data must not take the place of code
        is_code = hasattr(kind, each) and each not in _PRIVATE
        taken = each in attributes and (is_code or each in parameters or each in _HELD_APART)
        require(
            not (taken or each in _LEFT_OUT or each.startswith("__")),
            f"it sets {name}.{each}, which is not data",
        )
    model = kind(**parameters)
    if "store_rows" in vars(model) and "store_rows" not in parameters:
        model.store_rows = True
    vars(model).update({_RENAMED.get(name, name): each for name, each in attributes.items()})
    return model


def _read_fitted(model: Any, data: dict[str, Any], reader: _ModelReader) -> None:
    count = model.n_features_in_ = COUNT.read(data["n_inputs"], reader, ChainMap())
    raw = data["predictor"]["encoding"] is not None
    is_plain = not raw and data["name"] != "ELMForecaster"
    sizes = ChainMap({"inputs": count} | ({"columns": count} if is_plain else {}))
    with within("input_names"):
        if (names := _NAMES.read(data["input_names"], reader, sizes)) is not None:
            model.feature_names_in_ = np.array(names, dtype=object)
    needed = {}
    if error := getattr(type(model), "_error_attribute", None):  # what its summary shows
        needed = {"feature_importances_": ArrayOf("inputs", finite=False), error: _FLOAT}
        pairs = {"standard_error_": "estimated_for_", "power_": "loss_"}  # which earlier files lack
        needed |= {name: TEXT for beside, name in pairs.items() if beside in vars(model)}
    if data["name"] == "ELMAutoencoder":
        needed = {
            "components_": ArrayOf("neurons", "inputs"),
            "decoder_": ArrayOf("neurons+1", "inputs"),
        }
    for name, field in (_PRIVATE | needed).items():
        if name in vars(model) or name in needed:
            with within(name):
                field.read(data["attributes"][name], reader, sizes)
    with within("predictor"):
        predictor = model._predictor = _PREDICTOR.read(data["predictor"], reader, sizes)
        _check_predictor(model, data["name"], sizes)
    if "resume" in data:
        with within("resume"):
            model._accumulator = RESUMING.read(entry(reader.resume, data["resume"]), reader, sizes)
            _check_accumulator(model)
    require(isinstance(model.device, str | int | None), "its device has no name")
    Workers(model.n_jobs, bool(model.verbose))
    if raw and data["name"] != "TableModel":
        bind(sizes, "inputs", len(predictor.encoding.columns))


def _check_predictor(model: Any, name: str, sizes: Sizes) -> None:
    """Refuse a predictor that is sound in itself, but not one that this estimator can use."""
    predictor, inner = model._predictor, model._predictor.inner
    applied = rate_of(predictor.applied) if hasattr(model, "exposure") else predictor.applied
    require(isinstance(applied, model._function_kind), f"is not a {name}'s")
    require(model._may_encode if predictor.encoding else predictor.applied, f"is not a {name}'s")
    width = len(predictor.encoding.used) if predictor.encoding else model.n_features_in_
    for profile, count in ((predictor.profile, width), (predictor.output_profile, 1)):
        require(not profile or len(profile.edges) == count, "has a profile of other columns")
    if inner is not None:
        first = next(steps_of(inner))
        is_fitted = all(hasattr(each, "_predictor") for each in steps_of(inner))
        require(is_fitted, "holds no fitted estimator")
        if name == "MarkovSampler":  # whose pilot may pick its columns by name
            return
        bind(sizes, "columns", first.n_features_in_)
        require(is_classifier(inner) == is_classifier(model), f"is not a {name}'s")
    if predictor.threshold:
        require(predictor.threshold.positive < len(model.classes_), "has a threshold for no class")
    if name == "TableModel":
        require(
            predictor.encoding
            and type(inner) is type(model.estimator)
            and model.schema is not None
            and SCHEMA.holds(model.schema),
            "is not that of its parameters",
        )
        columns = (model.target_, model.weight_)
        require(
            type(model.report) is dict and all(c is None or COLUMN_TYPE.holds(c) for c in columns),
            "has no report",
        )
        require(predictor.output is None or predictor.output.intervals, "has no intervals")
    elif is_classifier(model):
        require(CLASSES.holds(predictor.output), "has no classes")
        require(inner is None or len(inner.classes_) == len(model.classes_), "has other classes")
    elif inner is None and (is_regressor(model) or name in ("ELMRanker", "OneClassELM")):
        require(NUMBERS.holds(predictor.output), "has no output")


def _check_accumulator(model: Any) -> None:
    """Refuse what could not have been solved to give this model's predictor."""
    state, predictor = model._accumulator, model._predictor
    require(
        hasattr(model, "partial_fit")
        and bool(state.coding) == is_classifier(model)
        and hasattr(state, "tally") == is_outlier_detector(model),
        "is not this model's",
    )
    if state.coding:
        own, kept = ((c.kind, c.classes.tolist()) for c in (predictor.output, state.coding))
        require(own == kept, "has other classes")
    if hasattr(state, "source"):  # the layer will be drawn again, at about the size asked
        most = 2 * predictor.function.features.n_features
        require((state.source.n_neurons or 0) <= most, "has another layer's size")


def _check_steps(model: Any) -> None:
    """Refuse a pipeline whose steps do not lead one into the next."""
    names = (name for name, _ in getattr(model, "steps", ()))
    require(all(type(name) is str for name in names), "has a step with no name")
    steps = list(steps_of(model))
    require(all(isinstance(each, Estimator) for each in steps), "has a step that is no estimator")
    for step, later in pairwise(steps):
        require(hasattr(step, "transform"), "has a step that does not transform")
        if hasattr(step, "_predictor") and hasattr(later, "_predictor"):
            given = list(step.get_feature_names_out())
            wanted = list(getattr(later, "feature_names_in_", given))
            fits = len(given) == later.n_features_in_ and given == wanted
            require(fits, "has steps that do not fit together")
