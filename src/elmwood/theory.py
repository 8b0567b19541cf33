"""The Markov paper's generalisation bound, and the exact laws of its chain.

The bound is given as printed, as a diagnostic. It is far above 1 at any practical size. It speaks
of the chain's stationary law, not the data's. The paper's Proposition 1 prints Doeblin's inequality
reversed, and its proof's step ``|f| ≤ κR`` drops a factor of the square root of the neuron count.

The laws need every row's loss, from `MarkovSampler.energies`. They hold for a chain with
``balance=False``, ``boost=1`` and ``replace=True``: under a quota the rows alone are no longer a
Markov chain.
"""

from elmwood._models.markov.bound import (
    doeblin_constant,
    gamma_norm,
    generalization_bound,
    misclassification_bound,
    stationary_law,
    total_variation,
)

__all__ = [
    "doeblin_constant",
    "gamma_norm",
    "generalization_bound",
    "misclassification_bound",
    "stationary_law",
    "total_variation",
]
