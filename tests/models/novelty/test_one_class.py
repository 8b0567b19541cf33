import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import elmwood
from elmwood import OneClassELM
from elmwood._core.backends.passes import features_of


def fitted(X, **options):
    return OneClassELM(random_state=0, **options).fit(X)


def leverages(model, known, new):
    layer, state = model._function.features, model._accumulator
    H, h = (
        features_of(layer, model._rows(each), "float64", model._workers()) for each in (known, new)
    )
    gram = H.T @ H / len(H) + state.alpha * layer.counts[0] / 2 * np.eye(H.shape[1])
    return np.einsum("ij,ji->i", h, np.linalg.solve(gram, h.T))


def test_the_score_is_minus_the_logarithm_of_the_leverage(rng):
    X, new = rng.normal(size=(600, 3)), 2 * rng.normal(size=(50, 3))
    model = fitted(X)
    assert_allclose(model.score_samples(new), -np.log(leverages(model, X, new)), atol=1e-7)
    assert_array_equal(model.predict(new) < 0, model.score_samples(new) < model.offset_)


def test_more_rows_give_the_leverage_on_them_all(rng):
    X, new = rng.normal(size=(3000, 3)), 2 * rng.normal(size=(50, 3))
    model = fitted(X[:1500]).partial_fit(X[1500:2999]).partial_fit(X[2999:])
    assert_allclose(model.score_samples(new), -np.log(leverages(model, X, new)), atol=1e-7)


@pytest.mark.parametrize("shape", [(300, 10), (1000, 2), (5000, 30)], ids=str)
def test_the_false_alarm_rate_is_that_of_new_rows(shape, rng):
    model, new = fitted(rng.normal(size=shape)), rng.normal(size=(4000, shape[1]))
    assert model.false_alarm_rate_ == pytest.approx(0.05)
    chance = np.sqrt(0.05 * 0.95 * (1 / min(shape[0], 2000) + 1 / len(new)))
    assert np.mean(model.predict(new) < 0) == pytest.approx(0.05, abs=3 * chance)


def test_contamination_is_the_share_of_training_rows_that_are_marked(rng):
    X = rng.normal(size=(1000, 4))
    model = fitted(X, contamination=0.02)
    assert (model.predict(X) < 0).sum() == 20
    real = np.mean(model.predict(rng.normal(size=(5000, 4))) < 0)
    assert model.false_alarm_rate_ == pytest.approx(real, abs=0.025)


@pytest.mark.parametrize("shape", [(100, 2), (200, 10), (500, 50), (1000, 10)], ids=str)
def test_a_gross_outlier_in_a_small_table_is_marked(shape, rng):
    X = rng.normal(size=shape)
    X[0] = 5
    marked = OneClassELM(random_state=0).fit_predict(X) < 0
    assert marked[0]
    assert marked.mean() < 0.07


def test_it_sees_a_broken_relation_between_columns_that_are_each_usual(rng):
    x = rng.uniform(-2, 2, 2000)
    X = np.column_stack([1e6 * x, x**2 + rng.normal(0, 0.05, 2000)])
    broken = np.column_stack([X[1000:, 0], rng.permutation(X[1000:, 1])])
    scores = fitted(X[:1000]).score_samples(np.vstack([X[1000:], broken]))
    assert roc_auc_score(np.arange(2000) < 1000, scores) > 0.9


def test_leaving_a_constant_value_is_strange(rng):
    X = np.column_stack([rng.normal(size=(300, 2)), np.full(300, 7.0)])
    assert fitted(X).predict([[0, 0, 7], [0, 0, 9]]).tolist() == [1, -1]


@pytest.fixture
def payments(rng):
    kind = rng.choice(["rent", "food"], 1500)
    amount = np.where(kind == "rent", 900, 40) * rng.lognormal(0, 0.1, 1500)
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, 1500), unit="D")
    table = pd.DataFrame({"kind": kind, "amount": amount, "day": day})
    return table.assign(amount=table["amount"].mask(rng.random(1500) < 0.05))


ROWS = [{"kind": kind, "amount": 900.0, "day": "2024-02-01"} for kind in ("rent", "food")]


def test_it_takes_raw_columns(payments):
    assert fitted(payments).predict(ROWS).tolist() == [1, -1]


def test_it_learns_a_stream_of_dicts(payments):
    model = OneClassELM(100, random_state=0)
    for start in range(0, 1500, 100):
        model.partial_fit(payments[start : start + 100].to_dict("records"))
    assert model.predict(ROWS).tolist() == [1, -1]


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_its_file_holds_no_rows_and_goes_on_learning(method, rng, tmp_path):
    X = rng.normal(size=(1600, 3))
    model = getattr(OneClassELM(50, random_state=0), method)(X[:600])
    elmwood.save(model, path := tmp_path / "m.elm")
    data = path.read_bytes()
    assert not any(value.tobytes() in data for value in X[:600, 0] if abs(value) < 2)
    twin = elmwood.load(path)
    assert_array_equal(twin.score_samples(X), model.score_samples(X))
    twin.partial_fit(X[600:])
    assert_allclose(twin.score_samples(X[:50]), -np.log(leverages(twin, X, X[:50])), atol=1e-7)


@pytest.mark.parametrize("value", [0, 0.6, "most", None])
def test_a_bad_contamination_is_named_and_nothing_is_lost(value, wave):
    model = fitted(X := wave[0])
    before = model.score_samples(X)
    for each in (clone(model).set_params(contamination=value).fit, model.partial_fit):
        model.set_params(contamination=value)
        with pytest.raises((ValueError, TypeError), match="contamination"):
            each(X)
    assert_array_equal(model.score_samples(X), before)


def test_an_explanation_starts_from_the_mean_and_blames_the_columns_that_disagree(rng):
    X = rng.normal(size=(3000, 6))
    X[:, 1] = X[:, 0] + rng.normal(0, 0.1, 3000)
    model, rows = fitted(X[:2000]), np.array([[1, -1, 0.5, -0.5, 0, 0], [0, 0, 0, 0, 9, 0]])
    why = elmwood.explain(model, rows)
    assert why.base_values[0] == pytest.approx(model.decision_function(X[2000:]).mean(), abs=0.1)
    assert sorted(why.values[0].argsort()[:2]) == [0, 1]
    assert why.values[1].argmin() == 4
