"""The records of the additive model and of AutoELM, which go on from those in `records`."""

from math import prod
from typing import Any

import numpy as np

from elmwood._core.features.grids import MOST_KNOTS
from elmwood._core.features.kernels import DISTANCE_KERNELS
from elmwood._core.glm.links import LINKS
from elmwood._io.model_files.fields import (
    COUNT,
    FLAG,
    POSITIVE,
    ArrayOf,
    ListOf,
    Maybe,
    OneOf,
    Record,
    Resized,
    Sizes,
    choice,
    number,
    require,
)
from elmwood._io.model_files.records import KERNEL, SCALER, ridge_of
from elmwood._models.additive.effects import Effects
from elmwood._utils.memory import require_memory


def _rises(values: Any) -> bool:
    return bool((values[1:] > values[:-1]).all())


class _Compact(ArrayOf):
    """An array that is written in 32 bits where that loses nothing."""

    def write(self, value: Any, writer: Any, place: str) -> Any:
        with np.errstate(over="ignore"):
            narrow = value.astype(f"{self.kinds}4")
        return super().write(narrow if (narrow == value).all() else value, writer, place)

    def read(self, data: Any, reader: Any, sizes: Sizes) -> Any:
        return super().read(data, reader, sizes).astype(f"{self.kinds}8", copy=False)


class _Coded(ArrayOf):
    """A matrix that is written as a byte a cell, if no column has more than 256 values."""

    def write(self, value: Any, writer: Any, place: str) -> Any:
        values, codes = [], []
        for column in value.T:
            distinct, places = np.unique(column, return_inverse=True)
            if len(distinct) > 256:
                return super().write(value, writer, place)
            values.append(distinct)
            codes += [places.astype(np.uint8)] * (len(distinct) > 1)
        parts = {
            "values": np.concatenate(values),
            "counts": np.array(list(map(len, values))),
            "codes": np.array(codes, np.uint8).reshape(len(codes), len(value)),
        }
        return {name: writer.value(each, place) for name, each in parts.items()}

    def read(self, data: Any, reader: Any, sizes: Sizes) -> Any:
        if not (isinstance(data, dict) and "codes" in data):
            return super().read(data, reader, sizes)
        own = sizes.new_child()
        values = ArrayOf("values", kinds="fu").read(data["values"], reader, own)
        counts = ArrayOf("columns", kinds="i").read(data["counts"], reader, own)
        varies = counts > 1
        codes = ArrayOf(int(varies.sum()), "rows", kinds="u").read(data["codes"], reader, sizes)
        fits = np.isin(counts, range(1, 257)).all() and counts.sum() == len(values)
        require(fits and (counts[varies] > codes.T).all(), "has a code with no value")
        require_memory(
            16 * sizes["rows"] * len(counts), "Loading this model", "Use a larger machine."
        )
        places = np.tile(counts.cumsum() - counts, (sizes["rows"], 1))
        places[:, varies] += codes.T.astype(places.dtype)
        return values[places]


_AXIS = OneOf(
    knots=Record(
        "_models.additive.axes:Knots",
        {"column": COUNT, "knots": ArrayOf("knots")},
        rule=lambda each, _: 2 <= each.size <= MOST_KNOTS and _rises(each.knots),
    ),
    levels=Record(
        "_models.additive.axes:Levels",
        {"column": COUNT, "size": COUNT},
        rule=lambda each, _: each.size,
    ),
    words=Record(
        "_models.additive.axes:Words",
        {"column": COUNT, "n_slots": COUNT, "size": COUNT},
        rule=lambda each, sizes: each.size > 1 and each.column + each.n_slots <= sizes["columns"],
    ),
    cross=Record(
        "_models.additive.axes:Cross",
        {
            "columns": ListOf(COUNT, "crossed", empty=False),
            "sizes": ListOf(COUNT, "crossed"),
            "keys": _Compact("keys", kinds="i"),
        },
        rule=lambda each, sizes: (
            sizes["keys"]
            and sizes["crossed"] <= 8
            and 0 < prod(each.sizes) < 2**53
            and _rises(each.keys)
            and 0 <= each.keys[0] <= each.keys[-1] < prod(each.sizes)
        ),
    ),
)


def _effects(axes: Any, grids: Any, link: str, **fields: Any) -> Effects:
    require(all(k < len(axes) for grid in grids for k in grid), "grids: point outside the axes")
    terms = tuple(tuple(axes[k] for k in grid) for grid in grids)
    return Effects(terms, link=LINKS[link], **fields)


def _effects_fit(effects: Effects, sizes: Sizes) -> bool:
    low, high = effects.bounds
    return bool(
        all(len(term) <= 2 and term[0].width <= term[-1].width for term in effects.terms)
        and all(max(axis.columns) < sizes["columns"] for axis in effects.axes)
        and sum(prod(axis.size for axis in term) for term in effects.terms) == sizes["nodes"]
        and all(
            len(term) == 1 or not any(hasattr(a, "bags") for a in term) for term in effects.terms
        )
        and (not effects.support or len(effects.support.weights) == sizes["nodes"] + 1)
        and sizes["outputs"]
        and ((low <= high) & (low < np.inf) & (high > -np.inf)).all()
        and (not effects.link.multiplies or (low.min() > -745 and high.max() < 710))
    )


