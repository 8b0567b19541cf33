"""How many rows of each class the chain must record."""

import warnings
from typing import Any

import numpy as np

from elmwood._utils.labels import Labels
from elmwood._utils.options import did_you_mean
from elmwood._utils.types import Array

PROPORTIONAL = "proportional"


def check_balance(balance: Any) -> bool | str:
    """Return `balance` if it is True, False or "proportional"."""
    if isinstance(balance, bool | np.bool_):
        return bool(balance)
    if isinstance(balance, str) and balance == PROPORTIONAL:
        return balance
    raise ValueError(
        f"balance must be True, False or {PROPORTIONAL!r}; got {balance!r}."
        f"{did_you_mean(balance, [PROPORTIONAL])}"
    )


def equal_quotas(n_samples: int, n_classes: int) -> Array:
    """Share `n_samples` among the classes as evenly as whole numbers allow."""
    return n_samples // n_classes + (np.arange(n_classes) < n_samples % n_classes)


def proportional_quotas(n_samples: int, sizes: Array) -> Array:
    """Share `n_samples` by the largest remainder method, with at least one row for each class."""
    exact = sizes * float(n_samples) / sizes.sum()
    quotas = np.maximum(exact.astype(np.intp), 1)
    while quotas.sum() > n_samples:  # the rarest classes' rows must come from the others
        quotas[np.where(quotas > 1, quotas - exact, -np.inf).argmax()] -= 1
    quotas[np.argsort(quotas - exact, kind="stable")[: n_samples - quotas.sum()]] += 1
    return quotas


def class_quotas(labels: Labels, n_samples: int, balance: bool | str, replace: bool) -> Array:
    """Return the quotas that `balance` asks for, if the classes can fill them."""
    sizes = np.bincount(labels.codes)
    if n_samples < len(sizes):
        raise ValueError(
            f"n_samples={n_samples} is too few for a row from each of {len(sizes)} classes."
        )
    if balance == PROPORTIONAL:  # which never asks a class for more rows than it has
        return proportional_quotas(n_samples, sizes)
    quotas = equal_quotas(n_samples, len(sizes))
    if sizes[short := (sizes - quotas).argmin()] < quotas[short]:
        problem = (
            f"The class {labels.classes.tolist()[short]!r} has {sizes[short]:,} rows for a "
            f"quota of {quotas[short]:,}"
        )
        if not replace:
            raise ValueError(f"{problem}. Lower n_samples, or use replace=True or balance=False.")
        warnings.warn(f"{problem}, so they recur. Consider balance=False.", stacklevel=2)
    return quotas
