"""What a model does to a row, as a list of parts, or the reason that it cannot be exported."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from elmwood._core.features.kernels import KernelMap
from elmwood._core.features.layer import Layer
from elmwood._core.linalg.ridge import Readout
from elmwood._models.table.model import TableModel
from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.encoders import DateColumn, DroppedColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.names import listed
from elmwood._tabular.schema import ColumnReading

EXPORTABLE = (
    "ELM, kernel ELM, Markov, spectral, semi-supervised, pruned, growing, robust, sparse and "
    "ranking models can be, on numbers and categories, and so can pipelines of them"
)

_MAX_WEIGHTS = 2**31 // 8 - 2**20  # an ONNX file is one protocol buffer, of less than 2 GiB


class NotExportableError(ValueError):
    """A model has no ONNX graph. The message is a clause that says why."""


@dataclass(frozen=True, eq=False)
class Columns:
    """The first part of a model that takes raw columns."""

    encoding: Encoding
    readings: tuple[ColumnReading, ...] = ()


@dataclass(frozen=True)
class Prediction:
    """The last part of a regressor."""

    flat: bool  # whether it gives a number, and not a row of them, for each row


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
    if any(isinstance(part, Columns) for part in parts[1:]):
        raise NotExportableError("its TableEncoder is not the first step")
    if sum(map(_check, parts)) > _MAX_WEIGHTS:
        raise NotExportableError("its weights exceed the 2 GB that an ONNX file can hold")
    return parts


def _parts(model: Any) -> Iterator[Any]:
    if isinstance(model, TableModel):
        yield Columns(model.encoding, model.reading.columns)
        yield from _parts(model.model)
    elif isinstance(model, FrozenEstimator):
        yield from _parts(model.estimator)
    elif isinstance(model, Pipeline):
        for _, step in model.steps:
            if step not in (None, "passthrough"):
                yield from _parts(step)
    elif type(model).__module__.startswith("elmwood.") and hasattr(model, "_require_fit"):
        model._require_fit()
        yield from _own_parts(model)
    else:
        raise NotExportableError(f"{type(model).__name__} is not one of elmwood's estimators")


def _own_parts(estimator: Any) -> Iterator[Any]:
    coding = getattr(estimator, "_coding", None)
    if hasattr(estimator, "_committee"):
        raise NotExportableError("AutoELM blends local experts, for which there is no graph")
    if hasattr(estimator, "_encoding"):
        yield Columns(estimator._encoding)
    elif hasattr(estimator, "_solution"):
        model = estimator._solution().model
        yield from (model.features, model.readout)
        if coding is None and hasattr(estimator, "predict"):
            yield Prediction(estimator._shaped(model.readout.coef).ndim == 1)
    elif hasattr(estimator, "_layer"):
        yield estimator._layer
    elif hasattr(estimator, "estimator_") and hasattr(estimator, "predict"):
        yield from _parts(estimator.estimator_)
    else:
        raise NotExportableError(f"{type(estimator).__name__} neither predicts nor transforms")
    if coding is not None:
        yield coding


def _check(part: Any) -> int:
    """Refuse a part that has no graph; return roughly how many numbers its graph would hold."""
    match part:
        case Columns():
            _check_columns(part.encoding)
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
