"""Turning classes into targets, and outputs back into classes and probabilities."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import Bounds, brentq
from scipy.special import expit, softmax

from elmwood._core.glm.stacking import smoothed, stack_scores
from elmwood._core.validation.held_out import HeldOut
from elmwood._utils.labels import Labels
from elmwood._utils.types import Array, Rows

ENCODINGS = ("one_hot", "single")

USUAL_INVERSE_TEMPERATURE = 3.0  # for outputs of ±1, where no rows can calibrate them
_INVERSE_TEMPERATURES = (1e-2, 1e3)


@dataclass(frozen=True, eq=False)
class CodedRows:
    """Targets looked up by class a block at a time, so that no rows × classes matrix is held."""

    table: Array
    codes: Array

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.codes), int(np.prod(self.codes.shape[1:] + self.table.shape[1:]))

    @property
    def bounds(self) -> tuple[float, float]:
        return self.table.min(), self.table.max()

    def take(self, rows: Rows) -> "CodedRows":
        return CodedRows(self.table, self.codes[rows])

    def __getitem__(self, rows: Rows) -> Array:
        return self.table[self.codes[rows].astype(np.intp, copy=False)]


@dataclass(frozen=True, eq=False)
class ClassCoding:
    """How classes stand to outputs.

    Two classes share one output of ±1. More have an output of ±1 each ("one_hot"), or one output
    that counts from 0 ("single"). Each label of multi-label data is its own pair of classes.
    """

    classes: Array
    kind: str  # "binary", "one_hot", "single" or "multilabel"
    indicator_type: str = "int64"  # of multi-label predictions
    inverse_temperature: float = 1.0  # of the softmax

    @classmethod
    def of(cls, labels: Labels, encoding: str = "one_hot") -> Self:
        """Choose the coding for these labels."""
        if labels.multilabel:
            numeric = labels.codes.dtype.kind != "O"
            return cls(
                labels.classes, "multilabel", labels.codes.dtype.name if numeric else "int64"
            )
        return cls(labels.classes, "binary" if len(labels.classes) <= 2 else encoding)

    def including(self, classes: Array, encoding: str) -> "ClassCoding":
        """Return the coding of these classes as well; itself, if it has them all."""
        known = set(self.classes.tolist())
        if known.issuperset(classes.tolist()):
            return self
        if len({isinstance(each, str | bytes) for each in (self.classes[0], classes[0])}) > 1:
            raise ValueError(
                f"The labels {classes.tolist()[:5]} and the earlier {self.classes.tolist()[:5]} "
                "mix text and numbers. Make every label text, or every one a number."
            )
        union = np.union1d(self.classes, classes)
        return replace(self, classes=union, kind="binary" if len(union) <= 2 else encoding)

    def positions_of(self, classes: Array) -> Array:
        """Return where each of some known classes stands."""
        return np.searchsorted(self.classes, classes)

    def codes_of(self, labels: Labels) -> Array:
        """Return the codes of rows that may hold only some of the classes."""
        if labels.multilabel:
            return labels.codes.astype(np.int8)
        return self.positions_of(labels.classes)[labels.codes]

    def map_from(self, fewer: "ClassCoding") -> tuple[Array, Array]:
        """Return the matrix and the shift that turn the targets of fewer classes into these."""
        old = fewer.targets(np.arange(len(fewer.classes)))[:]
        new = self.targets(self.positions_of(fewer.classes))[:]
        design = np.column_stack([old, np.ones(len(old))])
        solution = np.linalg.lstsq(design, new, rcond=None)[0]
        if not np.allclose(design @ solution, new):
            late = np.setdiff1d(self.classes, fewer.classes).tolist()
            raise ValueError(
                f'With encoding="single", the new classes {late} would renumber those already '
                'learnt. List every class in the first partial_fit, or use encoding="one_hot".'
            )
        return solution[:-1], solution[-1]

    def require_same_form(self, other: "ClassCoding") -> None:
        """Raise an error unless both code one class a row, or the same number of labels."""
        forms = [
            f"{len(each.classes)} columns of indicators"
            if each.kind == "multilabel"
            else "one class a row"
            for each in (self, other)
        ]
        if forms[0] != forms[1]:
            raise ValueError(f"y had {forms[0]} before, and now has {forms[1]}. They must match.")

    def targets(self, codes: Array) -> CodedRows:
        """Return the targets of rows with these class positions, or these indicators."""
        count = len(self.classes)
        if self.kind == "one_hot":
            return CodedRows(2 * np.eye(count) - 1, codes)
        if self.kind == "single":
            return CodedRows(np.arange(count, dtype=float)[:, None], codes)
        signs = np.array([-1.0, 1.0])
        return CodedRows(signs[:, None] if self.kind == "binary" else signs, codes)

    def scores(self, outputs: Array) -> Array:
        """Return what `decision_function` gives: the larger, the likelier."""
        if self.kind == "single":
            return -np.square(outputs - np.arange(len(self.classes)))
        return outputs[:, 0] if self.kind == "binary" else outputs

    def labels(self, outputs: Array) -> Array:
        """Return the likeliest class of each row, or its indicators."""
        scores = self.scores(outputs)
        if self.kind == "multilabel":
            return (scores > 0).astype(self.indicator_type)
        places = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(1)
        return self.classes.take(places, mode="clip")  # a stream may have met only one class

    def probabilities(self, outputs: Array) -> Array:
        """Return probabilities that rise with the scores, and so agree with `labels`."""
        logits = self.inverse_temperature * self.scores(outputs)
        if self.kind == "binary" and len(self.classes) == 1:  # a stream's first rows
            return np.ones((len(outputs), 1))
        if self.kind == "binary":
            return expit(np.column_stack([-logits, logits]))
        return expit(logits) if self.kind == "multilabel" else softmax(logits, axis=1)

    def calibrated(self, held_out: HeldOut | None, codes: Array) -> "ClassCoding":
        """Return this coding with the temperature of least log loss on the held-out rows."""
        if held_out is None:
            return self
        scores, truth = self._scores_and_truth(held_out, codes)
        paired, weights = self.kind in ("binary", "multilabel"), held_out.weights

        def slope(logarithm: float) -> float:
            logits = np.exp(logarithm) * scores
            excess = (expit(logits) if paired else softmax(logits, axis=1)) - truth
            return weights @ (excess * scores).reshape(len(scores), -1).sum(axis=1)

        low, high = np.log(_INVERSE_TEMPERATURES)
        best = low if slope(low) >= 0 else high if slope(high) <= 0 else brentq(slope, low, high)
        return replace(self, inverse_temperature=float(np.exp(best)))

    def calibrated_with_shift(self, held_out: HeldOut, codes: Array) -> tuple["ClassCoding", Array]:
        """Do as `calibrated`, along with a constant to add to each score, which is returned too.

        This is bias-corrected temperature scaling, or Platt scaling for two classes. Each bias
        has a standard normal prior, so that a few rows cannot move it far.
        """
        scores, truth = (
            each.reshape(len(each), -1) for each in self._scores_and_truth(held_out, codes)
        )
        weights = held_out.weights * held_out.count / held_out.weights.sum()
        is_bias = np.arange(1 + scores.shape[1]) > 0
        low, high = _INVERSE_TEMPERATURES
        bounds = Bounds(np.where(is_bias, -np.inf, low), np.where(is_bias, np.inf, high))
        (factor,), biases = stack_scores(
            scores[None], truth, weights, 1.0 - is_bias, is_bias, bounds
        )
        return replace(self, inverse_temperature=float(factor)), biases / factor

    def _scores_and_truth(self, held_out: HeldOut, codes: Array) -> tuple[Array, Array]:
        """Return the held-out rows' scores, and the probabilities that those should give."""
        low, high = self.targets(codes).bounds
        # Clipped, so that a few outlying outputs do not flatten every probability.
        limits = (-30, 30) if held_out.are_logits else (low - 2, high + 2)
        codes = codes[held_out.indices]
        paired = self.kind in ("binary", "multilabel")
        truth = codes.astype(float) if paired else np.eye(len(self.classes))[codes]
        truth = smoothed(truth, held_out.count, 2 if paired else len(self.classes))
        return self.scores(held_out.outputs.clip(*limits)), truth

    def least_log_loss(self, held_out: HeldOut, codes: Array) -> float:
        """Return the log loss of held-out rows, each of one class, at the best temperature."""
        probabilities = self.calibrated(held_out, codes).probabilities(held_out.outputs)
        own = probabilities[np.arange(len(probabilities)), codes[held_out.indices]]
        return float(np.average(-np.log(np.maximum(own, 1e-9)), weights=held_out.weights))
