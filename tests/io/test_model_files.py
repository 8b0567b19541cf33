"""Saving and loading keep a model as it was."""

import datetime as dt
import json
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from catalogue import name_of, public_estimators, targets_for
from model_records import FIXTURES, observe
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from elmwood import (
    ELMClassifier,
    ELMRegressor,
    HiddenLayer,
    KernelELMClassifier,
    KernelELMRegressor,
    MarkovELMClassifier,
    MarkovELMRegressor,
    TableEncoder,
    load,
    save,
)
from elmwood._utils.options import make_rng


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.elm"


@pytest.fixture
def reloaded(path):
    def save_and_load(model, **options):
        save(model, path, **options)
        return load(path)

    return save_and_load


@pytest.mark.slow
def test_every_estimator_gives_identical_outputs_in_a_fresh_process(blobs, rng, tmp_path):
    new, expected, inputs = rng.normal(size=(10, 4)), {}, {}
    for model in public_estimators():
        name, y = name_of(model), targets_for(model, new, np.arange(10) % 3)
        save(model.fit(blobs[0], targets_for(model, *blobs)), tmp_path / name)
        inputs[name] = {"X": new.tolist(), "y": y.tolist()}
        expected[name] = observe(model, **inputs[name])
    script = f"""
import json, sys
sys.path.insert(0, {str(FIXTURES.parents[1])!r})
from elmwood import load
from model_records import observe
print(json.dumps({{n: observe(load(n), **given) for n, given in json.load(sys.stdin).items()}}))
"""
    command = [sys.executable, "-c", script]
    printed = subprocess.check_output(command, input=json.dumps(inputs), cwd=tmp_path, text=True)
    assert json.loads(printed) == expected


def test_the_same_model_gives_the_same_bytes(wave, path):
    model = ELMRegressor(10, precision="float32", random_state=0).fit(*wave)
    save(model, path)
    first = path.read_bytes()
    model.predict(wave[0])  # fills its caches
    for each in (model, load(path)):
        save(each, path)
        assert path.read_bytes() == first


@pytest.mark.parametrize(
    "names",
    [
        np.array([False, True]),
        np.array([-1, 7], np.int8),
        np.array([2**63, 2**63 + 1], np.uint64),
        np.array([1, 2], ">f4"),
        np.array(["", "né\n$"]),
        np.array(["nan", "\ud800"], object),
        np.array([b"a", b"b"]),
        np.array(["2024-01-01", "2025-01-01"], "M8[D]"),
        np.array([dt.date(2024, 1, 1), dt.date(2025, 1, 1)]),
        np.array([dt.datetime(2024, 1, 1, hour, tzinfo=dt.UTC) for hour in (1, 2)]),
        np.array([Decimal("1.10"), Decimal(2)]),
    ],
    ids=lambda names: ascii(names.tolist()),
)
def test_labels_keep_their_values_and_types(names, blobs, reloaded):
    model = KernelELMClassifier().fit(blobs[0], names[blobs[1] % 2])
    predicted = reloaded(model).predict(blobs[0])
    assert predicted.dtype == model.classes_.dtype.newbyteorder("=")
    assert repr(predicted.tolist()) == repr(model.predict(blobs[0]).tolist())


@pytest.mark.parametrize(
    "value",
    [
        {0: 1.5, True + 1: 2, "0": 3, None: (4, [5.0]), np.int64(7): np.float32(0.1)},
        {"array": 0},  # looks like the format's own reference
        [float("nan"), float("inf"), -0.0, 10**30, {1}, b"\x00", np.str_("")],
        np.asfortranarray(np.arange(12.0).reshape(3, 4))[:, ::2],
        np.empty((0, 3)),
    ],
    ids=["keys", "lookalike", "edges", "strided", "empty"],
)
def test_parameters_come_back_as_they_were(value, reloaded):
    assert repr(reloaded(ELMClassifier(class_weight=value)).class_weight) == repr(value)


@pytest.mark.parametrize(
    "make",
    [
        np.random.RandomState,
        np.random.default_rng,
        lambda seed: np.random.Generator(np.random.Philox(seed)),
    ],
)
def test_a_random_state_carries_on(make, reloaded):
    (state := make(3)).normal()
    twin = reloaded(HiddenLayer(random_state=state)).random_state
    assert (twin.normal(), make_rng(twin).random()) == (state.normal(), make_rng(state).random())


