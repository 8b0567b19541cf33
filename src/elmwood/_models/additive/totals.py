"""Making predictions of amounts add up to their total.

Only a canonical link does that by itself, and a floor at zero undoes it.
"""

import numpy as np

from elmwood._utils.types import Array


def balancing_factors(outputs: Array, Y: Array, weights: Array | None) -> Array:
    """Return what each output must be multiplied by: 1, for a target that can be negative."""
    shares = np.ones(len(Y)) if weights is None else weights / weights.max()
    shares = shares / shares.sum()
    wanted, found = shares @ Y, shares @ outputs
    is_amount = (Y.min(axis=0) >= 0) & (wanted > 0) & (found > 0)
    return np.divide(wanted, found, out=np.ones(len(found)), where=is_amount)
