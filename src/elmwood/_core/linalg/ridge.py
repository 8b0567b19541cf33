"""The ridge problem, min ‖Hβ + b − Y‖² + α‖β‖², in its primal and its dual form.

A system holds the symmetric matrix to factor. Given a factor, it returns the solution, and the
exact outputs that each row would get from a fit without it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from elmwood._core.linalg.factors import LAPACK, RESOLUTION, Factor, Lapack
from elmwood._core.linalg.moments import Moments, add_outer
from elmwood._utils.types import Array


@dataclass(frozen=True, eq=False)
class Readout:
    """The output weights: ``outputs = features @ coef + intercept``."""

    coef: Array
    intercept: Array

    def in_precision(self, precision: str) -> tuple[Array, Array | float]:
        """Return weights of that type, and the factors by which to multiply their outputs."""
        return self._float32 if precision == "float32" else (self.coef, 1.0)

    @cached_property
    def _float32(self) -> tuple[Array, Array]:
        unit = np.maximum(abs(self.coef).max(axis=0), 1e-300)  # targets may exceed float32's range
        return (self.coef / unit).astype(np.float32), unit


@dataclass(frozen=True, eq=False)
class LeaveOneOutRows:
    """Distinct training rows on which to measure the leave-one-out error."""

    inputs: Array  # their features for a primal system; their positions in a dual one
    targets: Array
    weights: Array  # how much each counts in the error
    removed: Array  # how much weight leaves the fit with each
    bounds: tuple[float, float] = (-np.inf, np.inf)  # outputs are clipped to these first

    def error(self, outputs: Array) -> float:
        """Return the weighted mean squared error of outputs for these rows."""
        with np.errstate(over="ignore"):
            squares = np.square(outputs.clip(*self.bounds) - self.targets).mean(axis=1)
        return float(np.average(squares, weights=self.weights))


@dataclass(frozen=True, eq=False)
class _System:
    matrix: Array
    right: Array
    feature_mean: Array
    target_mean: Array
    precision: str
    target_squares: float  # the largest of the targets' sums of squares
    lapack: Lapack = field(default=LAPACK, kw_only=True)  # what factors the matrix

    @cached_property
    def norm(self) -> float:
        """The Frobenius norm: a cheap stand-in for the largest eigenvalue."""
        matrix, unit = self.matrix, float(abs(self.matrix.diagonal()).max())
        if matrix.dtype == np.float32 and 1e-9 < unit < 1e9:  # its own precision will do
            return float(np.linalg.norm(matrix))
        if 0 < unit < 1e-100 or 1e100 < unit < np.inf:  # the squares would leave float64's range
            matrix = matrix / unit
        else:
            unit = 1.0
        return unit * float(np.sqrt(np.einsum("ij,ij->", matrix, matrix, dtype=float))) or 1.0

    @property
    def noise(self) -> float:
        """The size below which eigenvalues mean nothing."""
        return RESOLUTION[self.precision] * self.norm

    def _readout(self, coef: Array) -> Readout:
        return Readout(coef, self.target_mean - self.feature_mean @ coef)


@dataclass(frozen=True, eq=False)
class Primal(_System):
    """(HᵀH + αI) β = HᵀY, for more rows than features."""

    intercept_leverage: float
    float32_share: float  # these two are as in `Moments`
    rounding: float

    @property
    def noise(self) -> float:
        resolution = max(RESOLUTION["float32"] * self.float32_share, RESOLUTION["float64"])
        return resolution * self.norm + 1.5 * self.rounding

    @classmethod
    def of(cls, moments: Moments, fit_intercept: bool, lapack: Lapack = LAPACK) -> Self:
        """Set the problem up from the moments of the rows."""
        split, mean, products = moments.n_features, moments.mean, moments.scatter
        if not fit_intercept:
            products = products.copy()
            add_outer(products, moments.weight * mean, mean)
            mean = np.zeros_like(mean)
        gram, right = products[:split, :split], products[:split, split:]
        leverage = fit_intercept / moments.weight
        precision = "float32" if moments.rounding else moments.precision  # or its equal
        means, squares = (mean[:split], mean[split:]), moments.scatter.diagonal()[split:].max()
        return cls(
            gram,
            right,
            *means,
            precision,
            squares,
            leverage,
            moments.float32_share,
            moments.rounding,
            lapack=lapack,
        )

    def thinned(self, step: int) -> Self:
        """Return the system of one feature in every `step`."""
        kept = slice(None, None, step)
        matrix, right = self.matrix[kept, kept], self.right[kept]
        return replace(self, matrix=matrix, right=right, feature_mean=self.feature_mean[kept])

    def solve(self, factor: Factor) -> Readout:
        """Return the output weights."""
        return self._readout(factor.solve(self.right))

    def held_out(self, factor: Factor, rows: LeaveOneOutRows) -> Iterator[Array]:
        """Yield the rows' leave-one-out outputs for each α of the factor."""
        # Extreme weights would take the factor beyond the range of float32.
        dtype = rows.inputs.dtype if 1e-20 < self.norm + factor.alphas.max() < 1e20 else float
        basis = factor.project(rows.inputs - self.feature_mean.astype(dtype))
        gains = factor.gains
        leverages = gains.T.astype(basis.dtype) @ np.square(basis).T + self.intercept_leverage
        slack = np.maximum(1 - rows.removed * leverages, 1e-12)
        centred = rows.targets - self.target_mean
        for k, fitted in enumerate(_products(basis, gains, factor.project(self.right.T).T)):
            fitted -= centred
            fitted /= slack[k, :, None]
            yield rows.targets + fitted


