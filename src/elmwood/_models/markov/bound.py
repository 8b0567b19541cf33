"""The Markov paper's bound, and the chain's exact laws."""

import math
from typing import Any

import numpy as np
from scipy.special import softmax

from elmwood._utils.options import check_choice, check_count, check_number
from elmwood._utils.types import Array


def gamma_norm(mu0: float, t: int = 1) -> float:
    """Return ``‖Γ‖ = √2 / (1 − (1 − μ₀)^(1/2t))``, which measures a chain's dependence.

    Parameters
    ----------
    mu0 : float
        The Doeblin constant, in (0, 1]. It is 1 for independent draws.
    t : int, default=1
        The number of steps in Doeblin's condition.

    Returns
    -------
    float

    Examples
    --------
    >>> round(gamma_norm(0.75), 3)
    2.828
    """
    mu0, t = check_number("mu0", mu0, above=0, at_most=1), check_count("t", t)
    return math.sqrt(2) / (1.0 if mu0 == 1 else -math.expm1(math.log1p(-mu0) / (2 * t)))


def generalization_bound(
    n_neurons: int,
    n_samples: int,
    lam: float,
    *,
    kappa: float = 1.0,
    mu0: float = 1.0,
    t: int = 1,
    approximation_error: float = 0.0,
) -> float:
    """Return Theorem 1's bound on the expected excess squared loss.

    It is ``C n log(m/λ) / m`` plus twice the approximation error, for n neurons and m rows, where
    ``C = 224 (κ + √λ)(κ + 3√λ) ‖Γ‖² / λ``.

    Parameters
    ----------
    n_neurons, n_samples : int
        The paper's n and m.
    lam : float
        The paper's λ, which is ``alpha / n_samples``.
    kappa : float, default=1.0
        The largest magnitude of an activation.
    mu0, t
        As in `gamma_norm`.
    approximation_error : float, default=0.0
        The least regularised excess loss that the layer allows.

    Returns
    -------
    float

    Examples
    --------
    >>> round(generalization_bound(300, 1000, lam=0.01))
    221269
    """
    n, m = check_count("n_neurons", n_neurons), check_count("n_samples", n_samples)
    lam, kappa = check_number("lam", lam, above=0, at_most=m), check_number("kappa", kappa, above=0)
    constant = 224 * (kappa + lam**0.5) * (kappa + 3 * lam**0.5) * gamma_norm(mu0, t) ** 2 / lam
    approximation = check_number("approximation_error", approximation_error, at_least=0)
    return constant * n * math.log(m / lam) / m + 2 * approximation


def misclassification_bound(
    n_neurons: int,
    n_samples: int,
    lam: float,
    *,
    kappa: float = 1.0,
    mu0: float = 1.0,
    t: int = 1,
    approximation_error: float = 0.0,
) -> float:
    """Return Corollary 1's bound on the expected excess misclassification rate.

    It is ``√(C n log(m/λ) / m)`` plus twice the root of the approximation error.

    Parameters
    ----------
    n_neurons, n_samples, lam, kappa, mu0, t, approximation_error
        As in `generalization_bound`.

    Returns
    -------
    float

    Examples
    --------
    >>> round(misclassification_bound(300, 1000, lam=0.01))
    470
    """
    estimation = generalization_bound(n_neurons, n_samples, lam, kappa=kappa, mu0=mu0, t=t)
    approximation = check_number("approximation_error", approximation_error, at_least=0)
    return math.sqrt(estimation) + 2 * math.sqrt(approximation)


