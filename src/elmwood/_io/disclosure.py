"""What a model's file or graph gives away of the training rows."""

from collections.abc import Iterator
from typing import Any

from elmwood._core.base import Estimator, stages_of
from elmwood._core.features.kernels import KernelMap
from elmwood._core.features.layer import Layer
from elmwood._models.auto.local_kernels import LocalKernels
from elmwood._models.auto.stack import Stack
from elmwood._models.elm.hidden_layer import HiddenLayer, draws_from_rows, fitted_layer
from elmwood._models.elm.stream import Stream
from elmwood._models.elm.warm_up import WarmUp
from elmwood._models.embedding.placement import Placement
from elmwood._models.forecast.forecaster import Forecaster


def rows_held(model: Any, resumable: bool = True, in_graph: bool = False) -> str | None:
    """Say in a few words which training rows a model holds, or return None if it holds none."""
    found: list[str] = []
    for stage in stages_of(model):
        if not hasattr(stage, "_predictor"):
            continue
        found += _in_function(stage)
        if resumable and not in_graph and _buffers_rows(getattr(stage, "_accumulator", None)):
            found.append("those kept for its next update")
        if not in_graph:  # such as a Markov sampler's pilot
            inner = (each for each in vars(stage).values() if isinstance(each, Estimator))
            found += filter(None, (rows_held(each, resumable) for each in inner))
    return " and ".join(dict.fromkeys(found)) or None


def _in_function(stage: Any) -> Iterator[str]:
    function = stage._fitted().function
    if isinstance(function, Stack):
        terms = [part for term in function.terms for part in getattr(term, "second", [term])]
        for each in terms:
            if isinstance(each, LocalKernels):
                yield f"all {len(each.X):,} distinct ones, for its kernels"
        if function.lookup:
            yield "a fingerprint and the target of each"
    if isinstance(function, Forecaster):
        yield f"the last values of each of its {len(function.panel.names):,} series"
    if isinstance(function, Placement):
        yield f"up to {function.model.features.n_features:,} of them, in its neurons"
    features = getattr(function, "features", function)
    if isinstance(features, KernelMap):
        yield f"{features.n_features:,} of them, as its kernel's centres"
    elif isinstance(features, Layer):
        layer = stage if isinstance(stage, HiddenLayer) else fitted_layer(stage)
        if draws_from_rows(layer):
            yield f"up to {features.n_features:,} of them, in its neurons"


def _buffers_rows(state: Any) -> bool:
    if not isinstance(state, Stream):
        return isinstance(state, WarmUp)
    return bool(state.waiting) or any(e and e.sample for e in (state.statistics, state.basis))
