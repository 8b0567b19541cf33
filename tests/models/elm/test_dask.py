import os
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import log_loss

from elmwood import (
    AdditiveELMRegressor,
    ELMClassifier,
    ELMRanker,
    ELMRegressor,
    HiddenLayer,
    KernelELMClassifier,
    KernelELMRegressor,
    MarkovELMRegressor,
)

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

CHUNKS = ((0, 700, 1, 0, 1299, 500, 500, 0), (3, 1))


@pytest.fixture
def rows(rng):
    X = rng.normal(size=(3000, 4))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=3000)


@pytest.fixture
def layer(rows):
    return FrozenEstimator(HiddenLayer(30, random_state=0).fit(rows[0]))


@pytest.mark.parametrize("scheduler", ["synchronous", "threads"])
@pytest.mark.parametrize("forgetting", [1, 0.999])
def test_arrays_match_ridge_on_all_rows(rng, rows, layer, scheduler, forgetting):
    X, Y = rows[0], np.column_stack([rows[1], rows[0][:, 0]])
    weights = rng.uniform(0.1, 2, 3000)
    model = ELMRegressor(hidden_layer=layer, alpha=0.1, forgetting=forgetting)
    with dask.config.set(scheduler=scheduler):
        model.fit(da.from_array(X, CHUNKS), da.from_array(Y, (450, 1)), weights)
        predicted = model.predict(da.from_array(X, CHUNKS))
        assert predicted.shape == Y.shape
        H = layer.transform(X)
        ridge = Ridge(0.1).fit(H, Y, weights * forgetting ** np.arange(3000)[::-1])
        assert_allclose(predicted.compute(), ridge.predict(H), atol=1e-8)


@pytest.mark.parametrize("class_weight", [None, "balanced", {"low": 3}])
def test_frames_sorted_by_class_match_ridge_classifier(rows, layer, class_weight):
    table = pd.DataFrame(rows[0], columns=list("abcd"))
    table["y"] = np.array(["low", "mid", "top"])[np.digitize(rows[1], [-1, 0.5])]
    table = table.sort_values("y", ignore_index=True)
    frame = dd.from_pandas(table, npartitions=7)
    frame = frame.map_partitions(lambda part: part[part.index // 1000 != 1])  # one is now empty
    table = frame.compute()
    model = ELMClassifier(hidden_layer=layer, alpha=0.1, class_weight=class_weight)
    X, X_here = frame[list("abcd")], table[list("abcd")]
    model.fit(X, frame["y"])
    H = layer.transform(X_here.to_numpy())
    ridge = RidgeClassifier(0.1, class_weight=class_weight).fit(H, table["y"])
    assert_allclose(model.decision_function(X).compute(), ridge.decision_function(H), atol=1e-8)
    assert_array_equal(frame.assign(p=model.predict(X)).compute()["p"], ridge.predict(H))
    assert model.score(X, frame["y"]) == ridge.score(H, table["y"])
    loss = log_loss(table["y"], model.predict_proba(X).compute())
    local = clone(model).fit(X_here, table["y"]).predict_proba(X_here)
    assert loss == pytest.approx(log_loss(table["y"], local), rel=0.05)
    assert_allclose(clone(model).fit(X, table["y"]).coef_, model.coef_, atol=1e-8)


def test_the_defaults_are_as_good_as_a_local_fit_on_sorted_rows(rows):
    order = np.argsort(rows[0][:, 0])
    X, y = rows[0][order], rows[1][order]
    model = ELMRegressor(100, random_state=0).fit(da.from_array(X, 30), y)
    assert model.predict(X).shape == y.shape
    assert model.score(X, y) > clone(model).fit(X, y).score(X, y) - 0.005


def test_predictions_are_lazy_and_later_training_does_not_change_them(rows):
    X, y = rows
    model, reads = ELMRegressor(20, random_state=0).fit(da.from_array(X, 1000), y), []
    source = da.from_array(X, 1000).map_blocks(lambda b: reads.append(1) or b, meta=X[:0])
    lazy, expected = model.predict(source), model.predict(X)
    model.partial_fit(X, -y)
    assert not reads
    assert_allclose(lazy.compute(), expected, atol=1e-10)
    assert abs(model.predict(X)).max() < 1e-6


def test_bad_tables_are_named_and_change_nothing(rows):
    X, y = rows
    spoilt = X.copy()
    spoilt[2007, 1] = np.nan
    model, lazy = ELMClassifier(10), partial(da.from_array, chunks=1000)
    series = dd.from_pandas(pd.Series(y > 0), npartitions=2)
    for message, arguments in {
        "partition 2: X contains NaN.*row 7": (lazy(spoilt), y > 0),
        "3,000 rows, but y": (lazy(X), y[1:] > 0),
        "3 partitions and y has 2": (lazy(X), series),
        "one class": (lazy(X), y < 99),
        "no rows": (lazy(X)[:0], y[:0]),
        "requires y": (lazy(X), None),
        "rows and columns": (lazy(y), y > 0),
    }.items():
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    assert not hasattr(model, "n_features_in_")
    with pytest.raises(ValueError, match="3 features"):
        model.fit(X, y > 0).predict(lazy(X[:, :3]))


@pytest.mark.slow
def test_a_cluster_survives_a_worker_that_dies_in_mid_fit(rows, layer, tmp_path):
    X, y = rows
    client_process = os.getpid()

    def read(block, block_id=None):
        assert os.getpid() != client_process
        if block_id[0] == 7:
            visits = len(list(tmp_path.glob("visit*")))
            (tmp_path / f"visit{visits}").touch()
            if visits == 1:  # the first was the survey; this one is for the sums
                os._exit(1)
        return block

    source = da.from_array(X, (250, 4)).map_blocks(read, meta=X[:0])
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster),
    ):
        model = ELMRegressor(hidden_layer=layer, alpha=0.1).fit(source, da.from_array(y, 250))
        assert (tmp_path / "visit2").exists()
        predicted = model.predict(source).compute()
    H = layer.transform(X)
    assert_allclose(predicted, Ridge(0.1).fit(H, y).predict(H), atol=1e-8)


