import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from elmwood import theory
from elmwood._models.markov.chain import Rule, Walk, effective_sample_size, run_chain

LOSSES = np.array([0.0, 0.4, 1.0, 1.0, 2.5])
ACCEPT = np.minimum(1, np.exp(LOSSES[:, None] - LOSSES))


def walk(rule, n_samples=100_000, losses=LOSSES):
    groups, rng = np.zeros(len(losses), int), np.random.default_rng(0)
    return run_chain(losses.__getitem__, groups, np.array([n_samples]), rule, rng)


def transition_matrix(on_refusal):
    if on_refusal == "skip":
        return ACCEPT / ACCEPT.sum(axis=1, keepdims=True)
    return ACCEPT / 5 + np.diag(1 - ACCEPT.mean(axis=1))


def observed_transitions(indices):
    counts = np.zeros((5, 5))
    np.add.at(counts, (indices[:-1], indices[1:]), 1)
    return counts / counts.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("on_refusal", ["skip", "repeat"])
@pytest.mark.parametrize("temperature", [1, 2])
def test_visits_follow_the_exact_stationary_law(on_refusal, temperature):
    result = walk(Rule(temperature, boost=1, on_refusal=on_refusal))
    w = np.exp(-LOSSES / temperature)
    law = w if on_refusal == "repeat" else np.minimum.outer(w, w).sum(axis=1)
    law = law / law.sum()
    margins = 4 * np.sqrt(law * (1 - law) / effective_sample_size(result))
    assert (abs(np.bincount(result.indices) / 100_000 - law) < margins).all()
    assert_allclose(theory.stationary_law(LOSSES / temperature, on_refusal), law)


@pytest.mark.parametrize(("on_refusal", "boost"), [("skip", 3.0), ("force", 1.0)])
def test_patience_changes_the_transitions_as_worked_out_by_hand(on_refusal, boost):
    later = np.minimum(1, boost * ACCEPT) if on_refusal == "skip" else np.ones((5, 5))
    refused = 1 - ACCEPT.mean(axis=1, keepdims=True)
    exact = (1 + refused) * ACCEPT / 5 + refused**2 * later / later.sum(axis=1, keepdims=True)
    result = walk(Rule(patience=2, boost=boost, on_refusal=on_refusal), 200_000)
    assert_allclose(observed_transitions(result.indices), exact, atol=0.012)
    assert abs(exact - transition_matrix("skip")).max() > 0.024


def test_the_acceptance_rate_is_that_of_the_law():
    result = walk(Rule(boost=1, on_refusal="repeat"))
    expected = theory.stationary_law(LOSSES, "repeat") @ ACCEPT.mean(axis=1)
    assert result.n_accepted / result.n_proposals == pytest.approx(expected, abs=0.01)


def test_huge_losses_end_in_a_message_or_are_forced_through():
    losses = 1e300 * np.linspace(0, 1, 5000)
    with pytest.raises(ValueError, match=r"stalled.*temperature"):
        walk(Rule(), 500, losses)
    assert len(walk(Rule(on_refusal="force"), 500, losses).indices) == 500


def test_without_replacement_every_row_can_be_taken_once():
    assert sorted(walk(Rule(replace=False), 300, np.linspace(0, 3, 300)).indices) == list(
        range(300)
    )


def test_effective_sample_size_of_an_autoregression(rng):
    trace = lfilter([1], [1, -0.6], rng.normal(size=100_000))
    size = effective_sample_size(Walk(np.arange(100_000), trace, 0, 0))
    assert size == pytest.approx(100_000 * 0.4 / 1.6, rel=0.1)


@pytest.mark.parametrize("on_refusal", ["skip", "repeat"])
@pytest.mark.parametrize("start", [None, 0, 4])
def test_theory_matches_powers_of_the_transition_matrix(on_refusal, start):
    P, shuffle = transition_matrix(on_refusal), np.array([3, 0, 4, 1, 2])
    P, losses = P[np.ix_(shuffle, shuffle)], LOSSES[shuffle] + 1000
    law = np.linalg.matrix_power(P, 500)[0]
    first = np.full(5, 0.2) if start is None else np.eye(5)[start]
    exact = [abs(first @ np.linalg.matrix_power(P, k) - law).sum() / 2 for k in range(7)]
    mu0 = theory.doeblin_constant(losses, on_refusal)
    assert mu0 == pytest.approx(P.min(axis=0).sum())
    assert_allclose(theory.total_variation(losses, 6, on_refusal, start=start), exact, atol=1e-12)
    assert (exact <= (1 - mu0) ** np.arange(7)).all()


def test_the_bounds_are_as_printed():
    # κ = 2, λ = 1/4 and ‖Γ‖² = 8 give C = 224 · 2.5 · 3.5 · 8 · 4.
    options = {"kappa": 2, "mu0": 15 / 16, "t": 2, "approximation_error": 0.09}
    estimation = 62_720 * 10 * np.log(400) / 100
    assert theory.generalization_bound(10, 100, 0.25, **options) == pytest.approx(estimation + 0.18)
    assert theory.misclassification_bound(10, 100, 0.25, **options) == pytest.approx(
        estimation**0.5 + 0.6
    )
    with pytest.raises(ValueError, match="mu0"):
        theory.gamma_norm(0)
