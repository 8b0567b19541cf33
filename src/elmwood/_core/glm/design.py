"""What the solver asks of a design matrix H, which it never holds."""

from typing import Protocol

from elmwood._core.backends.workers import Workers
from elmwood._utils.types import Array, Matrix


class Product(Protocol):
    """The two products with H, which are all that the rows of one partition must offer."""

    def outputs(self, coef: Array) -> Array:
        """Return H times some weights, which have a line for each neuron."""

    def sums(self, values: Array) -> Array:
        """Return Hᵀ times some values, which have a line for each row."""


class Design(Product, Protocol):
    """The neurons' values on the rows in memory. The first neuron is the intercept."""

    n_rows: int
    workers: Workers
    spectra: Matrix  # groups × neurons: each neuron's prior variance, if its group's is 1
    in_gram: Array  # whether each neuron is in the Gram matrix
    in_dense_term: Array  # whether all of its term's neurons are

    def gram(self, weights: Array) -> tuple[Array, Array]:
        """Return the lower triangle of HᵀWH among the neurons `in_gram`, and all its diagonal."""
