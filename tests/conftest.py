import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def wave(rng):
    """120 rows of four columns with a smooth, slightly noisy target."""
    X = rng.normal(size=(120, 4))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=120)


@pytest.fixture
def blobs(rng):
    """90 rows of three classes that overlap a little, in class order."""
    y = np.repeat([0, 1, 2], 30)
    return rng.normal(size=(90, 4)) + 3 * np.eye(4)[y], y


@pytest.fixture
def small_samples(monkeypatch):
    """Make 10,000 rows a large table, for AutoELM and the additive model."""
    monkeypatch.setattr("elmwood._models.table.large.MOST_ROWS", 10_000)
    monkeypatch.setattr("elmwood._models.table.large.SAMPLE_ROWS", (3000, 3000))
    monkeypatch.setattr("elmwood._models.table.large._ENCODING_ROWS", (2000, 2000))
    monkeypatch.setattr("elmwood._models.table.large._BLOCK_FEATURES", 100_000)
