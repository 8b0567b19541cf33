import numpy as np
import pytest
from numpy.testing import assert_allclose

from elmwood._models.variants import pruning
from elmwood._models.variants.pruning import forward_selection


def test_each_step_takes_the_best_feature_of_an_exhaustive_search(rng, monkeypatch):
    monkeypatch.setattr(pruning, "_PANEL", 5)
    H, Y = rng.normal(size=(40, 18)) @ rng.normal(size=(18, 18)), rng.normal(size=(40, 3))

    def loss(columns):
        stacked = np.vstack([H[:, columns], np.sqrt(0.7) * np.eye(len(columns))])
        padded = np.vstack([Y, np.zeros((len(columns), 3))])
        return np.linalg.lstsq(stacked, padded, rcond=None)[1].sum()

    chosen, left = [], np.square(Y).sum()
    for feature, gain in forward_selection(H.T @ H, H.T @ Y, 0.7):
        assert feature == min(set(range(18)) - set(chosen), key=lambda k: loss([*chosen, k]))
        chosen.append(feature)
        left -= gain
        assert left == pytest.approx(loss(chosen))
    assert len(chosen) == 18


def test_a_copy_of_a_chosen_feature_gains_nothing(rng):
    H = rng.normal(size=(50, 2))[:, [0, 0, 1]]
    order, gains = zip(*forward_selection(H.T @ H, H.T @ H @ [[3], [0], [1]], 1e-9), strict=True)
    assert order[:2] == (0, 2)
    assert_allclose(gains[2:], 0, atol=1e-7)
