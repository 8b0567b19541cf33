"""A predictor's records in the order that a row meets them, or why it cannot be exported."""

from dataclasses import dataclass, fields, is_dataclass
from math import prod
from typing import Any

from elmwood._core.calibration.intervals import Intervals
from elmwood._core.estimator.base import Estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.estimator.stages import steps_of
from elmwood._core.estimator.targets import IntervalRegressor
from elmwood._core.features.kernels import Kernel
from elmwood._core.features.layer import Layer
from elmwood._models.auto.stack import Stack
from elmwood._models.forecast.forecaster import Forecaster
from elmwood._models.table.model import TableModel
from elmwood._tabular.encoders import DateColumn, DroppedColumn, ExposureColumn, NumberColumn
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.names import listed
from elmwood._tabular.text import TextColumn
from elmwood._utils.types import Array

EXPORTABLE = (
    "AutoELM, additive, ELM, kernel ELM, Markov, spectral, neighbour, semi-supervised, pruned, "
    "growing, robust, sparse, ranking and one-class models can be, on numbers, categories and "
    "dates, and so can pipelines of them"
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


@dataclass(frozen=True)
class MatrixEncoding:
    """An estimator's own encoding of unnamed numbers, which only fills and marks missing ones."""

    encoding: Encoding


@dataclass(frozen=True, eq=False)
class Spread:
    """The intervals and quantiles that a graph is to give, if any."""

    table: Intervals | None = None
    coverage: float | None = None
    levels: Array | None = None

    @classmethod
    def of(cls, model: Any, coverage: float | None, quantiles: Any) -> "Spread":
        """Find a regressor's intervals, and check what is asked of them."""
        if coverage is None and quantiles is None:
            return cls()
        last = list(steps_of(model))[-1]
        intervals = getattr(last._fitted().output, "intervals", None)
        if isinstance(last, TableModel) and not intervals:
            return cls.of(last.model, coverage, quantiles)
        if not (intervals or isinstance(last, IntervalRegressor)):
            raise ValueError(
                "This model has no intervals, so its graph can give no quantiles either."
            )
        table = (intervals or last._required_intervals()).tabulated()
        if coverage is not None:
            table.require(coverage)
        return cls(table, coverage, None if quantiles is None else table.levels(quantiles))


def plan(model: Any) -> list[Any]:
    """Return the parts that a fitted model applies, in order."""
    _add_parts(model, parts := list[Any]())
    if not parts:
        raise NotExportableError("the pipeline does nothing")
    if sum(map(_check, parts)) > _MAX_WEIGHTS:
        raise NotExportableError("its weights exceed the 2 GB that an ONNX file can hold")
    if isinstance(parts[0], Encoding) and any(isinstance(p, Stack) and p.lookup for p in parts):
        _check_lookup(parts[0])
    return parts


def _add_parts(model: Any, parts: list[Any]) -> None:
    for step in steps_of(model):
        if not isinstance(step, Estimator):
            raise NotExportableError(f"{type(step).__name__} is not one of elmwood's estimators")
        if not (hasattr(step, "predict") or hasattr(step, "transform")):
            raise NotExportableError(f"{type(step).__name__} neither predicts nor transforms")
        if isinstance((predictor := step._fitted()).function, Forecaster):
            raise NotExportableError("a forecaster reads a history, which is not a row")
        if predictor.encoding:
            parts.append(_as_input(predictor, is_first=not parts))
        _add_parts(predictor.inner, parts)
        parts += filter(None, [predictor.function, predictor.output, predictor.threshold])


def _as_input(predictor: Predictor, is_first: bool) -> Encoding | MatrixEncoding:
    encoding, schema = predictor.encoding, predictor.encoding.schema
    numbers = all(
        isinstance(each, NumberColumn | ExposureColumn | DroppedColumn) for each in encoding.columns
    )
    from_array = not is_first or (not schema.has_header and schema.separator is None)
    if predictor.function and numbers and from_array:
        return MatrixEncoding(encoding)
    if not is_first:
        raise NotExportableError("its TableEncoder is not the first step")
    if names := [column.name for column in encoding.columns if isinstance(column, TextColumn)]:
        raise NotExportableError(
            f"a graph cannot read the free text in {listed(names)}; drop that from the table, or "
            "make it a category, and fit again"
        )
    return encoding


def _check(part: Any) -> int:
    """Refuse a part that holds Python code, at any depth. Return how many numbers it holds."""
    if isinstance(part, Layer) and not all(isinstance(each, str) for each in part.activations):
        raise NotExportableError("its activation is a Python callable")
    if isinstance(part, Kernel) and callable(part.name):
        raise NotExportableError("its kernel is a Python callable")
    if is_dataclass(part):
        return sum(_check(getattr(part, each.name)) for each in fields(part))
    return sum(map(_check, part)) if isinstance(part, tuple) else prod(getattr(part, "shape", [0]))


def _check_lookup(encoding: Encoding) -> None:
    """Refuse a lookup by the waves of a date, whose last bits differ between runtimes."""
    dates = (column for column in encoding.columns if isinstance(column, DateColumn))
    if names := [column.name for column in dates if column.cycles and not column.calendar]:
        raise NotExportableError(
            f"it looks rows up by the sines of {listed(names)}, which a graph cannot match "
            "exactly; fit AutoELM again, on the raw columns"
        )
