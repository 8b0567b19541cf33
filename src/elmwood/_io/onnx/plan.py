"""A predictor's records in the order that a row meets them, or why it cannot be exported."""

from collections.abc import Iterator
from typing import Any

from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.stages import steps_of
from elmwood._core.features.kernels import KernelMap
from elmwood._core.features.layer import Layer
from elmwood._core.ridge.model import Model
from elmwood._models.additive.effects import Effects
from elmwood._models.auto.local_kernels import LocalKernels
from elmwood._models.auto.stack import Stack, TwoStages
from elmwood._models.embedding.placement import Placement
from elmwood._tabular.encoders import DateColumn, DroppedColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.names import listed
from elmwood._tabular.text import TextColumn

EXPORTABLE = (
    "AutoELM, additive, ELM, kernel ELM, Markov, spectral, neighbour, semi-supervised, pruned, "
    "growing, robust, sparse and ranking models can be, on numbers, categories and dates, and so "
    "can pipelines of them"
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
    for k, part in enumerate(parts[1:], 1):
        if isinstance(part, Encoding) and not takes_a_matrix(part, parts[k + 1 :], inner=True):
            raise NotExportableError("its TableEncoder is not the first step")
        if isinstance(part, Stack) and part.lookup and isinstance(parts[0], Encoding):
            _check_lookup(parts[0])
    if sum(map(_check, parts)) > _MAX_WEIGHTS:
        raise NotExportableError("its weights exceed the 2 GB that an ONNX file can hold")
    return parts


def takes_a_matrix(encoding: Encoding, later: list[Any], inner: bool = False) -> bool:
    """Tell whether an encoding is a raw estimator's own, of numbers that have no names."""
    own = bool(later) and isinstance(later[0], Effects | Stack | Placement)
    numbers = all(isinstance(each, NumberColumn | DroppedColumn) for each in encoding.columns)
    from_array = not encoding.schema.has_header and encoding.schema.separator is None
    return own and numbers and (inner or from_array)


def _parts(model: Any) -> Iterator[Any]:
    for step in steps_of(model):
        if not isinstance(step, Estimator):
            raise NotExportableError(f"{type(step).__name__} is not one of elmwood's estimators")
        if not (hasattr(step, "predict") or hasattr(step, "transform")):
            raise NotExportableError(f"{type(step).__name__} neither predicts nor transforms")
        if hasattr(step, "backtest"):
            raise NotExportableError("a forecaster reads a history, which is not a row")
        predictor = step._fitted()
        function = predictor.function
        middle = _parts(function) if hasattr(function, "fit") else [function]
        yield from filter(
            None, [predictor.encoding, *middle, predictor.output, predictor.threshold]
        )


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
        case Model():
            return _check(part.features) + part.readout.coef.size
        case Stack():
            return sum(map(_check, part.terms)) + (3 * part.lookup.means.size if part.lookup else 0)
        case TwoStages():
            return sum(map(_check, (part.effects, *part.second)))
        case Placement():
            return part.space.axes.size + _check(part.model) + part.anchors.nearness.size
        case Effects():
            return 3 * part.values.size
        case LocalKernels():
            each = (len(part.X) * c.transform.width + c.coef.size for c in part.components)
            return len(part.members) + sum(each)
    return 0


def _check_columns(encoding: Encoding) -> None:
    if names := [column.name for column in encoding.columns if isinstance(column, TextColumn)]:
        raise NotExportableError(
            f"a graph cannot read the free text in {listed(names)}; drop that from the table, or "
            "make it a category, and fit again"
        )


def _check_lookup(encoding: Encoding) -> None:
    """Refuse a lookup by the waves of a date, whose last bits differ between runtimes."""
    dates = (column for column in encoding.columns if isinstance(column, DateColumn))
    if names := [column.name for column in dates if column.cycles and not column.calendar]:
        raise NotExportableError(
            f"it looks rows up by the sines of {listed(names)}, which a graph cannot match "
            "exactly; fit AutoELM again, on the raw columns"
        )
