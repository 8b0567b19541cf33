"""Arrays from another program may lie at odd addresses, or spell out their byte order."""

import io
import pickle

import numpy as np
import pytest
from catalogue import name_of, numeric_models, outputs, targets_for
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from elmwood import ELMClassifier, ELMRegressor, merge


def at_an_odd_address(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def marked_little_endian(array):
    return array.astype(array.dtype.newbyteorder("<")).view(array.dtype.newbyteorder("<"))


def received(value, change):
    """Return a copy of anything, with each of its arrays of numbers changed."""

    class Sender(pickle.Pickler):
        def reducer_override(self, part):
            if type(part) is np.ndarray and part.dtype.kind in "iuf":
                return rebuilt, (change, part.tobytes(), part.dtype.str, part.shape)
            return NotImplemented

    Sender(file := io.BytesIO()).dump(value)
    return pickle.loads(file.getvalue())


def rebuilt(change, content, dtype, shape):
    return change(np.frombuffer(content, dtype).reshape(shape))


@pytest.mark.slow
@pytest.mark.parametrize("change", [at_an_odd_address, marked_little_endian])
@pytest.mark.parametrize("model", numeric_models(), ids=name_of)
def test_received_models_and_rows_give_the_same_outputs(model, change, blobs, monkeypatch):
    monkeypatch.setattr("elmwood._core.ridge.solve._SMALL_PROBLEM", 0)
    X, model = blobs[0], clone(model)
    if "n_neurons" in model.get_params():
        model.set_params(n_neurons=20)  # fewer than the rows, so that the kernels sum them
    data = {"X": X, "y": targets_for(model, *blobs)}
    if has_fit_parameter(model, "sample_weight"):
        data["sample_weight"] = np.linspace(1, 2, len(X))
    expected = outputs(model.fit(**data), X)
    assert_allclose(outputs(received(model, change), change(X)), expected, atol=1e-4)
    assert_allclose(outputs(model.fit(**received(data, change)), X), expected, atol=1e-4)


@pytest.mark.parametrize("change", [at_an_odd_address, marked_little_endian])
@pytest.mark.parametrize("kind", [ELMClassifier, ELMRegressor])
def test_received_models_go_on_learning(kind, change, blobs, monkeypatch):
    monkeypatch.setattr("elmwood._core.ridge.solve._SMALL_PROBLEM", 0)
    X, y = blobs
    model = kind(20, alpha=0.1, random_state=0).fit(X[::2], y[::2])
    outputs(model.partial_fit(X[1:2], y[1:2]), X)  # which leaves a factor to update
    arrived = received(model, change)
    expected = outputs(merge([model, model]), X)
    assert_allclose(outputs(merge([arrived, arrived]), X), expected, atol=1e-4)
    for rows in (slice(3, 4), slice(5, None, 2)):
        expected = outputs(model.partial_fit(X[rows], y[rows]), X)
        assert_allclose(outputs(arrived.partial_fit(X[rows], y[rows]), X), expected, atol=1e-4)
