"""A predictor's records in the order that a row meets them, or why it cannot be exported."""

from collections.abc import Iterator
from typing import Any

from elmwood._core.base import Estimator, steps_of
from elmwood._core.features.kernels import KernelMap
from elmwood._core.features.layer import Layer
from elmwood._core.linalg.ridge import Readout
from elmwood._core.predictor import Model
from elmwood._models.additive.effects import Effects
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoders import DateColumn, DroppedColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.names import listed

EXPORTABLE = (
    "ELM, kernel ELM, Markov, spectral, semi-supervised, pruned, growing, robust, sparse and "
    "ranking models can be, on numbers and categories, and so can pipelines of them"
)

_MAX_WEIGHTS = 2**31 // 8 - 2**20  # an ONNX file is one protocol buffer, of less than 2 GiB


class NotExportableError(ValueError):
    """A model has no ONNX graph. The message is a clause that says why."""


def why_not_exportable(model: Any) -> str | None:
    """Say in a clause why a fitted model cannot be exported, or return None if it can."""
    try:
        plan(model)
    except NotExportableError as refusal:
        return str(refusal)
    return None


def plan(model: Any) -> list[Any]:
    """Return the parts that a fitted model applies, in order."""
    parts = list(_parts(model))
    if not parts:
        raise NotExportableError("the pipeline does nothing")
    if any(isinstance(part, Encoding) for part in parts[1:]):
        raise NotExportableError("its TableEncoder is not the first step")
    if sum(map(_check, parts)) > _MAX_WEIGHTS:
        raise NotExportableError("its weights exceed the 2 GB that an ONNX file can hold")
    return parts


def _parts(model: Any) -> Iterator[Any]:
    for step in steps_of(model):
        if not isinstance(step, Estimator):
            raise NotExportableError(f"{type(step).__name__} is not one of elmwood's estimators")
        if not (hasattr(step, "predict") or hasattr(step, "transform")):
            raise NotExportableError(f"{type(step).__name__} neither predicts nor transforms")
        predictor = step._fitted()
        match function := predictor.function:
            case Model():
                middle = [function.features, function.readout]
            case Layer() | None:
                middle = [function]
            case _ if hasattr(function, "fit"):
                middle = list(_parts(function))
            case Effects():
                raise NotExportableError("the additive model's effects have no graph")
            case _:
                raise NotExportableError("AutoELM stacks local kernels, which have no graph")
        yield from filter(None, [predictor.encoding, *middle, predictor.output])


def _check(part: Any) -> int:
    """Refuse a part that has no graph; return roughly how many numbers its graph would hold."""
    match part:
        case Encoding():
            _check_columns(part)
        case Layer() if not all(isinstance(each, str) for each in part.activations):
            raise NotExportableError("its activation is a Python callable")
        case KernelMap() if callable(part.kernel.name):
            raise NotExportableError("its kernel is a Python callable")
        case Layer() | KernelMap():
            return part.n_features * (len(part.scaler.factor) + 2)
        case Readout():
            return part.coef.size
    return 0


def _check_columns(encoding: Encoding) -> None:
    plain = NumberColumn | CategoryColumn | DroppedColumn
    if others := [column for column in encoding.columns if not isinstance(column, plain)]:
        kinds = {"dates or times" if isinstance(c, DateColumn) else "free text" for c in others}
        raise NotExportableError(
            f"a graph cannot read the {' and '.join(sorted(kinds))} in "
            f"{listed(column.name for column in others)}; fit it again without them"
        )
