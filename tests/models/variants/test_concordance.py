import numpy as np
import pytest

from elmwood._models.variants.concordance import concordance


@pytest.mark.parametrize("n_queries", [1, 7, 40])
def test_it_equals_a_count_over_all_pairs(rng, n_queries):
    truth, queries = rng.integers(4, size=80), rng.integers(n_queries, size=80)
    scores = truth + rng.integers(5, size=80)
    pairs = (queries[:, None] == queries) & (truth[:, None] > truth)
    expected = (np.sign(scores[:, None] - scores)[pairs].mean() + 1) / 2
    assert concordance(truth, scores, queries) == pytest.approx(expected)


def test_nothing_to_order_counts_a_half():
    rising, flat = np.arange(4), np.zeros(4, int)
    assert concordance(flat, rising, flat) == 0.5
    assert concordance(rising, flat, flat) == 0.5
    assert concordance(rising, rising, rising) == 0.5