_SUPPORT = Record(
    "_models.additive.effects:Support",
    {
        "errors": ArrayOf("lines", "outputs", finite=False),
        "weights": ArrayOf("lines", finite=False),
    },
)
EFFECTS = Record(
    "_models.additive.effects:Effects",
    {
        "axes": ListOf(_AXIS),
        "grids": ListOf(ListOf(COUNT, empty=False)),
        "values": _Compact("nodes", "outputs"),
        "intercept": ArrayOf("outputs"),
        "link": choice(*LINKS),
        "bounds": ArrayOf(2, "outputs", unbounded=True),
        "support": Maybe(_SUPPORT),
    },
    optional=("support",),
    at={"link": "link.name"},
    build=_effects,
    rule=_effects_fit,
)

STEPS = Record(
    "_io.model_files.legacy.steps:StepMap",
    {"columns": ArrayOf("steps", below="columns"), "thresholds": ArrayOf("steps")},
)
_TRANSFORM = Record(
    "_models.auto.transforms:InputTransform",
    {
        "kind": choice("standard", "common", "arcsinh", "ranks"),
        "scaler": SCALER,
        "weights": ArrayOf("columns"),
        "knots": Maybe(ArrayOf("columns", "knots")),
        "heights": Maybe(ArrayOf("columns", "knots")),
    },
    rule=lambda each, sizes: (
        each.weights.any()
        and sizes.get("knots", 1)
        and (each.knots is None) == (each.heights is None)
    ),
)
_PARTITION = Record(
    "_models.auto.cells:Partition",
    {"transform": _TRANSFORM, "centres": ArrayOf("cells", "used"), "reaches": ArrayOf("cells")},
    rule=lambda each, sizes: np.count_nonzero(each.transform.weights) == sizes["used"],
)
_SETTING = Record(
    "_models.auto.local_problem:KernelSetting",
    {"kernel": choice(*DISTANCE_KERNELS), "relative_gamma": POSITIVE, "alpha": POSITIVE},
)
_COMPONENT = Record(
    "_models.auto.local_kernels:KernelComponent",
    {
        "transform": _TRANSFORM,
        "setting": _SETTING,
        "share": number(0),
        "gammas": ArrayOf("cells"),
        "intercepts": ArrayOf("cells", "outputs"),
        "coef": _Compact("members", "outputs"),
    },
)
LOCAL_KERNELS = Record(
    "_models.auto.local_kernels:LocalKernels",
    {
        "rows": _Coded("rows", "columns", kinds="fu"),
        "members": _Compact("members", below="rows"),
        "ends": ArrayOf("cells", kinds="i"),
        "partition": _PARTITION,
        "components": ListOf(_COMPONENT, empty=False),
        "holds_rows": FLAG,
    },
    at={"rows": "X"},
    optional=("holds_rows",),
    rule=lambda each, sizes: (
        (np.diff(each.ends, prepend=0) > 0).all() and each.ends[-1] == sizes["members"]
    ),
)
_LOOKUP = Record(
    "_io.model_files.legacy.lookup:ExactMatchLookup",
    {
        "columns": ArrayOf("varying", below="columns"),
        "keys": ArrayOf("keys", kinds="u"),
        "means": ArrayOf("keys", "outputs"),
        "trust": ArrayOf("keys"),
    },
    rule=lambda _, sizes: sizes["keys"] and sizes["varying"],
)


def _widened(sizes: Sizes) -> Sizes:
    """Give rows a further column for each output."""
    return sizes.new_child({"columns": sizes["columns"] + sizes["outputs"]})


def _narrowed(sizes: Sizes) -> Sizes:
    """Give rows only the columns that their holder chose."""
    return sizes.new_child({"columns": sizes["chosen"]})


_CENTROID_LAYER = Record(
    "_io.model_files.legacy.centroid_layer:CentroidLayer",
    {
        "typical": ArrayOf("columns"),
        "columns": ArrayOf("chosen", below="columns"),
        "transform": Resized(_TRANSFORM, _narrowed),
        "model": Resized(ridge_of(OneOf(kernel=KERNEL)), _narrowed),
    },
    at={"typical": "mean_row"},
    rule=lambda each, _: each.transform.weights.all(),
)
_SECOND_STAGE: dict[str, Any] = {"local_kernels": LOCAL_KERNELS, "centroid_layer": _CENTROID_LAYER}
_TWO_STAGES = Record(
    "_models.auto.stack:TwoStages",
    {
        "effects": EFFECTS,
        "weight": number(),
        "second": Resized(ListOf(OneOf(**_SECOND_STAGE)), _widened),
    },
)
STACK = Record(
    "_models.auto.stack:Stack",
    {
        "unit": ArrayOf("outputs"),
        "origin": ArrayOf("outputs"),
        "terms": ListOf(
            OneOf(two_stages=_TWO_STAGES, **_SECOND_STAGE, ridge=ridge_of(OneOf(steps=STEPS))),
            "terms",
            empty=False,
        ),
        "weights": ListOf(number(), "terms"),
        "lookup": Maybe(_LOOKUP),
        "link": choice("identity", "logistic", "softmax"),
        "floor": Maybe(ArrayOf("outputs", unbounded=True)),
        "intercept": Maybe(ArrayOf("outputs")),
    },
    rule=lambda each, _: each.floor is None or (each.floor < np.inf).all(),
    optional=("link", "floor", "intercept"),
)
EXPOSED = Record(
    "_models.additive.exposure:Exposed",
    {"rate": OneOf(stack=STACK, effects=EFFECTS), "column": COUNT, "mean": number(0)},
    rule=lambda each, sizes: each.column < sizes["columns"],
)
