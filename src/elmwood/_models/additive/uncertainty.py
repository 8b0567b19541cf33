"""Standard errors of the effects: their posterior deviations, by Laplace's approximation."""

import numpy as np

from elmwood._core.glm.evidence import State
from elmwood._core.glm.newton import Posterior
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._utils.types import Array

# The evidence switches off a group that is too faint to see, which does not show that it is zero.
# So each keeps about the least variance that could have been seen: this many times that of the
# mean, times the root of its effective number of neurons.
_FAINT = 4.0


def effect_variances(layer: AdditiveLayer, state: State, shares: Array) -> Array:
    """Return the variance of the centred effect at each node. The first is the intercept's."""
    gram, diagonal = state.point(layer).gram(layer)
    of_mean = state.dispersion / diagonal[0]
    totals, squares = layer.spectra.sum(axis=1), layer.spectra.power(2).sum(axis=1) + 1e-300
    per_neuron = np.maximum(squares / (totals + 1e-300), 1)
    faint = _FAINT * of_mean * totals / np.sqrt(squares) / per_neuron
    priors = np.maximum(state.variances, faint) @ layer.spectra
    posterior = Posterior.of(layer, priors, gram, diagonal, state.dispersion)
    scales, factored = posterior.deviations, posterior.factored
    root = scales[factored, None] * posterior.factor.root(np.arange(len(factored)))
    alone = np.square(scales) / (1 + posterior.information)  # as if no other neuron were like it
    alone[factored], found = 0, []
    for k, part in enumerate(layer.parts):
        (start, stop), own = layer.edges[k : k + 2], shares[slice(*layer.grids.edges[k : k + 2])]
        inside = slice(*np.searchsorted(factored, [start, stop]))
        places, rest = factored[inside] - start, alone[start:stop].copy()
        if part.is_dense:
            basis = part.basis - own @ part.basis
            factored_part = np.square(basis[:, places] @ root[inside]).sum(axis=1)
            found.append(factored_part + np.square(basis) @ rest)
        else:
            rest[places] = np.square(root[inside]).sum(axis=1)
            found.append(part.basis.power(2) @ rest)
    return np.concatenate([[of_mean], *found[1:]])
