"""A fitted model as plain data: what predicts, what a model file holds and what ONNX exports."""

from dataclasses import dataclass
from typing import Any

from elmwood._core.calibration.intervals import Conformal, Intervals
from elmwood._core.calibration.thresholds import Threshold
from elmwood._core.functions.function import Function
from elmwood._core.linalg.penalty import PenaltyPath
from elmwood._core.validation.profile import Profile
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class Numbers:
    """A regressor's outputs."""

    flat: bool  # whether a row gets a number, and not a row of them
    intervals: Intervals | Conformal | None = None

    def predict(self, outputs: Array) -> Array:
        """Shape the outputs as the targets were."""
        return outputs[:, 0] if self.flat else outputs


@dataclass(frozen=True, eq=False)
class Predictor:
    """Rows go through the encoding, if they are raw columns, then the function, then the output."""

    function: Function | None = None  # an encoder has none, nor has a stream until it is solved
    output: Any = None  # a ClassCoding or Numbers; a transformer has none
    encoding: Any = None
    alpha: float | None = None  # the penalty that the function was solved with,
    path: PenaltyPath | None = None  # and those that it was chosen from
    threshold: Threshold | None = None
    inner: Any = None  # a fitted estimator that does the function's work instead
    mean_output: Array | None = None  # over the training rows, which explanations start from
    profile: Profile | None = None  # of the training columns that it uses
    output_profile: Profile | None = None  # and of what `gist_of` made of those rows' outputs

    def gist_of(self, outputs: Array) -> Array:
        """Return one column: the likeliest of several classes, and otherwise the first output."""
        if getattr(self.output, "kind", None) in ("one_hot", "single"):
            return self.output.scores(outputs).argmax(axis=1)[:, None]
        return outputs[:, :1]

    @property
    def applied(self) -> Any:
        """The function or the estimator, whichever it has."""
        return self.function if self.inner is None else self.inner