def test_a_pipeline_keeps_its_names_and_its_output_type(blobs, reloaded, tmp_path):
    frame = pd.DataFrame(blobs[0], columns=list("abcd")).assign(kind=blobs[1])
    steps = TableEncoder(frame.columns[4:]), "passthrough", HiddenLayer(5, random_state=0)
    model = make_pipeline(*steps, memory=str(tmp_path)).set_output(transform="pandas").fit(frame)
    twin = reloaded(model)
    pd.testing.assert_frame_equal(twin.transform(frame), model.transform(frame), check_exact=True)
    assert_array_equal(twin.feature_names_in_, model.feature_names_in_, strict=True)
    assert twin.memory is None
    assert clone(twin).fit_transform(frame).equals(model.transform(frame))


def test_a_shared_layer_is_stored_once(wave, reloaded, path):
    X = np.tile(wave[0], 50)
    layer = HiddenLayer(40, random_state=0).fit(X)
    model = ELMRegressor(hidden_layer=FrozenEstimator(layer)).fit(X, wave[1])
    twin = reloaded(model, resumable=False)
    profile = sum(each.nbytes for each in vars(model._predictor.profile).values())
    assert 1 < (path.stat().st_size - profile) / (8 * 40 * X.shape[1]) < 1.5
    assert_array_equal(twin.predict(X), model.predict(X))
    assert_array_equal(clone(twin).fit(X, wave[1]).hidden_layer_.transform(X), layer.transform(X))


def test_sparse_rows_stay_sparse(wave, reloaded, path):
    X = sparse.hstack([wave[0], sparse.csr_array((120, 9996))], format="csr")
    model = KernelELMRegressor().fit(X, wave[1])
    assert_array_equal(reloaded(model).predict(X), model.predict(X))
    assert path.stat().st_size < 8 * 120 * 10_000 / 20


def test_a_stream_that_stores_rows_carries_on_where_it_stopped(blobs, reloaded):
    (X, y), model = blobs, ELMClassifier(10, store_rows=True, random_state=0)
    twin = clone(model)
    for start in range(0, 90, 15):
        batch = X[start : start + 15], y[start : start + 15]
        model.partial_fit(*batch)
        twin = reloaded(twin).partial_fit(*batch)
    assert_allclose(twin.predict_proba(X), model.predict_proba(X), atol=1e-12)


def test_resumable_false_drops_sums_and_rows_at_any_depth(blobs, reloaded, path):
    X, y = blobs
    inner = ELMClassifier(60, scaling=None, init="uniform", activation="tanh")
    for model in (
        make_pipeline(clone(inner)).fit(X, y),
        MarkovELMClassifier(80, estimator=inner).fit(X, y),
        clone(inner).partial_fit(X, y),
    ):
        assert_array_equal(
            reloaded(model, resumable=False).predict_proba(X), model.predict_proba(X)
        )
        small = path.read_bytes()
        assert len(small) < 8 * 60 * 60
        assert not any(value.tobytes() in small for value in X[:, 0] if abs(value) < 1)
    with pytest.raises(ValueError, match="resumable=False"):
        load(path).partial_fit(X, y)
    model.partial_fit(X, y)  # the one in memory has lost nothing


class Subclass(ELMRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ELMRegressor(5, activation=("relu", np.tanh)), "activation is the callable tanh.*no code"),
        (KernelELMRegressor(lambda a, b: a @ b.T), "kernel is the callable <lambda>"),
        (MarkovELMRegressor(50, estimator=Ridge()), "estimator is sklearn's Ridge"),
        (make_pipeline(StandardScaler(), ELMRegressor(5)), "steps is sklearn's StandardScaler"),
        (Subclass(5), "Subclass, and a model file holds only elmwood's"),
    ],
)
def test_code_and_foreign_estimators_are_refused_with_the_reason(model, reason, wave, path):
    path.write_text("old")
    with pytest.raises(TypeError, match=reason):
        save(clone(model).fit(*wave), path)
    assert path.read_text() == "old"


def test_swapped_arguments_are_pointed_out(path):
    with pytest.raises(TypeError, match="model comes first"):
        save(path, ELMRegressor())
