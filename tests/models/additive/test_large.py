"""Tables that stay in their partitions, against the same tables in memory."""

import os
import signal
import tempfile
import time
from functools import partial

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.base import clone
from sklearn.metrics import log_loss, mean_tweedie_deviance

import elmwood
from elmwood import AdditiveELMClassifier, AdditiveELMRegressor, AutoELMClassifier, AutoELMRegressor
from elmwood._core.backends.partitions import Chunks
from elmwood._core.backends.workers import Workers
from elmwood._core.glm.evidence import State
from elmwood._core.validation.whole import Block, Whole
from elmwood._models.additive.all_rows import _SummedPoint, all_rows
from elmwood._models.additive.axes import Knots, Levels
from elmwood._models.additive.families import LossChoice
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._models.additive.neurons import INTERCEPT, main_effect
from elmwood._models.additive.observations import Observations

pytestmark = pytest.mark.usefixtures("small_samples")
SHOPS = 400
CLUSTER = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}


def table_of(n_rows, seed):
    """Return raw columns, and the score that they give."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).normal(0, 0.5, SHOPS)
    shop = (SHOPS * rng.random(n_rows) ** 2).astype(int)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "z": rng.uniform(-1, 1, n_rows)})
    X["shop"], X["years"] = [f"s{k}" for k in shop], rng.uniform(0.2, 1, n_rows)
    X.loc[rng.random(n_rows) < 0.05, "z"] = np.nan
    return X, 0.5 * np.tanh(X["x"]) + 0.3 * X["x"] * X["z"].fillna(0) + effects[shop]


def lazily(X, *others, parts=4):
    frame = dd.from_pandas(
        X.assign(**{f"_{k}": v for k, v in enumerate(others)}), parts, sort=False
    )
    return frame[list(X)], *(frame[f"_{k}"] for k in range(len(others)))


def noisy(n_rows, seed):
    X, score = table_of(n_rows, seed)
    return X, score + np.random.default_rng(seed + 50).normal(size=n_rows)


def rmse(model, X, y):
    return np.sqrt(np.mean(np.square(model.predict(X) - y)))


def counts(X, score, rng):
    return rng.poisson(X["years"] * np.exp(score))


TARGETS = {
    "squared_error": ({}, 0, lambda X, score, rng: score + rng.normal(size=len(X))),
    "poisson": ({"exposure": "years"}, 1, counts),
    "gamma": ({}, 2, lambda X, score, rng: rng.gamma(2, np.exp(score))),
    "tweedie": ({"exposure": "years"}, 1.5, lambda *all: all[2].gamma(2 * counts(*all), 50)),
}


@pytest.mark.parametrize("loss", TARGETS)
def test_every_loss_with_weights_is_as_good_as_in_memory_and_keeps_the_total(loss, rng):
    options, power, draw = TARGETS[loss]
    (X, score), (new, new_score) = table_of(20_000, 0), table_of(20_000, 1)
    y, truth, weights = draw(X, score, rng), draw(new, new_score, rng), rng.integers(0, 3, len(X))
    order = np.argsort(np.asarray(y))
    model = AdditiveELMRegressor(
        loss=loss, **options, monotonic_cst={"years": 1} if not options else None
    )
    whole = clone(model.set_params(random_state=0)).fit(X, y, weights)
    model.fit(*lazily(X.iloc[order], np.asarray(y)[order], weights[order]))
    ours, theirs = (
        mean_tweedie_deviance(truth, m.predict(new), power=power) for m in (model, whole)
    )
    assert ours < 1.01 * theirs
    assert weights @ model.predict(X) == pytest.approx(weights @ y, rel=1e-4, abs=20 * (not power))
    assert model.cv_error_ == pytest.approx(rmse(model, new, truth), abs=4 * model.standard_error_)
    exposure = X["years"] if options else 1
    assert model.tables()["shop"]["weight"].sum() == pytest.approx((weights * exposure).sum())
    if not options:
        assert (model.predict(new.assign(years=0.9)) >= model.predict(new.assign(years=0.3))).all()


@pytest.mark.parametrize(
    "kind", [AdditiveELMClassifier, pytest.param(AutoELMClassifier, marks=pytest.mark.slow)]
)
def test_a_class_and_a_level_of_one_partition_are_learnt_beside_empty_ones(kind, rng):
    (X, score), (new, new_score) = table_of(20_000, 0), table_of(10_000, 1)
    y, truth = (
        np.where(rng.random(len(s)) < expit(2 * s), "yes", "no") for s in (score, new_score)
    )
    X.loc[:3, "shop"], y = "the only one", np.where(np.arange(len(y)) < 4, "odd", y)
    frame = dd.from_pandas(X.assign(y=y), 8).map_partitions(
        lambda part: part[part.index // 2500 != 3]
    )
    model = kind(random_state=0).fit(frame[list(X)], frame["y"])
    whole = AdditiveELMClassifier(random_state=0).fit(
        frame[list(X)].compute(), frame["y"].compute()
    )
    assert model.classes_.tolist() == ["no", "odd", "yes"]
    ours, theirs = (
        log_loss(truth, m.predict_proba(new), labels=m.classes_) for m in (model, whole)
    )
    assert ours < 1.01 * theirs
    assert model.predict_proba(X[:4])[:, 1].min() > model.predict_proba(X[4:])[:, 1].mean()
    lazy = model.predict_proba(frame[list(X)])
    assert isinstance(lazy, da.Array)
    assert_allclose(lazy.compute(), model.predict_proba(frame[list(X)].compute()))
    assert model.score(frame[list(X)], frame["y"]) == model.score(
        frame[list(X)].compute(), frame["y"].compute()
    )


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_the_partitions_sums_are_those_of_all_the_rows_in_memory(loss, rng):

    X = np.column_stack([rng.normal(size=900), rng.integers(200, size=900)])
    Y, weights, few = rng.poisson(3, (900, 1)) * 1.0, rng.uniform(0.5, 1, 900), slice(0, 900, 9)
    (family,) = LossChoice.check(loss, "auto", 1.5).families(Y, False)
    axes = Knots.at_quantiles(0, X[:, 0], 6), Levels(1, 200)
    parts = [INTERCEPT, *(main_effect(each, np.full(each.size, 1 / each.size)) for each in axes)]
    blocks = [Block(X[rows], Y[rows], weights[rows]) for rows in np.array_split(range(900), 4)]
    whole = Whole(Chunks(Workers(), blocks.__iter__), 900, {})
    own = weights[few]
    data = Observations(X[few], Y[few], own, own, np.ones(100), Workers(), whole=whole)
    scaled, factor, shift = family.standardise(Y[few], own)
    every = Y / np.exp(shift) if family.link.multiplies else (Y - shift) / factor
    small, large = (AdditiveLayer(parts, rows, Workers()) for rows in (X[few], X))
    coef, direction = 0.1 * rng.normal(size=(2, len(small.in_gram), 1, 1))
    leaving = np.zeros((900, 1))
    leaving[few, 0] = own * (rng.random(100) < 0.5)
    expected = (
        State.constant(family, every, weights).response.without(leaving).at(large, family, coef)
    )
    with all_rows(data, small, State.constant(family, scaled, own)) as rows:
        found = rows.without(leaving[few]).at(small, family, coef)
        assert_allclose(found.losses, expected.losses)
        assert_allclose(found.descent, expected.descent, atol=1e-9)
        assert_allclose(
            found.times_hessian(direction), expected.times_hessian(direction), atol=1e-9
        )


@pytest.mark.filterwarnings("ignore:.*not seen in training")
def test_copies_that_the_sample_missed_do_not_flatter_the_error():
    (X, y), new = noisy(3000, 0), noisy(10_000, 1)
    model = AdditiveELMRegressor(random_state=0)
    model.fit(*lazily(pd.concat([X] * 7, ignore_index=True), np.tile(y, 7)))
    assert rmse(model, *new) < 1.01 * rmse(clone(model).fit(X, y), *new)
    assert model.cv_error_ > 0.97 * rmse(model, *new)


def test_pairs_of_large_categories_are_counted_in_every_row(rng):
    a, b = rng.integers(40, size=(2, 30_000))
    X = pd.DataFrame({"a": [f"a{k}" for k in a], "b": [f"b{k}" for k in b]})
    truth = rng.normal(size=(40, 40))[a, b]
    model = AdditiveELMRegressor(random_state=0).fit(*lazily(X, truth + rng.normal(size=len(a))))
    assert rmse(model, X, truth) < 0.27  # 19 rows a cell allow 0.23, and the sample's two 0.6


def test_outliers_and_row_numbers_that_the_sample_cannot_see_are_left_out():
    (X, y), new = noisy(20_000, 0), noisy(5000, 1)
    order = np.argsort(y := y.to_numpy())
    X, y = X.iloc[order].reset_index(drop=True).assign(id=range(len(y))), y[order]
    y[[5, 17_000]] = 1e7, 3e6
    with pytest.warns(UserWarning, match="Set aside at least 2 rows"):
        model = AutoELMRegressor("fast", random_state=0).fit(*lazily(X, y))
    assert rmse(model, *new) < 1.03
    assert model.get_params()["keep_outliers"] is False


def test_a_large_fit_has_intervals_and_is_saved_whole(tmp_path):
    (X, y), (new, truth) = noisy(20_000, 0), noisy(4000, 1)
    model = AutoELMRegressor("fast", random_state=0).fit(*lazily(X, y))
    low, high = model.predict_interval(lazily(new)[0]).compute().T
    assert np.mean((low < truth) & (truth < high)) == pytest.approx(0.9, abs=0.025)
    elmwood.save(model, tmp_path / "m.elm")
    assert_allclose(elmwood.load(tmp_path / "m.elm").predict(new), model.predict(new))
    with pytest.raises(ValueError, match="'shop'"):
        model.predict(lazily(new.drop(columns="shop"))[0])


def test_kernels_on_the_sample_add_to_an_additive_model_of_an_array(rng):
    X, new = rng.uniform(-1, 1, (2, 12_000, 4))
    y, truth = (3 + np.sin(4 * each.prod(axis=1) + each.sum(axis=1)) for each in (X, new))
    lazy = da.from_array(X, 3000), y + 0.1 * rng.normal(size=len(y))
    model, additive = (
        kind.fit(*lazy) for kind in (AutoELMRegressor("fast"), AdditiveELMRegressor())
    )
    assert rmse(model, new, truth) < 0.5 * rmse(additive, new, truth)
    assert model.predict(X).sum() == pytest.approx(lazy[1].sum(), rel=0.01)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", -1, r"partition 3: The target is negative.* in row 4999"),
        ("y", np.nan, "partition 3: .*NaN"),
        ("years", -1, r"partition 3: The exposure 'years' is .* in row 4999"),
        ("x", np.inf, "infinit"),
    ],
)
def test_one_bad_cell_anywhere_is_refused_and_changes_nothing(column, value, message, rng):
    X, score = table_of(20_000, 0)
    X["y"] = 1.0 * counts(X, score, rng)
    X.loc[len(X) - 1, column] = value
    model, y = AdditiveELMRegressor(loss="poisson", exposure="years"), X.pop("y")
    with pytest.raises(ValueError, match=message):
        model.fit(*lazily(X, y))
    assert vars(model) == vars(clone(model))


def test_an_interrupted_fit_leaves_no_file(monkeypatch, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("elmwood._models.additive.all_rows._first_order", interrupt)
    with pytest.raises(KeyboardInterrupt):
        (model := AdditiveELMRegressor()).fit(*lazily(*noisy(12_000, 0)))
    assert not list(tmp_path.iterdir())
    assert not hasattr(model, "n_features_in_")


def during_a_pass(monkeypatch, action):
    """Do something once, between two of the solver's passes."""

    multiply, calls = _SummedPoint.times_hessian, []

    def watched(self, direction):
        calls.append(len(calls) or action())
        return multiply(self, direction)

    monkeypatch.setattr(_SummedPoint, "times_hessian", watched)
    return calls


