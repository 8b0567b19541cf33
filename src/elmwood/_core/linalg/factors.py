"""Two factorisations of A + αI behind one face.

Both write the inverse as R diag(gains) Rᵀ, so each leave-one-out formula is written once. A
Cholesky factor serves one α; an eigendecomposition costs about fifteen times more and serves all.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from elmwood._core.linalg.lapack import factor_in_place, invert_lower, solve_lower
from elmwood._utils.blas import limit_blas, one_thread_if_short, one_thread_if_wide
from elmwood._utils.types import Array

# Eigenvalues below this share of a matrix's norm are lost in the rounding of its entries.
RESOLUTION = {"float32": 2e-8, "float64": 1e-15}
_STRIP = 256


class Lapack:
    """The two factorisations of a symmetric matrix, on the host. A backend may do its own."""

    def cholesky(self, matrix: Array) -> Array | None:
        """Return the lower factor, if there is one. The matrix may be overwritten."""
        # The transpose of a symmetric matrix is itself, in the order that LAPACK works on in place.
        with one_thread_if_short(len(matrix) ** 3 / 3), one_thread_if_wide(len(matrix)):
            return matrix.T if factor_in_place(matrix.T) else None

    def eigh(self, matrix: Array) -> tuple[Array, Array]:
        """Return the eigenvalues, rising, and the eigenvectors."""
        return np.linalg.eigh(matrix)


LAPACK = Lapack()


@dataclass(frozen=True, eq=False)
class Cholesky:
    """A + αI = CCᵀ for one α."""

    lower: Array  # C is its lower triangle; the rest means nothing
    alphas: Array

    @property
    def gains(self) -> Array:
        return np.ones((len(self.lower), 1), self.lower.dtype)

    def project(self, rows: Array) -> Array:
        """Return ``rows @ R``, in float32 if the rows are."""
        with one_thread_if_short(self.lower.size * len(rows)):
            if rows.dtype != np.float32 or self.lower.dtype == np.float32:
                return solve_lower(self.lower, rows.T).T
            out = np.empty_like(rows)
            for start in range(0, len(self.lower), _STRIP):  # a whole float32 copy would be large
                own = slice(start, start + _STRIP)
                known = out[:, :start] @ self.lower[own, :start].astype(np.float32).T
                with limit_blas(1):  # or SciPy's threads would spin beside NumPy's
                    corner = self.lower[own, own].astype(np.float32)
                    out[:, own] = solve_lower(corner, (rows[:, own] - known).T).T
            return out

    def root(self, indices: Array) -> Array:
        """Return these rows of R."""
        # R is upper triangular, so rows near the end need only that corner of the factor.
        first = int(indices.min())
        corner, places = self.lower[first:, first:], indices - first
        with one_thread_if_short(corner.size * min(len(indices), len(corner) / 3)):
            if 2 * len(indices) > len(corner):  # inverting the whole corner is then cheaper
                ends = invert_lower(corner).T[places]
            else:
                units = places == np.arange(len(corner))[:, None]
                ends = solve_lower(corner, units).T
        return np.pad(ends, ((0, 0), (first, 0))) if first else ends

    def solve(self, right: Array) -> Array:
        """Return (A + αI)⁻¹ times `right`."""
        with one_thread_if_short(2 * len(right) * right.size):
            return solve_lower(self.lower, solve_lower(self.lower, right), transposed=True)

    def smallest_eigenvalue(self) -> float:
        """Estimate the smallest eigenvalue of A + αI from above, by inverse iteration."""
        probes = np.random.default_rng(0).standard_normal((len(self.lower), 2))
        for _ in range(3):  # hypot, since the squares may overflow
            probes = self.solve(probes / np.hypot.reduce(probes))
        return float(1 / np.hypot.reduce(probes).max())


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A = V diag(values) Vᵀ, shifted by each of several α."""

    values: Array
    vectors: Array
    alphas: Array
    noise: float

    @classmethod
    def of(cls, matrix: Array, alphas: Array, noise: float, lapack: Lapack = LAPACK) -> Self:
        """Decompose a symmetric matrix whose eigenvalues are known to within `noise`."""
        values, vectors = lapack.eigh(matrix)
        # A slightly negative value is rounding. A large one is an indefinite kernel's, and stays.
        values[(values < 0) & (values > -100 * noise)] = 0
        return cls(values, vectors, alphas, noise)

    @property
    def gains(self) -> Array:
        shifted = self.values[:, None] + self.alphas
        return 1 / np.where(abs(shifted) < self.noise, self.noise, shifted)

    def project(self, rows: Array) -> Array:
        """Return ``rows @ R``, in the type of the rows."""
        return rows @ self.vectors.astype(rows.dtype, copy=False)

    def root(self, indices: Array) -> Array:
        """Return these rows of R."""
        return self.vectors[indices]

    def solve(self, right: Array) -> Array:
        """Return the solution of least norm for the first α, dropping directions lost in noise."""
        resolved = abs(self.values + self.alphas[0]) > self.noise
        gains = self.gains[:, :1] * resolved[:, None]
        return self.vectors @ (gains * (self.vectors.T @ right))


Factor = Cholesky | Spectrum


def cholesky(matrix: Array, alpha: float, noise: float, lapack: Lapack = LAPACK) -> Cholesky | None:
    """Factor `matrix` + αI, or return None if its smallest eigenvalue is lost in `noise`."""
    shifted = matrix.copy()
    shifted.flat[:: len(shifted) + 1] += alpha
    if (lower := lapack.cholesky(shifted)) is None:
        return None
    factor = Cholesky(lower, np.array([alpha]))
    return factor if alpha >= noise or factor.smallest_eigenvalue() >= noise else None


def factorise(matrix: Array, alpha: float, noise: float, lapack: Lapack = LAPACK) -> Factor:
    """Factor `matrix` + αI by the cheapest method that is sound."""
    return cholesky(matrix, alpha, noise, lapack) or Spectrum.of(
        matrix, np.array([alpha]), noise, lapack
    )
