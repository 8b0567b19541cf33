"""The flags that bind a model: monotone effects, and the threshold of its positive class."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from elmwood._core.calibration.thresholds import ThresholdRule
from elmwood._models.additive.monotone import check_constraints
from elmwood._tabular.labels import position_of
from elmwood._tabular.names import listed
from elmwood._workflow.dataset import Dataset

_PLAINLY_POSITIVE = ("1", "1.0", "yes", "y", "true")


@dataclass(frozen=True)
class Decisions:
    """What the user asked for. Columns are spelled as the table spells them."""

    increasing: Sequence[str] = ()
    decreasing: Sequence[str] = ()
    threshold: str | tuple[float, ...] | None = None  # "f1", or two costs
    positive: str | None = None

    def parameters(self, data: Dataset) -> dict[str, Any]:
        """Return the estimator's constraints."""
        if not (self.increasing or self.decreasing):
            return {}
        if both := set(self.increasing) & set(self.decreasing):
            raise ValueError(f"{listed(both)} cannot be both --increasing and --decreasing.")
        encoding, classes = data.converter.encoding, data.converter.classes
        asked = dict.fromkeys(self.increasing, 1) | dict.fromkeys(self.decreasing, -1)
        if unused := [name for name in asked if name not in encoding.names]:
            raise ValueError(f"{listed(unused)} is not learnt from, so it can have no constraint.")
        check_constraints(asked, encoding, len(classes) - 1)
        is_first = classes and self._positive(classes, "--increasing or --decreasing") == 0
        return {
            "monotonic_cst": {name: -sign if is_first else sign for name, sign in asked.items()}
        }

    def rule(self, classes: Sequence[str]) -> ThresholdRule | None:
        """Return how the threshold is to be chosen, if it is."""
        if not classes and (self.threshold or self.positive):
            raise ValueError(
                "--choose-threshold, --costs and --positive need classes, and this is a regression."
            )
        if self.positive and not (self.threshold or self.increasing or self.decreasing):
            raise ValueError(
                "--positive goes with --choose-threshold, --costs, --increasing or --decreasing."
            )
        if self.threshold is None:
            return None
        return ThresholdRule(self.threshold, self._positive(classes, "the threshold"))

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        """Return the constraints, for the model's report."""
        found = {"increasing": tuple(self.increasing), "decreasing": tuple(self.decreasing)}
        if not any(found.values()):
            return {}
        return found | ({"positive": classes[self._positive(classes, "")]} if classes else {})

    def costs(self) -> dict[str, Any]:
        """Return any costs of a false alarm and a miss, by which the model is then scored too."""
        return {"costs": self.threshold} if isinstance(self.threshold, tuple) else {}

    def _positive(self, classes: Sequence[str], purpose: str) -> int:
        if self.positive is not None:
            return position_of(self.positive, classes, "--positive")
        plain = [k for k, name in enumerate(classes) if name.lower() in _PLAINLY_POSITIVE]
        if len(classes) > 2 or len(plain) != 1 or (plain == [0] and classes[1] == "2"):
            raise ValueError(
                f"Say with --positive which class {purpose} is for, among {listed(classes)}."
            )
        return plain[0]
