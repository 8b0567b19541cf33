"""Streams with late keys, wild values and inputs that climb, in batches of any size."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import elmwood
from elmwood import ELMClassifier, ELMRegressor, TableEncoder


def auto():
    return ELMRegressor(forgetting="auto", random_state=0)


def in_batches(model, X, y, size):
    for start in range(0, len(y), size):
        model.partial_fit(X[start : start + size], y[start : start + size])
    return model


def rmse(model, X, y):
    return np.sqrt(np.mean(np.square(model.predict(X) - y)))


@pytest.mark.parametrize("size", [1, 7])
def test_the_batches_sizes_do_not_matter(rng, size):
    a, shops = 1000 + rng.normal(size=150), (rng.zipf(1.3, 150) % 40).tolist()
    rows = [
        {"a": None if k < 9 or k % 4 == 0 else a[k], "shop": f"s{shops[k]}"} for k in range(150)
    ]
    y = a + np.array(shops) % 2
    assert_allclose(
        in_batches(auto(), rows, y, size).predict(rows), auto().fit(rows, y).predict(rows)
    )


@pytest.mark.parametrize("forgetting", ["auto", 1.0])
@pytest.mark.parametrize("first", [{}, {"b": None, "kind": None}, {"b": "NA", "kind": ""}])
def test_a_column_that_comes_late_is_learnt(rng, forgetting, first, tmp_path):
    a, b, kinds = rng.normal(size=700), rng.normal(size=700), rng.integers(3, size=700)
    rows = [
        {"a": a[k]}
        | (first if k < 50 else {"b": 1e6 + 100 * b[k], "kind": ["AA", "Aa", "aa"][kinds[k]]})
        for k in range(700)
    ]
    y = a + (np.arange(700) >= 50) * (b + kinds)
    model = ELMRegressor(forgetting=forgetting, random_state=0)
    elmwood.save(in_batches(model, rows[:600], y[:600], 25), tmp_path / "m.elm")
    assert elmwood.load(tmp_path / "m.elm").score(rows[600:], y[600:]) > 0.95


def test_a_misspelt_key_is_refused_and_changes_nothing():
    model = auto().partial_fit([{"rooms": 1, "sensor1": 2}, {"rooms": 2, "sensor1": 3}], [1, 2])
    with pytest.raises(ValueError, match=r"no column 'rooms'.*'roms'"):
        model.partial_fit({"roms": 3, "sensor1": 1}, 3)
    model.partial_fit({"ROOMS": 3, "sensor2": 1}, 3)
    assert model.feature_names_in_.tolist() == ["rooms", "sensor1", "sensor2"]


def test_the_encoder_alone_keeps_its_width():
    with pytest.raises(ValueError, match="'b' had no place"):
        TableEncoder().partial_fit({"a": 1}).partial_fit({"a": 1, "b": 2})


@pytest.mark.parametrize("row", [0, 3, 25, 300])
@pytest.mark.parametrize("place", ["cell", "target"])
def test_one_wild_value_fades(rng, row, place):
    X = rng.normal(size=(900, 3))
    truth = X @ [1, 2, 3]
    y = truth + rng.normal(0, 0.1, 900)
    (X[:, 0] if place == "cell" else y)[row] = 999_999
    assert rmse(auto().fit(X[:800], y[:800]), X[800:], truth[800:]) < 0.1


def test_a_wild_cell_does_not_become_the_mean():
    encoder = TableEncoder().partial_fit([{"a": each} for each in (1, 1e9, 2, 3, 4)])
    assert encoder.transform({"a": None})[0, 0] == 3


def test_a_lasting_jump_is_believed(rng):
    X = rng.normal(size=(900, 2))
    y = X[:, 0] + 1000 * (np.arange(900) >= 400)
    assert rmse(auto().fit(X[:850], y[:850]), X[850:], y[850:]) < 20


@pytest.mark.parametrize("size", [1, 50, 1000])
@pytest.mark.slow
def test_a_default_stream_follows_inputs_that_climb(rng, size, tmp_path):
    X = np.column_stack([np.arange(4000) / 100, rng.normal(size=(4000, 2))])
    truth = X @ [2, 1, -1]
    y = truth + rng.normal(0, 0.1, 4000)
    model = ELMRegressor(100, random_state=0).fit(X[:500], y[:500])
    elmwood.save(in_batches(model, X[500:3500], y[500:3500], size), tmp_path / "m.elm")
    assert rmse(elmwood.load(tmp_path / "m.elm"), X[3500:], truth[3500:]) < 0.1
    assert rmse(model, X[:500], truth[:500]) < 0.2  # and the first rows are not forgotten


def test_so_does_a_classifier(rng):
    X = np.column_stack([np.arange(3000) / 100, rng.normal(size=3000)])
    model = ELMClassifier(50, random_state=0).fit(X[:300], X[:300, 1] > 0)
    in_batches(model, X[300:2700], X[300:2700, 1] > 0, 100)
    assert model.score(X[2700:], X[2700:, 1] > 0) > 0.9