def stationary_law(losses: Any, on_refusal: str = "skip") -> Array:
    """Return how often, in the long run, the chain records each row.

    With ``w = exp(−loss)``, it is proportional to ``wᵢ`` for the textbook chain and to
    ``Σⱼ min(wᵢ, wⱼ)`` for the one that records accepted rows only.

    Parameters
    ----------
    losses : array-like of shape (n_rows,)
        The energy of every row.
    on_refusal : {"skip", "repeat"}, default="skip"
        As in `MarkovSampler`.

    Returns
    -------
    ndarray of shape (n_rows,)

    Examples
    --------
    >>> import numpy as np
    >>> stationary_law(-np.log([3, 1]), "repeat"), stationary_law(-np.log([3, 1])).round(3)
    (array([0.75, 0.25]), array([0.667, 0.333]))
    """
    losses = _check(losses, on_refusal)
    if on_refusal == "repeat":
        return softmax(-losses)
    return softmax(np.log(_total_acceptance(losses)) - losses)


def doeblin_constant(losses: Any, on_refusal: str = "skip") -> float:
    """Return the largest μ₀ with which the chain meets Doeblin's condition in one step.

    With ``w = exp(−loss)``, it is ``mean(w) / max(w)`` for the textbook chain and
    ``Σⱼ min(wⱼ / Σw, 1 / n_rows)`` for the one that records accepted rows only.

    Parameters
    ----------
    losses, on_refusal
        As in `stationary_law`.

    Returns
    -------
    float

    Examples
    --------
    >>> import numpy as np
    >>> round(doeblin_constant(-np.log([3, 1]), "repeat"), 3)
    0.667
    """
    shares = softmax(-_check(losses, on_refusal))
    if on_refusal == "repeat":
        return min(1.0, float(shares.mean() / shares.max()))
    return min(1.0, float(np.minimum(shares, 1 / len(shares)).sum()))


def total_variation(
    losses: Any, n_steps: int = 20, on_refusal: str = "skip", *, start: int | None = None
) -> Array:
    """Return the total-variation distance from the stationary law after each step.

    Parameters
    ----------
    losses, on_refusal
        As in `stationary_law`.
    n_steps : int, default=20
        Recorded rows after the first.
    start : int, optional
        The first row. By default it is drawn uniformly, as the chain's is.

    Returns
    -------
    ndarray of shape (n_steps + 1,)
        The distances after 0, 1, … steps; at step k at most ``(1 − μ₀)^k``.

    Examples
    --------
    >>> import numpy as np
    >>> total_variation(-np.log([3, 1]), 2, "repeat").round(3)
    array([0.25 , 0.083, 0.028])
    """
    losses = _check(losses, on_refusal)
    law, acceptance = stationary_law(losses, on_refusal), _total_acceptance(losses)
    n_rows = len(losses)
    state = np.full(n_rows, 1 / n_rows)
    if start is not None:
        check_number("start", check_count("start", start, minimum=0), at_most=n_rows - 1)
        state = (np.arange(n_rows) == start) * 1.0
    distances = []
    for _ in range(check_count("n_steps", n_steps, minimum=0) + 1):
        distances.append(abs(state - law).sum() / 2)
        if on_refusal == "repeat":
            state = _accepted_mass(losses, state / n_rows) + state * (1 - acceptance / n_rows)
        else:
            state = _accepted_mass(losses, state / acceptance)
    return np.array(distances)


def _accepted_mass(losses: Array, mass: Array) -> Array:
    """Return ``Σᵢ massᵢ min(1, exp(lossᵢ − lossⱼ))`` for each j, without an n × n matrix."""
    order = np.argsort(losses)
    ordered, mass = losses[order], np.maximum(mass[order], 0)
    with np.errstate(divide="ignore"):
        from_easier = np.exp(np.logaddexp.accumulate(np.log(mass) + ordered) - ordered)
    return (from_easier + mass.sum() - mass.cumsum())[np.argsort(order)]


def _total_acceptance(losses: Array) -> Array:
    """Return, for each row, the sum over all proposals of the probability of accepting them."""
    return _accepted_mass(-losses, np.ones(len(losses)))


def _check(losses: Any, on_refusal: str) -> Array:
    check_choice("on_refusal", on_refusal, ("skip", "repeat"))
    losses = np.asarray(losses, dtype=float)
    if losses.ndim != 1 or not losses.size or not np.isfinite(losses).all():
        raise ValueError("losses must hold one finite number for each row.")
    return losses - losses.min()
