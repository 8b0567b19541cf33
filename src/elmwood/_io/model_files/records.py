"""The schema of predictors. The manual's page on model files describes each record.

The names here are the format's, and never change. "columns" is the number of numeric columns that
go into the function, and "outputs" the number that come out.
"""

from typing import Any

import numpy as np

from elmwood._core.features.activations import IN_PLACE
from elmwood._core.features.kernels import KERNELS, Kernel, KernelMap
from elmwood._core.features.layer import Layer
from elmwood._core.linalg.ridge import Readout
from elmwood._core.ridge.model import Hidden, Model
from elmwood._core.validation.profile import N_EDGES
from elmwood._io.model_files.fields import (
    COUNT,
    FLAG,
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
    whole,
)
from elmwood._tabular.encoders import CALENDAR, CYCLES
from elmwood._tabular.options import ReadOptions
from elmwood._tabular.running import GrowingColumn
from elmwood._tabular.zones import is_zone

PRECISION: Field = choice("float32", "float64")
ZONE: Field = Field("a time zone", lambda each: type(each) is str and (not each or is_zone(each)))
_FLOATS_BY_COLUMN = ArrayOf("columns")

SCALER: Record = Record(
    "_core.features.scaler:Scaler",
    {"offset": Maybe(_FLOATS_BY_COLUMN), "factor": _FLOATS_BY_COLUMN},
)
ACTIVATION_NAMES: Field = ListOf(choice(*IN_PLACE), "groups", empty=False)
LAYER: Record = Record(
    "_core.features.layer:Layer",
    {
        "scaler": SCALER,
        "activations": ACTIVATION_NAMES,
        "counts": ListOf(COUNT, "groups"),
        "weights": ArrayOf("neurons", "columns+2", csr=True),
        "ranges": Maybe(ArrayOf(2, "columns")),
        "holds_rows": Maybe(FLAG),
    },
    optional=("holds_rows",),
    rule=lambda layer, sizes: 0 < sum(layer.counts) == sizes["neurons"],
)
HIDDEN = Record(
    "_core.ridge.model:Hidden",
    LAYER.fields,
    at={name: f"features.{name}" for name in LAYER.fields},
    build=lambda **fields: Hidden(Layer(**fields)),
    optional=LAYER.optional,
    rule=lambda each, sizes: LAYER.rule(each.features, sizes),
)
KERNEL: Record = Record(
    "_core.features.kernels:KernelMap",
    {
        "scaler": SCALER,
        "centres": ArrayOf("centres", "columns", csr=True),
        "name": choice(*(name for name in KERNELS if name != "precomputed")),
        "gamma": number(0),
        "degree": number(0),
        "coef0": number(),
    },
    at={name: f"kernel.{name}" for name in ("name", "gamma", "degree", "coef0")},
    build=lambda scaler, centres, **kernel: KernelMap(scaler, centres, Kernel(**kernel)),
    rule=lambda each, _: (
        (each.kernel.degree >= 1 or "poly" not in each.kernel.name)
        and ("chi2" not in each.kernel.name or each.centres.min() >= 0)
    ),
)
LINEAR = Record("_core.features.maps:LinearMap", {"scaler": SCALER})
PRECOMPUTED = Record(
    "_core.features.kernels:PrecomputedMap", {"columns": ArrayOf("kept", below="columns")}
)


def ridge_of(features: OneOf) -> Record:
    return Record(
        "_core.ridge.model:Model",
        {
            "features": features,
            "coef": ArrayOf("features", "outputs"),
            "intercept": ArrayOf("outputs"),
            "precision": PRECISION,
        },
        at={"coef": "readout.coef", "intercept": "readout.intercept"},
        build=lambda features, precision, **weights: Model(features, Readout(**weights), precision),
        rule=lambda model, sizes: (
            0 < model.features.n_features == sizes["features"] and sizes["outputs"]
        ),
    )


RIDGE: Record = ridge_of(OneOf(layer=LAYER, kernel=KERNEL, linear=LINEAR, precomputed=PRECOMPUTED))


def _leverage_fits(function: Any, sizes: Sizes) -> bool:
    bind(sizes, "outputs", 1)
    layer = function.features
    return layer.n_features == sizes["features"] and layer.activations == ("fourier", "linear")


LEVERAGE = Record(
    "_models.novelty.leverage:Leverage",
    {
        "features": LAYER,
        "root": ArrayOf("features", "features"),
        "offset": number(),
        "mean": number(),
    },
    rule=_leverage_fits,
)


def _classes_fit(coding: Any, sizes: Sizes) -> bool:
    count = len(coding.classes)
    bind(sizes, "outputs", 1 if coding.kind in ("binary", "single") else count)
    return count > 0 and (coding.kind != "binary" or count <= 2)


