"""Which losses and links the additive model tries."""

from dataclasses import dataclass, replace
from typing import Any, Self

from elmwood._core.glm.links import LINKS
from elmwood._core.glm.losses import LEAST_SQUARES, Family, SquaredError, Tweedie, log_loss_for
from elmwood._utils.options import check_choice, check_number
from elmwood._utils.rows import refuse_rows
from elmwood._utils.types import Array

LOSSES = ("auto", "squared_error", "poisson", "gamma", "tweedie")
_POWERS = {"poisson": 1.0, "gamma": 2.0}
# Tweedie's loss keeps a product of effects on the mean, as least squares on logarithms would not.
_BY_LINK = {"identity": LEAST_SQUARES, "log": Family(Tweedie(), LINKS["log"])}


@dataclass(frozen=True)
class LossChoice:
    """A regressor's `loss`, `link` and `power`, once they are checked."""

    name: str = "auto"
    link: str = "auto"
    power: float | None = None  # of a loss whose variance follows the mean

    @classmethod
    def check(cls, loss: Any, link: Any, power: Any) -> Self:
        """Check the parameters."""
        name = check_choice("loss", loss, LOSSES)
        link = check_choice("link", link, ("auto", *_BY_LINK))
        power = check_number("power", power, at_least=1, at_most=2)
        return cls(name, link, power if name == "tweedie" else _POWERS.get(name))

    def for_exposure(self, Y: Array) -> Self:
        """Settle "auto" for totals over an exposure: Poisson's loss for counts, else Tweedie's."""
        if self.name != "auto" or self.link == "identity" or not _can_log(Y):
            return self
        if not (Y % 1).any() and Y[Y > 0].min() == 1:
            return replace(self, name="poisson", power=1.0)
        return replace(self, name="tweedie", power=1.5)

    def require_possible(self, Y: Array) -> None:
        """Refuse a target that the loss cannot give, by its row."""
        if self.power is None:
            return
        if Y.shape[1] > 1:
            raise ValueError(f'loss="{self.name}" needs one target. Fit a model for each.')
        cannot = f"which the {self.name} loss cannot give,"
        refuse_rows(
            Y[:, 0] < 0, f"The target is negative, {cannot}", "Correct it, or use another loss."
        )
        if self.power == 2:
            remedy = "Leave such rows out, or use the tweedie loss, with a power below 2."
            refuse_rows(Y[:, 0] == 0, f"The target is zero, {cannot}", remedy)

    def families(self, Y: Array, has_classes: bool) -> tuple[Family, ...]:
        """Return those that suit some targets."""
        if has_classes:
            return (log_loss_for(Y.shape[1]),)
        if (self.link == "log" or self.power) and not _can_log(Y):
            asked = f'loss="{self.name}"' if self.power else 'link="log"'
            raise ValueError(
                f"{asked} needs one target, which is never negative and not always zero. "
                "Leave it out."
            )
        if self.power:
            link = LINKS["log" if self.link == "auto" else self.link]
            return (Family(Tweedie(self.power, is_fixed=True), link),)
        if self.name == "squared_error":
            return (Family(SquaredError(), LINKS["log"]) if self.link == "log" else LEAST_SQUARES,)
        if self.link != "auto":
            return (_BY_LINK[self.link],)
        return tuple(_BY_LINK.values()) if _can_log(Y) else (LEAST_SQUARES,)

    def for_part(self, Y: Array) -> "LossChoice":
        """Return the choice for some of the rows, whose targets may all be zero."""
        return self if Y.any() else LossChoice()


def _can_log(Y: Array) -> bool:
    return bool(Y.shape[1] == 1 and Y.min() >= 0 and Y.max() > 0)
