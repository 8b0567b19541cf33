"""The schema of a file's optional section: what an ELM needs in order to take more rows."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from elmwood._core.features.neurons import INITS
from elmwood._core.features.scaler import SCALINGS
from elmwood._core.linalg.penalty import check_penalty
from elmwood._core.ridge.problem import PRECISIONS
from elmwood._io.model_files.fields import (
    COUNT,
    FLAG,
    POSITIVE,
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
    whole,
)
from elmwood._io.model_files.records import ACTIVATION_NAMES, CLASSES, LAYER, PATH, PRECISION

_ANY_ARRAY = Field("an array", lambda each: isinstance(each, np.ndarray))
_ROWS = Record(
    "_models.online.batch:Batch",
    {
        "rows": ArrayOf("rows", "columns", kinds="biuf", csr=True),
        "targets": _ANY_ARRAY,
        "weights": Maybe(ArrayOf("rows")),
    },
    at={"rows": "X", "targets": "y"},
    rule=lambda batch, sizes: (
        len(batch) == sizes["rows"]
        and batch.y.dtype.kind in "biuf"
        and (not len(batch) or batch.row_weights.max() > 0)
    ),
)
_MOMENTS = Record(
    "_core.linalg.moments:Moments",
    {
        "n_features": COUNT,
        "weight": POSITIVE,
        "mean": ArrayOf("joint"),
        "scatter": ArrayOf("joint", "joint"),
        "precision": PRECISION,
        "coarse_share": number(0, 1),
        "rounding": number(0),
    },
    optional=("rounding",),
)
_STATISTICS = Record(
    "_models.online.statistics:Statistics",
    {
        "moments": _MOMENTS,
        "n_rows": COUNT,
        "count": number(0.5),  # one row at least, but for rounding
        "sample": Maybe(_ROWS),
        "sketch": Maybe(ArrayOf("hashes", 3, kinds="u")),
    },
)
_SETTINGS = Record(
    "_models.online.batch:Settings",
    {
        "alpha": Field(
            "a penalty",
            lambda each: (
                each is None or (type(each) in (float, tuple) and check_penalty(each) is not None)
            ),
        ),
        "fit_intercept": FLAG,
        "precision": choice(*PRECISIONS),
        "forgetting": number(5e-324, 1),
    },
)
_LAYER_SPEC = Record(
    "_core.features.neurons:LayerSpec",
    {
        "n_neurons": Maybe(COUNT),
        "activations": ACTIVATION_NAMES,
        "init": choice(*INITS),
        "scaling": Maybe(choice(*filter(None, SCALINGS))),
        "width": number(5e-324, 1e150),  # it is squared
        "store_rows": FLAG,
        "given": Maybe(ListOf(_ANY_ARRAY, 2)),
    },
    optional=("store_rows", "given"),
    rule=lambda each, sizes: each.n_neurons is None or each.n_neurons >= sizes["groups"],
)
_SEED = whole("a seed", 0)


def _targets_fit(batches: Iterable[Any], coding: Any, sizes: Sizes) -> bool:
    for y in (batch.y for batch in batches if batch is not None):
        if coding is None or coding.kind == "multilabel":
            require(y.ndim == 2, "needs a row of targets for each row")
            bind(sizes, "outputs", y.shape[1])
        if coding is not None:
            count = 2 if coding.kind == "multilabel" else len(coding.classes)
            indexes = coding.kind == "multilabel" or y.dtype.kind != "f"
            require(indexes and np.isin(y, range(count)).all(), "has a row of no known class")
    return True


def _stream_fits(stream: Any, sizes: Sizes) -> bool:
    size = stream.layer.n_features
    parts = [each for each in (stream.statistics, stream.basis) if each]
    for each in parts:
        require(each.moments.n_features == size, "has the moments of another layer")
        bind(sizes, "outputs", len(each.moments.mean) - size)
    batches = [*stream.waiting, *(each.sample for each in parts)]
    return bool(stream.statistics or stream.waiting) and _targets_fit(batches, stream.coding, sizes)


_STREAM = Record(
    "_models.online.stream:Stream",
    {
        "layer": LAYER,
        "settings": _SETTINGS,
        "classes": Maybe(CLASSES),
        "statistics": Maybe(_STATISTICS),
        "waiting": ListOf(_ROWS),
        "tuned_on": Maybe(_STATISTICS),
        "path": Maybe(PATH),
        "until_tuning": number(),
        "checked_rows": COUNT,
        "needs_float64": FLAG,
        "warned": FLAG,
    },
    at={"classes": "coding", "tuned_on": "basis"},
    rule=_stream_fits,
)
_WARM_UP = Record(
    "_models.online.warm_up:WarmUp",
    {
        "layer": OneOf("as", drawn=LAYER, to_draw=_LAYER_SPEC),
        "layer_seed": _SEED,
        "seed": _SEED,
        "settings": _SETTINGS,
        "classes": Maybe(CLASSES),
        "batches": ListOf(_ROWS, empty=False),
        "recent": ListOf(_ROWS),
    },
    at={"layer": "source", "classes": "coding"},
    rule=lambda state, sizes: _targets_fit(state.batches + state.recent, state.coding, sizes),
)


def _scale_of(width: str) -> Record:
    return Record(
        "_models.online.running_scale:RunningScale",
        {name: ArrayOf(width) for name in ("counts", "means", "deviations")}
        | {"later": Maybe(ArrayOf(2, width))},
        optional=("later",),
    )


_FILTERS = Record(
    "_models.online.filters:Filters",
    {
        "layer": LAYER,
        "settings": _SETTINGS,
        "classes": Maybe(CLASSES),
        "scale": Maybe(_scale_of("columns")),
        "target_scale": Maybe(_scale_of("outputs")),
        "covariances": ArrayOf(5, "size", "size"),
        "weights": ArrayOf(5, "size", "outputs"),
        "losses": ArrayOf(5),
        "errors": ArrayOf("latest", "outputs"),
    },
    at={"classes": "coding"},
    optional=("target_scale",),
    rule=lambda each, sizes: each.layer.n_features + 1 == sizes["size"] and each.losses.min() >= 0,
)
_COVERAGE = Record(
    "_models.novelty.leverage:Coverage",
    {
        "layer": LAYER,
        "moments": _MOMENTS,
        "tally": ArrayOf(1500),
        "seed": _SEED,
        "alpha": number(1e-9, 1e9),
    },
    rule=lambda each, _: (
        each.layer.n_features == each.moments.n_features == len(each.moments.mean) - 1
        and each.tally.min() >= 0
        and each.tally.any()
    ),
)
RESUMING = OneOf(stream=_STREAM, warm_up=_WARM_UP, filters=_FILTERS, coverage=_COVERAGE)
