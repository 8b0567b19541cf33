import gc
import os
import pickle
import sys
import weakref
from importlib.util import find_spec

import numpy as np
import pytest
from catalogue import outputs
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge

from elmwood import (
    ELMClassifier,
    ELMRegressor,
    KernelELMClassifier,
    KernelELMRegressor,
    SpectralRegression,
)
from elmwood._core.features.activations import IN_PLACE
from elmwood._core.features.kernels import Kernel, KernelMap
from elmwood._core.features.layer import Layer
from elmwood._core.features.scaler import Scaler

DEVICE = os.environ.get("ELMWOOD_TEST_DEVICE", "cpu")  # such as cuda, where there is one


@pytest.fixture
def torch(monkeypatch):
    """PyTorch, with tensors that refuse to mix with NumPy's arrays, as those on a GPU do."""
    if find_spec("torch") is None:
        pytest.skip("PyTorch is not installed")
    import torch

    def refuse(*_, **__):
        raise AssertionError("a tensor was used as a NumPy array")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    return torch


@pytest.fixture
def calls(torch):
    """The names of the PyTorch functions called."""
    names = set()

    class Recorder(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            names.add(function.__name__)
            assert not any(isinstance(each, np.ndarray) for each in args), function
            return function(*args, **(kwargs or {}))

    with Recorder():
        yield names


@pytest.mark.parametrize("activation", [*IN_PLACE, np.arctan])
@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-8), ("float32", 1e-3)])
def test_an_elm_matches_ridge(calls, rng, activation, precision, tolerance):
    X, weights = rng.normal(size=(9000, 8)), rng.integers(0, 3, 9000)
    X.flags.writeable = False
    y = np.sin(X[:, 0]) + X[:, 1]
    model = ELMRegressor(20, activation=activation, alpha=1, precision=precision, device=DEVICE)
    model.set_params(random_state=0).fit(X, y, weights)
    assert {"matmul", "linalg_cholesky_ex"} <= calls
    H = model.hidden_layer_.transform(X)
    assert_allclose(model.predict(X), Ridge(1).fit(H, y, weights).predict(H), atol=tolerance)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_a_kernel_elm_matches_kernel_ridge(calls, wave, kernel):
    options = {"kernel": kernel, "gamma": 0.3, "alpha": 0.1}
    model = KernelELMRegressor(scaling=None, fit_intercept=False, device=DEVICE, **options)
    expected = KernelRidge(**options).fit(*wave).predict(wave[0])
    assert_allclose(model.fit(*wave).predict(wave[0]), expected, atol=1e-8)


@pytest.mark.parametrize(
    "model",
    [
        ELMClassifier(random_state=0),
        ELMClassifier(20, random_state=0),
        KernelELMClassifier("matern"),
        *(SpectralRegression(mapping=m, random_state=0) for m in ("elm", "kernel", "linear")),
    ],
    ids=repr,
)
def test_automatic_choices_are_made_there_and_only_numpy_is_kept(calls, blobs, model):
    there = clone(model).set_params(device=DEVICE).fit(*blobs)
    assert {"linalg_eigh", "linalg_cholesky_ex"} <= calls
    assert_allclose(outputs(there, blobs[0]), outputs(model.fit(*blobs), blobs[0]), atol=1e-6)
    assert b"torch" not in pickle.dumps(there)


def test_wide_sparse_rows_stream_to_a_device(calls, rng):
    X, y = sparse.random_array((400, 3000), density=0.01, rng=rng).tocsr(), rng.normal(size=400)
    model = ELMRegressor(20, alpha=1, device=DEVICE, random_state=0).fit(X[:200], y[:200])
    model.partial_fit(X[200:], y[200:])
    H = model.hidden_layer_.transform(X)
    assert_allclose(model.predict(X), Ridge(1).fit(H, y).predict(H), atol=1e-8)
    assert b"torch" not in pickle.dumps(model)


def test_features_never_leave_the_device(torch, wave):
    from elmwood._core.backends.pytorch import TorchBackend

    # The "meta" device holds no values, so a trip to the host fails, as does a host operand.
    backend, scaler = TorchBackend(torch.device("meta"), True), Scaler(np.zeros(4), np.ones(4))
    layer = Layer(scaler, np.ones((len(IN_PLACE), 6)), tuple(IN_PLACE), (1,) * len(IN_PLACE))
    kernels = (KernelMap(scaler, wave[0], Kernel(name)) for name in ("matern", "laplacian"))
    for features in (layer, *kernels):
        assert backend.prepared(features, "float32")(wave[0]).is_meta


