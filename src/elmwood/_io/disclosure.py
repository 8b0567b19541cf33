"""What a model's file or graph gives away of the training rows."""

from collections.abc import Iterator
from typing import Any

from elmwood._core.calibration.intervals import Conformal
from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.stages import stages_of
from elmwood._io.model_files.estimators import BY_ROW
from elmwood._models.elm.hidden_layer import HiddenLayer
from elmwood._models.novelty.leverage import Coverage
from elmwood._models.online.filters import Filters
from elmwood._models.online.stream import Stream
from elmwood._models.online.warm_up import WarmUp
from elmwood._tabular.categories import CategoryColumn


def rows_held(
    model: Any, resumable: bool = True, in_graph: bool = False, as_read: bool = False
) -> str | None:
    """Say in a few words which training rows a model's file holds, or return None for none.

    That is the file that it would be saved to or, `as_read`, the one that it was loaded from.
    """
    found: list[str] = []
    for stage in _fitted_stages(model, in_graph):
        if function := stage._fitted().function:
            found += function.rows_held(_asks_for_rows(stage))
        columns = encoding.columns if (encoding := stage._predictor.encoding) else ()
        if any(isinstance(each, CategoryColumn) and each.names_single_rows for each in columns):
            found.append("the categories that single rows have")
        if not in_graph:
            found += _beside_function(stage, resumable, as_read or stage._stores_rows)
    return "; ".join(dict.fromkeys(found)) or None


def sums_few_rows(model: Any) -> bool:
    """Tell whether a file's Gram matrix is of fewer rows than neurons, and so betrays them."""
    for stage in _fitted_stages(model, in_graph=False):
        state = getattr(stage, "_accumulator", None)
        if isinstance(state, Filters):  # whose shortest memory is ten rows
            return True
        if isinstance(state, Stream) and state.n_rows < state.layer.n_features:
            return True
        moments = state.moments if isinstance(state, Coverage) else None
        if moments and moments.weight < moments.n_features:
            return True
    return False


def _fitted_stages(model: Any, in_graph: bool) -> Iterator[Any]:
    for stage in stages_of(model):
        if hasattr(stage, "_predictor"):
            yield stage
        for each in () if in_graph else vars(stage).values():
            if isinstance(each, Estimator):  # such as a Markov sampler, with its pilot
                yield from _fitted_stages(each, in_graph)


def _asks_for_rows(stage: Any) -> bool:
    """Tell what an estimator's parameters say, for the parts that do not record it themselves."""
    layer = stage if isinstance(stage, HiddenLayer) else getattr(stage, "hidden_layer_", None)
    return layer._spec().takes_rows if layer else stage._stores_rows


def _beside_function(stage: Any, resumable: bool, is_whole: bool) -> Iterator[str]:
    state = getattr(stage, "_accumulator", None) if resumable else None
    if isinstance(state, WarmUp) and (is_whole or state.is_too_young):
        yield "those kept for its next update"
    if isinstance(state, Stream) and is_whole:
        sums = list(filter(None, (state.statistics, state.basis)))
        if state.waiting or any(each.sample for each in sums):
            yield "those kept for its next update"
        elif any(each.sketch is not None for each in sums):
            yield "fingerprints of a few"
    by_row = is_whole and any(getattr(stage, name, None) is not None for name in BY_ROW)
    has_errors = isinstance(getattr(stage._predictor.output, "intervals", None), Conformal)
    if by_row or has_errors or (isinstance(state, Filters) and stage._stores_rows):
        yield "an error or other result for each"
