import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

from elmwood import HiddenLayer
from elmwood._models.variants import ranking
from elmwood._models.variants.ranker import ELMRanker


@pytest.fixture
def qid(rng):
    return rng.permutation(np.repeat([7, 3, 11, 5, 9, 2], [1, 2, 7, 20, 40, 50]))


def all_pairs(H, y, qid, alpha):
    first, second = np.nonzero(np.triu(qid[:, None] == qid, 1))
    return Ridge(alpha, fit_intercept=False).fit(H[first] - H[second], y[first] - y[second])


@pytest.mark.parametrize("n_neurons", [25, 200])
@pytest.mark.parametrize("grouped", [True, False])
def test_it_equals_ridge_on_every_pair(wave, qid, n_neurons, grouped):
    X, y = wave
    y[qid == 11] = 4  # a query of equal scores
    model = ELMRanker(n_neurons, alpha=0.5, random_state=0).fit(X, y, qid if grouped else None)
    H = model.hidden_layer_.transform(X)
    assert_allclose(model.predict(X), all_pairs(H, y, qid * grouped, 0.5).predict(H), atol=1e-8)


def test_leave_one_out_errors_equal_explicit_refits(wave):
    X, y, qid = wave[0][:24], wave[1][:24], np.repeat([0, 1, 2, 3], [1, 2, 8, 13])
    model = ELMRanker(10, alpha=[0.01, 3], random_state=0).fit(X, y, qid)
    H, sizes = model.hidden_layer_.transform(X), np.bincount(qid)[qid]

    def miss(row, alpha):
        # The rest keep their weights, and each query's level is a free column.
        rest, levels = np.arange(24) != row, np.eye(4)[qid]
        design = np.hstack([H, levels])
        weighted = design[rest].T * sizes[rest]
        penalty = np.diag([alpha] * 10 + [0] * 4)
        return y[row] - design[row] @ np.linalg.solve(
            weighted @ design[rest] + penalty, weighted @ y[rest]
        )

    misses = np.array([[miss(row, alpha) for row in range(1, 24)] for alpha in (0.01, 3)])
    assert_allclose(model.loo_errors_, np.average(misses**2, axis=1, weights=sizes[1:]))


def test_shifting_or_renaming_queries_changes_nothing(wave, qid):
    X, y = wave
    expected = ELMRanker(random_state=0).fit(X, y, qid).predict(X)
    model = ELMRanker(random_state=0).fit(X, y + 1e6 * (qid == 5), [f"q{k}" for k in qid])
    assert_allclose(model.predict(X), expected, atol=1e-7)


def test_a_query_of_one_row_changes_nothing(wave, qid):
    X, y = wave
    model = ELMRanker(hidden_layer=HiddenLayer(30, random_state=0).fit(X))
    paired = qid != 7
    expected = model.fit(X[paired], y[paired], qid[paired]).predict(X)
    assert_allclose(model.fit(X, np.where(paired, y, 1e9), qid).predict(X), expected, atol=1e-8)


def test_batches_of_queries_and_rows_change_nothing(wave, qid, monkeypatch):
    model = ELMRanker(30, random_state=0)
    expected = model.fit(*wave, qid).predict(wave[0])
    monkeypatch.setattr(ranking, "_QUERIES_AT_ONCE", 2)
    monkeypatch.setattr(ranking, "_ROWS_AT_ONCE", 7)
    assert_allclose(model.fit(*wave, qid).predict(wave[0]), expected, atol=1e-8)


def test_equal_scores_give_a_flat_model_and_lone_rows_are_refused(wave, qid):
    X, y = wave
    assert not ELMRanker().fit(X, 0.1 * qid, qid).predict(X).any()
    with pytest.raises(ValueError, match="no pair"):
        ELMRanker().fit(X, y, np.arange(120))


@pytest.mark.parametrize("size", [2, 100_000])
def test_neither_pairs_nor_hidden_outputs_are_held(rng, size):
    X = rng.normal(size=(100_000, 2))
    tracemalloc.start()
    try:
        ELMRanker(120, alpha=1, n_jobs=2).fit(X, X[:, 0], np.arange(len(X)) // size)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 100_000 * 120 / 2


def test_queries_are_routed_through_cross_validation(wave):
    X, y = wave
    qid = np.arange(120) // 10
    with config_context(enable_metadata_routing=True):
        model = ELMRanker(random_state=0).set_fit_request(qid=True).set_score_request(qid=True)
        routed = {"qid": qid, "groups": qid}
        scores = cross_val_score(model, X, y + 100 * qid, cv=GroupKFold(3), params=routed)
    assert scores.min() > 0.8


@pytest.mark.parametrize(
    ("bad", "message"),
    [([60, 60], "qid must name"), ([np.nan] * 120, "qid is None"), (["a", 1] * 60, "qid mixes")],
)
def test_bad_queries_are_named(wave, bad, message):
    with pytest.raises(ValueError, match=message):
        ELMRanker().fit(*wave, bad)


def test_a_pipeline_that_routes_metadata_scores_by_query(wave):
    X, qid = wave[0], np.arange(120) // 6
    y = wave[1] - 100 * qid
    with config_context(enable_metadata_routing=True):
        ranker = ELMRanker(30, random_state=0).set_fit_request(qid=True).set_score_request(qid=True)
        pipeline = make_pipeline(ranker).fit(X, y, qid=qid)
        assert pipeline.score(X, y, qid=qid) == ranker.score(X, y, qid) > ranker.score(X, y)
        with pytest.raises(ValueError, match="sample_weight"):
            pipeline.score(X, y, qid=qid, sample_weight=np.ones(120))
