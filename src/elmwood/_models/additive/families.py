"""Which losses and links the additive model tries."""

from elmwood._core.glm.links import LINKS
from elmwood._core.glm.losses import LEAST_SQUARES, Family, Tweedie, log_loss_for
from elmwood._utils.types import Array

# Tweedie's loss keeps a product of effects on the mean, as least squares on logarithms would not.
_BY_LINK = {"identity": LEAST_SQUARES, "log": Family(Tweedie(), LINKS["log"])}


def families_for(Y: Array, has_classes: bool, link: str = "auto") -> tuple[Family, ...]:
    """Return those that suit some targets."""
    if has_classes:
        return (log_loss_for(Y.shape[1]),)
    can_log = Y.shape[1] == 1 and Y.min() >= 0 and Y.max() > 0
    if link == "log" and not can_log:
        raise ValueError(
            'link="log" needs one target, which is never negative and not always zero. Use '
            'link="identity".'
        )
    if link != "auto":
        return (_BY_LINK[link],)
    return tuple(_BY_LINK.values()) if can_log else (LEAST_SQUARES,)