CLASSES: Record = Record(
    "_core.calibration.coding:ClassCoding",
    {
        "classes": Field(
            "an array of labels", lambda each: isinstance(each, np.ndarray) and each.ndim == 1
        ),
        "coding": choice("binary", "one_hot", "single", "multilabel"),
        "indicator_type": choice(*{np.dtype(code).name: 0 for code in "?bhilqBHILQefd"}),
        "inverse_temperature": POSITIVE,
    },
    at={"coding": "kind"},
    rule=_classes_fit,
)
THRESHOLD: Record = Record(
    "_core.calibration.thresholds:Threshold", {"level": number(0, 1), "positive": COUNT}
)
_CURVE = Record(
    "_core.calibration.error_scale:Curve",
    {"column": Maybe(COUNT), "knots": ArrayOf("knots"), "values": ArrayOf("knots")},
    rule=lambda each, sizes: sizes["knots"] and (each.column or 0) < sizes["columns"],
)
_ERROR_SHAPE = Record(
    "_core.calibration.intervals:ErrorShape",
    {
        "curves": ListOf(_CURVE, empty=False),
        "centres": ArrayOf("bands"),
        "bands": ArrayOf("held_out", below="bands"),
        "below": number(0, 1),
    },
    rule=lambda each, sizes: len(np.unique(each.bands)) == sizes["bands"],
    optional=("below",),
)
_ERRORS = Record(
    "_core.calibration.intervals:Conformal",
    {
        "residuals": ArrayOf("held_out", "outputs", finite=False),
        "weights": ArrayOf("held_out"),
        "shapes": ListOf(_ERROR_SHAPE),
        "floor": Maybe(ArrayOf("outputs", unbounded=True)),
    },
    rule=lambda each, sizes: sizes["held_out"] and len(each.shapes) in (0, sizes["outputs"]),
    optional=("shapes", "floor"),
)
ERROR_QUANTILES = Record(
    "_core.calibration.quantiles:ErrorQuantiles",
    {
        "table": ArrayOf("levels", "points", unbounded=True),
        "whole": FLAG,
        "means": Maybe(ArrayOf("points")),
    },
    rule=lambda _, sizes: sizes["points"],
)


def _quantiles_fit(reach: Any, sizes: Sizes) -> bool:
    if not (own := reach.quantiles):
        return sizes["bands"] > 0
    points = reach.centres if own.means is None else own.means
    return sizes["bands"] > 0 and own.table.shape == (2 * len(reach.ends), len(points))


_REACH = Record(
    "_core.calibration.intervals:Reach",
    {
        "curves": ListOf(_CURVE),
        "centres": ArrayOf("bands"),
        "ends": ArrayOf("coverages", "bands", 2, unbounded=True),
        "quantiles": Maybe(ERROR_QUANTILES),
    },
    optional=("quantiles",),
    rule=_quantiles_fit,
)
_QUANTILES = Record(
    "_core.calibration.intervals:Intervals",
    {
        "n_held_out": COUNT,
        "highest": Maybe(ArrayOf("outputs")),
        "coverages": ArrayOf("coverages"),
        "reaches": ListOf(_REACH, "outputs"),
        "floor": Maybe(ArrayOf("outputs", unbounded=True)),
    },
    optional=("highest",),
    rule=lambda each, sizes: sizes["coverages"] and (np.diff(each.coverages) > 0).all(),
)
NUMBERS = Record(
    "_core.estimator.predictor:Numbers",
    {
        "flat": FLAG,
        "intervals": Maybe(OneOf(untagged="errors", quantiles=_QUANTILES, errors=_ERRORS)),
    },
    rule=lambda each, sizes: not each.flat or sizes.get("outputs", 1) == 1,
)
PATH: Record = Record(
    "_core.linalg.penalty:PenaltyPath",
    {"alphas": ArrayOf("tried"), "errors": ArrayOf("tried", finite=False), "floor": number(0)},
    rule=lambda each, sizes: sizes["tried"] and (each.errors >= 0).all(),
)


PROFILE = Record(
    "_core.validation.profile:Profile",
    {
        "edges": ArrayOf("profiled", N_EDGES),
        "counts": ArrayOf("profiled", N_EDGES + 2, kinds="i"),
        "medians": ArrayOf("profiled"),
    },
    rule=lambda each, _: (
        (each.edges[:, 1:] >= each.edges[:, :-1]).all()
        and 0 <= each.counts.min() <= each.counts.max() < 2**40
        and each.counts.any(axis=1).all()
    ),
)


def _date_format_fits(column: Any, _: Sizes) -> bool:
    if column.kind == "date":
        ReadOptions(date_format=column.date_format or "")
    return column.kind != "time" or column.date_format == "%H:%M:%S"