@pytest.mark.parametrize("setting", ["tf32", "autocast"])
def test_a_callers_lower_precision_does_not_reach_the_model(torch, rng, request, setting):
    X = rng.normal(size=(9000, 8))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    model = ELMRegressor(200, alpha=0.01, precision="float32", device=DEVICE, random_state=0)
    expected = clone(model).set_params(device=None, precision="float64").fit(X, y).predict(X)
    if setting == "tf32":
        request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
        torch.set_float32_matmul_precision("medium")
    with torch.autocast(DEVICE, enabled=setting == "autocast"):
        assert_allclose(model.fit(X, y).predict(X), expected, atol=0.01)


def test_weights_are_sent_once_however_many_blocks(torch, monkeypatch, rng):
    from elmwood._core.backends.pytorch import TorchBackend

    shapes, send, X = [], TorchBackend.send, rng.normal(size=(30_000, 3))

    def recorded(backend, values, dtype="float64"):
        shapes.append(values.shape)
        return send(backend, values, dtype)

    monkeypatch.setattr(TorchBackend, "send", recorded)
    ELMRegressor(20, alpha=1, device=torch.device(DEVICE)).fit(X, X[:, 0])
    assert shapes.count((20, 5)) == 1
    assert shapes.count((7500, 5)) == 4


@pytest.mark.parametrize("model", [ELMRegressor(20), KernelELMRegressor()], ids=repr)
def test_weights_stay_on_the_device_until_their_model_goes(torch, monkeypatch, wave, model):
    from elmwood._core.backends.pytorch import TorchBackend

    sent, send = [], TorchBackend.send

    def recorded(backend, values, dtype="float64"):
        sent.append(weakref.ref(tensor := send(backend, values, dtype)))
        return tensor

    def n_alive():
        gc.collect()
        return sum(each() is not None for each in sent)

    monkeypatch.setattr(TorchBackend, "send", recorded)
    model = clone(model).set_params(device=DEVICE).fit(*wave)
    model.predict(wave[0])
    n_sent = len(sent)
    model.predict(wave[0][:9])
    assert len(sent) == n_sent + 1  # the rows
    assert n_alive() == 2  # the layer or the centres, and the output weights
    del model
    assert n_alive() == 0


@pytest.mark.parametrize("model", [ELMRegressor(20), KernelELMRegressor()], ids=repr)
def test_a_fit_that_the_device_cannot_hold_is_refused(torch, monkeypatch, wave, model):
    monkeypatch.setattr("elmwood._core.backends.pytorch._free_bytes", lambda _: 1000)
    with pytest.raises(MemoryError, match=r"GB on .* is free there.*device=None"):
        clone(model).set_params(device=DEVICE).fit(*wave)


def test_a_device_without_float64_leaves_that_work_to_the_host(calls, monkeypatch, wave):
    from elmwood._core.backends import pytorch

    monkeypatch.setattr(pytorch, "open_device", lambda _: pytorch.TorchBackend(DEVICE, False))
    model = ELMRegressor(20, alpha=1, precision="float32", device="mps", random_state=0).fit(*wave)
    assert "matmul" in calls
    assert "linalg_cholesky_ex" not in calls
    H = model.hidden_layer_.transform(wave[0])
    assert_allclose(model.predict(wave[0]), Ridge(1).fit(H, wave[1]).predict(H), atol=1e-4)


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_a_missing_device_gets_the_list_of_devices(torch, wave, device):
    with pytest.raises(ValueError, match=r"devices here are \['cpu'"):
        ELMRegressor(device=device).fit(*wave)


def test_without_pytorch_a_fit_is_refused_but_a_fitted_model_works(monkeypatch, wave):
    model = ELMRegressor(20).fit(*wave)
    expected = model.predict(wave[0])
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="pip install torch"):
        model.set_params(device="cuda").fit(*wave)
    with pytest.warns(UserWarning, match="Running on NumPy"):
        assert_allclose(model.predict(wave[0]), expected)
