"""The parts of a model that a query needs, or why SQL cannot express it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from elmwood._core.calibration.thresholds import Threshold
from elmwood._core.estimator.stages import stages_of
from elmwood._models.additive.effects import Effects
from elmwood._models.additive.exposure import Exposed, rate_of
from elmwood._models.auto.stack import Stack, TwoStages
from elmwood._models.table.model import TableModel
from elmwood._tabular.encoding import Encoding
from elmwood._tabular.names import listed
from elmwood._tabular.text import TextColumn
from elmwood._utils.types import Array

_REMEDY = "Fit AdditiveELMRegressor or AdditiveELMClassifier on the raw columns, or export to ONNX."


@dataclass(frozen=True, eq=False)
class SqlPlan:
    """Outputs are ``max(factors * effects + shifts, floors)``, times any exposure."""

    encoding: Encoding
    effects: Effects
    factors: Array
    shifts: Array
    floors: Array
    exposure: int | None
    output: Any
    threshold: Threshold | None

    @classmethod
    def of(cls, model: Any) -> Self:
        """Take a model apart."""
        first, *inner = stages = list(stages_of(model)) or [model]
        is_whole = not inner or (isinstance(first, TableModel) and len(inner) == 1)
        predictors = [each._fitted() for each in stages if is_whole and hasattr(each, "_fitted")]
        function = predictors[-1].function if predictors else None
        if not isinstance(rate := rate_of(function), Effects | Stack) or not predictors[0].encoding:
            raise ValueError(f"SQL can express only an additive model. {_REMEDY}")
        encoding, zeros = predictors[0].encoding, np.zeros(rate.n_outputs)
        if texts := [each.name for each in encoding.columns if isinstance(each, TextColumn)]:
            raise ValueError(
                f"SQL cannot read the free text in {listed(texts)}. Drop that, or make it a "
                "category, and fit again."
            )
        counts = Counter(each.name.lower() for each in encoding.used)
        if alike := [each.name for each in encoding.used if counts[each.name.lower()] > 1]:
            raise ValueError(f"SQL cannot tell {listed(alike)} apart. Rename them, and fit again.")
        parts: Any = rate, zeros + 1, zeros, zeros - np.inf
        effects, factors, shifts, floors = _of_stack(rate) if isinstance(rate, Stack) else parts
        exposure = function.column if isinstance(function, Exposed) else None
        threshold = next(filter(None, (each.threshold for each in predictors)), None)
        output = predictors[-1].output
        return cls(encoding, effects, factors, shifts, floors, exposure, output, threshold)


def _of_stack(stack: Stack) -> tuple[Effects, Array, Array, Array]:
    if stack.is_sampled or stack.lookup or not isinstance(only := stack.terms[0], TwoStages):
        raise ValueError(f"This AutoELM kept kernels, which SQL cannot express. {_REMEDY}")
    shifts = stack.origin + stack.unit * (0 if stack.intercept is None else stack.intercept)
    floors = np.full(stack.n_outputs, -np.inf) if stack.floor is None else stack.floor
    return only.effects, stack.weights[0] * only.weight * stack.unit, shifts, floors
