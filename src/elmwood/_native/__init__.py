"""The compiled kernels, and the choice among their instruction sets. This imports no NumPy."""

import os
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# In the order of the enumerations in kernels.h.
ACTIVATIONS = (
    *("sigmoid", "tanh", "relu", "square", "fourier", "step"),
    *("gaussian", "multiquadric", "linear"),
)
KERNELS = ("rbf", "laplacian", "exponential", "matern")

_MODULE = f"{__name__}._kernels"
kernels: Any = import_module(_MODULE) if find_spec(_MODULE) else None  # none without a compiler
_SIZES: dict[str, tuple[int, int]] = kernels.instruction_sets() if kernels else {}
PANELS = {name: lanes for name, (lanes, _) in _SIZES.items()}
DEPTHS = {name: rows for name, (_, rows) in _SIZES.items()}  # that `add_gram` takes at a time

# The others are correct, but must be asked for: they have not been seen to beat BLAS.
_MEASURED_FASTER = ("amx", "avx512vnni", "avx512", "avx2")


def instruction_set() -> str | None:
    """Return the instruction set that ELMWOOD_BACKEND calls for, or None for NumPy."""
    return _chosen(os.environ.get("ELMWOOD_BACKEND") or "auto")


@cache
def _chosen(wanted: str) -> str | None:
    if wanted == "numpy":
        return None
    if wanted == "auto":
        return next((each for each in PANELS if each in _MEASURED_FASTER), None)
    if PANELS and wanted in ("native", *PANELS):
        return next(iter(PANELS)) if wanted == "native" else wanted
    choices = ", ".join(["auto", "numpy", *(["native", *PANELS] if PANELS else [])])
    unbuilt = "" if PANELS else " The native backend needs a C compiler when elmwood is installed."
    raise ValueError(f"ELMWOOD_BACKEND is {wanted!r}, but here it can be {choices}.{unbuilt}")
