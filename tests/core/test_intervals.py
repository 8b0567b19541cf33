"""Intervals follow each row's own noise, whose law is known here."""

import numpy as np
import pytest
from catalogue import name_of
from numpy.testing import assert_array_equal
from sklearn.base import clone

import elmwood
from elmwood import AdditiveELMRegressor, AutoELMRegressor, ELMRegressor

MODELS = [
    AutoELMRegressor("fast", random_state=0),
    AdditiveELMRegressor(random_state=0),
    ELMRegressor(100, random_state=0),
]


def coverage_by_fifth(ends, y, along):
    inside = (ends[:, 0] <= y) & (y <= ends[:, 1])
    return np.array([each.mean() for each in np.array_split(inside[along.argsort()], 5)])


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_cheap_and_dear_rows_are_covered_alike_and_never_below_zero(model, rng, tmp_path):
    X = rng.uniform(size=(12_000, 3))
    y = np.exp(3 * X[:, 0] + rng.normal(0, 0.4, len(X)))
    model = clone(model).fit(X[:4000], y[:4000])
    ends = model.predict_interval(X[4000:], 0.9)
    assert abs(coverage_by_fifth(ends, y[4000:], X[4000:, 0]) - 0.9).max() < 0.05
    true_widths = np.exp(3 * X[4000:, 0]) * 2 * np.sinh(1.645 * 0.4)
    assert np.diff(ends).mean() == pytest.approx(true_widths.mean(), rel=0.12)
    assert model.predict_interval(X - 5, 0.99).min() >= 0
    elmwood.save(model, tmp_path / "m.elm")
    assert_array_equal(elmwood.load(tmp_path / "m.elm").predict_interval(X[4000:], 0.9), ends)


@pytest.mark.parametrize("model", MODELS, ids=name_of)
def test_noise_may_follow_a_column_that_leaves_the_mean_alone(model, rng):
    X = rng.uniform(size=(12_000, 3))
    y = X[:, 0] + np.exp(3 * X[:, 1] - 3) * rng.normal(size=len(X))
    ends = clone(model).fit(X[:4000], y[:4000]).predict_interval(X[4000:], 0.9)
    assert abs(coverage_by_fifth(ends, y[4000:], X[4000:, 1]) - 0.9).max() < 0.06


def test_wider_coverages_nest_around_the_prediction(wave):
    model = ELMRegressor(50, random_state=0).fit(*wave)
    inner, outer = (model.predict_interval(wave[0], each).T for each in (0.5, 0.95))
    assert (
        np.diff([outer[0], inner[0], model.predict(wave[0]), inner[1], outer[1]], 1, 0) >= 0
    ).all()


def test_skewed_errors_get_nearly_their_shortest_interval(rng):
    X = rng.uniform(size=(12_000, 2))
    y = 5 + X[:, 0] + rng.exponential(size=len(X))
    model = AdditiveELMRegressor(random_state=0).fit(X[:4000], y[:4000])
    ends = model.predict_interval(X[4000:], 0.9)
    assert coverage_by_fifth(ends, y[4000:], X[4000:, 0]).min() > 0.86
    assert np.log(10) < np.diff(ends).mean() < 0.93 * np.log(19)  # the shortest, and equal tails


def test_a_fixed_penalty_on_many_copies_still_gives_honest_intervals(rng):
    X = rng.normal(size=(3150, 3))
    y, copies = X[:, 0] + rng.normal(size=3150), np.arange(150).repeat(40)
    model = ELMRegressor(120, alpha=1e-3, random_state=0).fit(X[copies], y[copies])
    assert coverage_by_fifth(model.predict_interval(X[150:]), y[150:], X[150:, 0]).mean() > 0.83


@pytest.mark.parametrize(("before", "after"), [(0.1, 1), (1, 1), (1, 0.3)])
@pytest.mark.parametrize("step", [5, 200, 3000])
@pytest.mark.slow
def test_intervals_follow_the_rows_that_a_model_goes_on_to_learn(
    before, after, step, rng, tmp_path
):
    X = rng.normal(size=(7500, 2))
    noise = np.where(np.arange(7500) < 500, before, after) * np.where(X[:, 1] > 0, 3, 1)
    y = X[:, 0] + noise * rng.normal(size=7500)
    model = ELMRegressor(20, random_state=0).fit(X[:500], y[:500])
    for start in range(500, 3500, step):
        model.partial_fit(X[start : start + step], y[start : start + step])
        if start == 500:
            elmwood.save(model, tmp_path / "m.elm")
            model = elmwood.load(tmp_path / "m.elm")
    ends = model.predict_interval(X[3500:], 0.9)
    assert 0.86 < coverage_by_fifth(ends, y[3500:], X[3500:, 0]).mean() < 0.97
    assert np.diff(ends)[X[3500:, 1] > 1].mean() > 2 * np.diff(ends)[X[3500:, 1] < -1].mean()


def test_intervals_of_no_width_open_and_their_floor_goes_when_later_rows_need_it(rng):
    X, y = rng.normal(size=(4000, 2)), rng.normal(size=4000)
    model = (
        ELMRegressor(20, random_state=0).fit(X[:200], 0 * y[:200]).partial_fit(X[:3000], y[:3000])
    )
    ends = model.predict_interval(X[3000:], 0.9)
    assert coverage_by_fifth(ends, y[3000:], X[3000:, 0]).mean() == pytest.approx(0.9, abs=0.04)


def test_a_held_out_prediction_does_not_give_its_own_error_away(rng):
    X = rng.integers(3, size=(4000, 1))
    y = X[:, 0] + rng.normal(size=4000)
    ends = ELMRegressor(20, random_state=0).fit(X[:1000], y[:1000]).predict_interval(X[1000:])
    assert coverage_by_fifth(ends, y[1000:], X[1000:, 0]).mean() == pytest.approx(0.9, abs=0.03)
