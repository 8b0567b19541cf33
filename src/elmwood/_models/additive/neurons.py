"""Each term's neurons, as values at its grid's nodes, and the groups that share their penalties.

Along a number the neurons are a line and the cosines of the knots' ranks. Smooth curves, random
walks (steps) and white noise all have independent weights on those cosines, and differ only in how
fast the variances fall with the frequency. So one neuron serves several groups.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from elmwood._models.additive.axes import Axis, Cross, Knots, Levels, Term, Words
from elmwood._utils.types import Array, Matrix

FEW_LEVELS = 128  # the commonest levels of a category, which join the Gram matrix
DENSE_NODES = 256  # a larger pair stays out of it
_CENTRED_LEVELS = 16
_WORD_VARIANCE = 25.0  # to start from, since the evidence is slow to raise it

# The powers of the frequency by which each group's variances fall.
_SMOOTH, _STEPS, _WHITE = 4.0, 2.0, 0.0
_IN_PAIRS = (3.5, 1.5)


@dataclass(frozen=True, eq=False)
class Neurons:
    """One term's neurons."""

    term: Term
    basis: Matrix  # nodes × neurons; sparse for a term that is not wholly in the Gram matrix
    spectra: Array  # groups × neurons: each neuron's variance, if its group's is 1
    n_dense: int  # the first nodes, which are in the Gram matrix

    @property
    def is_dense(self) -> bool:
        return not sparse.issparse(self.basis)


INTERCEPT = Neurons((), np.ones((1, 1)), np.ones((1, 1)), 1)


def main_effect(axis: Axis, shares: Array) -> Neurons:
    """Return the neurons of one axis, given the share of the rows at each of its nodes."""
    if isinstance(axis, Words):
        spectra = _WORD_VARIANCE * np.array([(shares > 0) & (np.arange(axis.size) > 0)])
        return Neurons((axis,), sparse.eye(axis.size, format="csr"), spectra, 0)
    if isinstance(axis, Levels | Cross):
        # Pooled levels have only their rarity in common, which is another term's to learn.
        spectra = np.array([(shares > 0) & (np.arange(axis.size) != axis.pool)], float)
        if axis.size <= FEW_LEVELS and not isinstance(axis, Cross):
            return Neurons((axis,), np.eye(axis.size), spectra, axis.size)
        n_dense = 0 if isinstance(axis, Cross) else FEW_LEVELS
        return Neurons((axis,), sparse.eye(axis.size, format="csr"), spectra, n_dense)
    line = axis.knots / abs(axis.knots).max()
    line = (line - line[0]) / (line[-1] - line[0])
    line -= shares @ line
    line /= np.sqrt(shares @ np.square(line) + 0.002)
    if axis.size == 2:
        return Neurons((axis,), line[:, None], np.ones((1, 1)), 2)
    discrete = isinstance(axis, Knots) and axis.discrete
    cosines, falling = _cosines(shares, (_SMOOTH, _STEPS, _WHITE)[: 2 + discrete])
    spectra = np.zeros((1 + len(falling), axis.size))
    spectra[0, 0], spectra[1:, 1:] = 1, falling
    return Neurons((axis,), np.column_stack([line, cosines]), spectra, axis.size)


def out_of_gram(neurons: Neurons) -> Neurons:
    """Leave these neurons to conjugate gradients, whose cost is linear in their number."""
    return Neurons(neurons.term, sparse.csr_array(neurons.basis), neurons.spectra, 0)


def pair_side(axis: Axis, shares: Array) -> tuple[Matrix, Array]:
    """Return an axis's neurons in a pair, and their spectra. Centring leaves main effects alone."""
    if axis.width == 2:
        return _cosines(shares, _IN_PAIRS)
    spectra = np.array([shares > 0], float)
    if axis.size > FEW_LEVELS:
        return sparse.eye(axis.size, format="csr"), spectra
    return np.eye(axis.size) - shares * (axis.size <= _CENTRED_LEVELS), spectra


def pair_effect(
    term: Term, down: tuple[Matrix, Array], across: tuple[Matrix, Array], signs: tuple[int, ...]
) -> Neurons:
    """Return the products of two sides' neurons.

    Centred products cannot all go one way, so a side with a sign also has an effect of its own.
    """
    spectra = pair_spectra(down[1], across[1])
    if not is_small(term):
        return Neurons(term, sparse.kron(down[0], across[0], "csr"), spectra, 0)
    n_down, n_across = (axis.size for axis in term)
    bases, groups = [np.kron(down[0], across[0])], [spectra]
    if signs[0]:
        bases.append(down[0].repeat(n_across, axis=0))
        groups.append(down[1][-1:])
    if signs[1]:
        bases.append(np.tile(across[0], (n_down, 1)))
        groups.append(across[1][-1:])
    return Neurons(term, np.hstack(bases), block_diag(*groups), n_down * n_across)


def pair_spectra(down: Array, across: Array) -> Array:
    """Return the variances of those products, in each group."""
    return (down[:, :, None] * across[:, None]).reshape(max(len(down), len(across)), -1)


def is_small(term: Term) -> bool:
    """Tell whether a pair's grid joins the Gram matrix."""
    sizes = [axis.size for axis in term]
    return len(sizes) == 2 and prod(sizes) <= DENSE_NODES and max(sizes) <= FEW_LEVELS


def _cosines(shares: Array, powers: tuple[float, ...]) -> tuple[Array, Array]:
    size, frequencies = len(shares), np.arange(1.0, len(shares))
    cosines = np.sqrt(2) * np.cos(np.pi / size * np.outer(np.arange(0.5, size), frequencies))
    spectra = frequencies ** -np.array(powers if size > 2 else powers[:1])[:, None]
    return cosines - shares @ cosines, spectra / spectra.sum(axis=1, keepdims=True)