COLUMN_TYPE = Record(
    "_tabular.schema:ColumnType",
    {
        "name": TEXT,
        "kind": choice("number", "boolean", "date", "time", "text"),
        "decimal": choice(".", ","),
        "date_format": Maybe(TEXT),
        "missing": ListOf(TEXT),
        "unit": TEXT,
        # Polars panics if it is asked to pad text any further.
        "digits": whole("a code's length", 0, 2**16 - 1),
        "converts": FLAG,
        "symbols": Maybe(TEXT),
        "zone": Maybe(ZONE),
    },
    optional=("converts", "symbols", "zone"),
    rule=_date_format_fits,
)
SCHEMA = Record(
    "_tabular.schema:Schema",
    {
        "types": ListOf(COLUMN_TYPE, empty=False),
        "names": ListOf(TEXT, empty=False),
        "target": Maybe(TEXT),
        "has_header": FLAG,
        "separator": Maybe(TEXT),
        "decodes": FLAG,
        "numbered": FLAG,
    },
    optional=("decodes", "numbered"),
    at={"types": "columns"},
    rule=lambda schema, _: {each.name for each in schema.columns} <= set(schema.names),
)
_NUMBER = {"name": TEXT, "fill": number(), "has_missing": FLAG}
_ENCODER = OneOf(
    "as",
    number=Record(
        "_tabular.encoders:NumberColumn",
        _NUMBER | {"codes": ListOf(number()), "ends": ListOf(number(), 2)},
        rule=lambda each, _: each.ends[0] <= each.ends[1] and len(each.fences) == len(each.codes),
        optional=("codes", "ends"),
    ),
    boolean=Record("_tabular.encoders:BooleanColumn", _NUMBER),
    running=Record(
        "_tabular.running:RunningColumn",
        _NUMBER | {"count": COUNT, "extremes": ListOf(number())},
        rule=lambda each, _: each.has_missing and len(each.extremes) <= min(each.count, 2),
        optional=("extremes",),
    ),
    growing=Record(
        "_tabular.running:GrowingColumn",
        {
            "name": TEXT,
            "levels": ListOf(TEXT, "levels"),
            "lone": ListOf(TEXT),
            "pools": FLAG,
            "cased": FLAG,
            "aliases": ListOf(TEXT),
        },
        at={"lone": "lone_levels"},
        build=lambda lone=(), **fields: GrowingColumn.of(**fields, once=lone),
        rule=lambda each, sizes: (
            len({*each.levels, *each.once}) == len(set(each.levels)) == sizes["levels"]
        ),
        optional=("lone", "pools", "cased", "aliases"),
    ),
    date=Record(
        "_tabular.encoders:DateColumn",
        _NUMBER
        | {
            "span": Maybe(ListOf(number(), 2)),
            "cycles": ListOf(choice(*CYCLES)),
            "calendar": ListOf(choice(*CALENDAR)),
            "unheld": FLAG,
            "strays": ListOf(number(-1e9, 1e9)),
        },
        rule=lambda each, _: each.trend or not each.unclipped,
        at={"unheld": "unclipped"},
        optional=("calendar", "unheld", "strays"),
    ),
    category=Record(
        "_tabular.categories:CategoryColumn",
        {
            "name": TEXT,
            "levels": ListOf(TEXT, "levels", empty=False),
            "counts": ArrayOf("levels", kinds="i"),
            "n_indicators": COUNT,
            "codes": ArrayOf("coded", "width"),
            "has_missing": FLAG,
            "numbered": FLAG,
            "pools": FLAG,
            "n_pooled": COUNT,
            "cased": FLAG,
            "aliases": ListOf(TEXT),
        },
        optional=("numbered", "pools", "n_pooled", "cased", "aliases"),
        rule=lambda each, sizes: (
            each.n_indicators <= len(set(each.levels)) == sizes["levels"] and each.counts.min() > 0
        ),
    ),
    text=Record(
        "_tabular.text:TextColumn",
        {
            "name": TEXT,
            "words": ListOf(TEXT, "words"),
            "weights": ArrayOf("words"),
            "topics": ArrayOf("first", "topics"),
            "has_missing": FLAG,
            "n_slots": whole("a count of slots", 0, 1024),
        },
        rule=lambda each, sizes: (
            len(set(each.words)) == sizes["words"] >= sizes["first"] >= sizes["topics"]
            and (sizes["first"] or not (each.words or each.n_slots))
        ),
        optional=("n_slots",),
    ),
    exposure=Record("_tabular.encoders:ExposureColumn", {"name": TEXT}),
    nothing=Record("_tabular.encoders:DroppedColumn", {"name": TEXT, "reason": TEXT}),
)


def _encoders_fit(encoding: Any, sizes: Sizes) -> bool:
    bind(sizes, "columns", len(encoding.sources))
    pairs = zip(encoding.used, encoding.schema.columns, strict=True)
    distinct = len(set(encoding.names)) == len(encoding.names)
    return distinct and all(c.name == t.name and t.kind in c.kinds for c, t in pairs)


COLUMNS = Record(
    "_tabular.encoding:Encoding",
    {"schema": SCHEMA, "encoders": ListOf(_ENCODER)},
    at={"encoders": "columns"},
    rule=_encoders_fit,
)