@pytest.mark.slow
def test_a_worker_that_is_killed_in_mid_fit_changes_nothing(monkeypatch):
    lazy, (new, _) = lazily(*noisy(20_000, 0), parts=8), noisy(100, 1)
    model = AdditiveELMRegressor(random_state=0)
    expected = clone(model).fit(*lazy).predict(new)
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **CLUSTER) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim = min(client.run(os.getpid).values())
        during_a_pass(monkeypatch, lambda: os.kill(victim, signal.SIGKILL))
        model.fit(*lazy)
        assert victim not in client.run(os.getpid).values()
    assert_allclose(model.predict(new), expected, atol=1e-8)


@pytest.mark.slow
def test_an_interrupted_fit_leaves_no_task_on_the_cluster(monkeypatch):
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **CLUSTER) as cluster,
        distributed.Client(cluster),
    ):
        held = []
        # What Ctrl-C calls. The signal itself is ignored if the tests run in the background.
        interrupt = partial(signal.default_int_handler, signal.SIGINT, None)
        during_a_pass(monkeypatch, lambda: held.extend(cluster.scheduler.tasks) or interrupt())
        with pytest.raises(KeyboardInterrupt):
            AdditiveELMRegressor().fit(*lazily(*noisy(20_000, 0)))
        deadline = time.monotonic() + 30
        while cluster.scheduler.tasks and time.monotonic() < deadline:
            time.sleep(0.05)
        assert held
        assert not cluster.scheduler.tasks
