"""Kernels, and the feature map that compares a row with fixed centres."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import manhattan_distances, pairwise_kernels

from elmwood._core.features.activations import IN_PLACE
from elmwood._core.features.distances import squared_distances
from elmwood._core.features.scaler import Scaler
from elmwood._utils.matrices import dense, squared_norms
from elmwood._utils.options import check_choice, check_number
from elmwood._utils.types import Array, Matrix

# Functions of γ times a distance: the squared one for "rbf", L1 for "laplacian", otherwise L2.
DISTANCE_KERNELS = ("rbf", "laplacian", "exponential", "matern")
_PRODUCT_KERNELS = ("poly", "polynomial", "sigmoid")
KERNELS = (
    *DISTANCE_KERNELS,
    *_PRODUCT_KERNELS,
    *("linear", "cosine", "chi2", "additive_chi2", "precomputed"),
)


@dataclass(frozen=True)
class Kernel:
    """A kernel by scikit-learn's name, or a callable, with its parameters."""

    name: str | Callable[..., Any]
    gamma: float = 1.0
    degree: float = 3.0
    coef0: float = 1.0

    @classmethod
    def check(cls, kernel: Any, degree: Any, coef0: Any) -> Self:
        """Read the parameters as a user gave them. The width is set later."""
        return cls(
            kernel if callable(kernel) else check_choice("kernel", kernel, KERNELS),
            degree=check_number("degree", degree, at_least=0),
            coef0=check_number("coef0", coef0),
        )

    @property
    def has_width(self) -> bool:
        return self.name in (*DISTANCE_KERNELS, *_PRODUCT_KERNELS, "chi2")

    @property
    def rate(self) -> float:
        """What one of the `DISTANCE_KERNELS` multiplies a distance by."""
        return self.gamma * (3**0.5 if self.name == "matern" else 1)

    def fill(self, rows: Matrix, centres: Matrix, out: Array) -> Array:
        """Write the kernel between each row and each centre into `out`."""
        if self.name in DISTANCE_KERNELS:
            return self.of_distances(self.distances(rows, centres, out))
        if callable(self.name):
            out[...] = _call(self.name, rows, centres)
        else:
            if "chi2" in self.name:
                rows, centres = dense(rows), dense(centres)
            options = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
            out[...] = pairwise_kernels(rows, centres, self.name, filter_params=True, **options)
        return out

    def distances(self, rows: Matrix, centres: Matrix, out: Array) -> Array:
        """Write the distances that one of the `DISTANCE_KERNELS` is a function of."""
        if self.name != "laplacian":
            squared_distances(rows, centres, out)
            return out if self.name == "rbf" else np.sqrt(out, out=out)
        if sparse.issparse(rows) or sparse.issparse(centres):
            out[...] = manhattan_distances(rows, centres)
        else:
            out[...] = cdist(rows, centres, "cityblock")
        return out

    def of_distances(self, distances: Array) -> Array:
        """Overwrite distances with the kernel's values."""
        distances *= -self.rate
        polynomial = 1 - distances.clip(-80, 0) if self.name == "matern" else None
        IN_PLACE["gaussian"](distances)
        if polynomial is not None:
            distances *= polynomial
        return distances

    def natural_gamma(self, rows: Matrix) -> float:
        """Return the γ at which a typical pair of these few rows is neither near nor far."""
        if self.name in DISTANCE_KERNELS:
            sizes = self.distances(rows, rows, np.empty((rows.shape[0],) * 2))
        else:
            sizes = np.ravel(abs(rows).sum(axis=1)) if self.name == "chi2" else squared_norms(rows)
        sizes = sizes[sizes > 0]
        return float(1 / np.median(sizes)) if sizes.size else 1.0


def _call(function: Callable[..., Any], rows: Matrix, centres: Matrix) -> Array:
    """Evaluate a kernel written for two matrices, as `SVC` takes, or two rows, as `KernelRidge`."""
    try:
        takes_matrices = np.shape(function(rows[[0] * 2], centres[[0] * 3])) == (2, 3)
    except (ValueError, TypeError):
        takes_matrices = False
    if takes_matrices:
        return dense(function(rows, centres))
    return pairwise_kernels(rows, centres, function)


@dataclass(frozen=True, eq=False)
class KernelMap:
    """Feature j is the kernel between the scaled row and centre j."""

    scaler: Scaler
    centres: Matrix
    kernel: Kernel

    @property
    def n_features(self) -> int:
        return self.centres.shape[0]

    def fill(self, rows: Matrix, out: Array) -> Array:
        centres = self.centres.astype(out.dtype, copy=False)
        return self.kernel.fill(self.scaler(rows, out.dtype), centres, out)


@dataclass(frozen=True, eq=False)
class PrecomputedMap:
    """The columns of a precomputed kernel that belong to the rows in the fit."""

    columns: Array

    @property
    def n_features(self) -> int:
        return len(self.columns)

    def fill(self, rows: Matrix, out: Array) -> Array:
        out[...] = dense(rows[:, self.columns])
        return out