@dataclass(frozen=True, eq=False)
class Dual(_System):
    """(K + αI) c = Y, for a kernel K, or for K = HHᵀ with fewer rows than features."""

    roots: Array  # square roots of the rows' weights
    lift: float  # the eigenvalue given to the constant direction; 0 without an intercept

    @classmethod
    def of(
        cls,
        kernel: Array,
        targets: Array,
        weights: Array,
        fit_intercept: bool,
        lapack: Lapack = LAPACK,
    ) -> Self:
        """Set the problem up from a kernel matrix, which is overwritten."""
        shares = weights / weights.sum() * fit_intercept
        row_mean = (kernel @ shares.astype(kernel.dtype)).astype(float)
        target_mean = shares @ targets
        lift = 0.0
        if fit_intercept:
            # Centring leaves the constant direction at zero. Lifting it to a typical eigenvalue
            # changes no solution, and keeps a small α from dividing by it.
            overall = row_mean @ shares
            typical = abs(float((kernel.diagonal() - overall) @ weights)) / len(weights)
            # Of a nearly constant kernel, centring leaves only rounding, which is no scale.
            lift = max(typical, 0.1 * abs(overall) * weights.sum()) or 1.0
            half = (overall + lift / weights.sum()) / 2 - row_mean
            pair = np.column_stack([half, np.ones_like(half)]).astype(kernel.dtype)
            add_outer(kernel, pair, pair[:, ::-1].copy())
        roots = np.sqrt(weights)
        if (weights != 1).any():
            kernel *= roots.astype(kernel.dtype)
            kernel *= roots.astype(kernel.dtype)[:, None]
        right = roots[:, None] * (targets - target_mean)
        means, squares = (row_mean, target_mean), np.square(right).sum(axis=0).max()
        return cls(kernel, right, *means, kernel.dtype.name, squares, roots, lift, lapack=lapack)

    def solve(self, factor: Factor) -> Readout:
        """Return the weights of the kernel's columns."""
        coef = self.roots[:, None] * factor.solve(self.right)
        if self.lift:  # they sum to zero, but for rounding, which the kernel's mean would amplify
            coef -= np.outer(self.roots**2 / (self.roots @ self.roots), coef.sum(axis=0))
        return self._readout(coef)

    def held_out(self, factor: Factor, rows: LeaveOneOutRows) -> Iterator[Array]:
        """Yield the rows' leave-one-out outputs for each α of the factor."""
        basis, gains, roots = factor.root(rows.inputs), factor.gains, self.roots[rows.inputs, None]
        diagonal = np.square(basis) @ gains
        if self.lift:
            constant = self.roots / np.linalg.norm(self.roots)
            diagonal = diagonal - constant[rows.inputs, None] ** 2 / (self.lift + factor.alphas)
        # α times the diagonal is one less the leverage. Weight that stays in the fit adds to it.
        share = np.minimum(rows.removed[:, None] / roots**2, 1)
        staying = (1 - share) / np.maximum(factor.alphas, self.noise)
        divisors = roots * (share * diagonal + staying)
        divisors[abs(divisors) < 1e-300] = np.inf  # the only row: nothing is left to predict it
        for k, coef in enumerate(_products(basis, gains, factor.project(self.right.T).T)):
            yield rows.targets - coef / divisors[:, k, None]


System = Primal | Dual


def _products(basis: Array, gains: Array, right: Array) -> Iterator[Array]:
    """Yield ``basis @ diag(g) @ right`` for each column g, several to a matrix product.

    Each is stored column by column, since NumPy is quickest along the long side.
    """
    n_targets = right.shape[1]
    step = max(1, 256 // n_targets)
    for start in range(0, gains.shape[1], step):
        scaled = (gains.T[start : start + step, None, :] * right.T).reshape(-1, len(right))
        unit = abs(scaled).max() or 1.0  # keeps huge targets within float32's range
        product = (scaled / unit).astype(basis.dtype, copy=False) @ basis.T
        for part in product.reshape(-1, n_targets, len(basis)):
            yield np.multiply(part.T, unit, dtype=float)