@pytest.mark.slow
def test_a_cluster_sums_a_problem_large_enough_for_the_kernels(rng):
    X = rng.normal(size=(30_000, 20)).astype("f4")
    y = np.sin(X[:, 0]) + rng.normal(size=len(X))
    model, source = ELMRegressor(500, random_state=0), da.from_array(X, (10_000, 20))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster),
    ):
        predicted = model.fit(source, y).predict(source).compute()
    H = model.hidden_layer_.transform(X.astype(float))
    assert_allclose(predicted, Ridge(model.alpha_).fit(H, y).predict(H), atol=0.01)


@pytest.mark.slow
def test_plain_arrays_import_no_library_that_they_do_not_need():
    program = (
        "import sys, numpy, elmwood; X = numpy.eye(9); y = numpy.arange(9) % 2;"
        "elmwood.ELMClassifier().fit(X, y).partial_fit(X, y).predict(X);"
        "assert not {'dask', 'polars', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture
def frame(rows):
    table = pd.DataFrame(rows[0][:400, :2], columns=list("ab"))
    return dd.from_pandas(table.assign(y=2 * table["a"], key=table.index % 7), npartitions=4)


def merged(frame):
    return frame.merge(dd.from_pandas(pd.DataFrame({"key": range(7)}), npartitions=2), on="key")


@pytest.fixture
def reshuffled(frame):
    """A frame whose rows come in another order each time, as a shuffle's may."""
    shuffled = merged(frame)
    return shuffled.map_partitions(lambda part: part.sample(frac=1), meta=shuffled._meta)


@pytest.mark.slow
@pytest.mark.parametrize(
    "learn",
    [
        lambda X, y: ELMRegressor(30).fit(X, y),
        lambda X, y: ELMRegressor(30).partial_fit(X, y, sample_weight=y * 0 + 1),
        lambda X, y: KernelELMRegressor(gamma=0.1, alpha=0.01).fit(X=X, y=y),
        lambda X, y: AdditiveELMRegressor().fit(X, y),
        lambda X, y: MarkovELMRegressor().fit(X, y),
        lambda X, y: ELMRanker(30).fit(X, y, qid=y * 0),
    ],
    ids=["fit", "partial_fit", "kernel", "additive", "markov", "ranker"],
)
def test_shuffled_rows_keep_their_targets(reshuffled, learn):
    X, y = reshuffled[["a", "b"]], reshuffled["y"]
    assert learn(X, y).score(X, y) > 0.9


def test_shuffled_rows_keep_their_labels(reshuffled):
    X, y = reshuffled[["a", "b"]], reshuffled["y"] > 0
    assert KernelELMClassifier().fit(X, y).score(X, y) > 0.9
    assert ELMClassifier(30).partial_fit(X, y, classes=[False, True]).score(X, y) > 0.9


@pytest.mark.parametrize("model", [ELMRegressor(30), KernelELMRegressor()], ids=["elm", "kernel"])
def test_tables_that_are_shuffled_apart_are_refused_until_persisted(frame, model):
    def ways(frame):
        X, y = frame[["a", "b"]], frame["y"]
        yield X, y.compute().to_numpy()
        yield X.compute().to_numpy(), y
        yield X.to_dask_array(lengths=True), y.to_dask_array(lengths=True)

    for X, y in ways(merged(frame)):
        with pytest.raises(ValueError, match=r"rows of X and y may not match.*persist"):
            clone(model).fit(X, y)
    for X, y in ways(frame.shuffle("key").persist()):
        assert clone(model).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize(
    "change",
    [lambda frame: frame.repartition(npartitions=3), merged, lambda frame: frame.set_index("key")],
    ids=["repartition", "merge", "set_index"],
)
def test_outputs_are_assigned_to_their_own_rows(frame, change):
    model = ELMClassifier(30, random_state=0).fit(frame[["a", "b"]], frame["y"] > 0)
    frame = change(frame)
    X = frame[["a", "b"]]
    if change.__name__ == "merged" or "key" not in frame.columns:
        with pytest.raises(ValueError, match="would meet other rows"):
            model.predict(X).compute()
    kept = X.persist()
    assert_array_equal(model.predict(kept).compute(), model.predict(kept.compute()))
    found = frame.assign(label=model.predict(X), chance=model.predict_proba(X)[:, 1])
    found = found[["a", "b", "label", "chance"]].compute()
    assert len(found) == 400
    assert_array_equal(found["label"], model.predict(found[["a", "b"]]))
    assert_allclose(found["chance"], model.predict_proba(found[["a", "b"]])[:, 1])
    with pytest.raises(ValueError, match="one column at a time"):
        frame.assign(chances=model.predict_proba(X))


def test_a_wild_target_is_named_with_its_partition(rows):
    X, y = rows
    y[2007] = 9999
    with pytest.warns(UserWarning, match="9999 in row 7 of partition 2"):
        ELMRegressor(10).fit(da.from_array(X, 1000), y)


def test_huge_weights_give_the_model_of_ordinary_ones(rng, rows, layer):
    X, y, weights = da.from_array(rows[0], 1000), rows[1] > 0, rng.uniform(0.5, 2, 3000)
    plain, huge = (
        ELMClassifier(hidden_layer=layer, alpha=unit).fit(X, y, weights * unit)
        for unit in (1, 1e307)
    )
    assert_allclose(huge.coef_, plain.coef_, atol=1e-8)
    assert huge.score(X, y, weights * 1e307) == pytest.approx(plain.score(X, y, weights))


def test_a_column_that_moves_in_one_partition_is_heeded(rows):
    X, y = rows
    still = np.column_stack([X, np.zeros((3000, 2))])
    layer = HiddenLayer(30, activation="tanh", random_state=0).fit(still)
    still[1500:1600, 4], y[1500:1600] = 1, y[1500:1600] + 3
    model = ELMRegressor(hidden_layer=FrozenEstimator(layer), alpha=0.1)
    lazy, local = (clone(model).fit(each, y) for each in (da.from_array(still, 1000), still))
    assert_allclose(lazy.predict(still + np.eye(6)[5]), local.predict(still), atol=1e-8)
