import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge, RidgeClassifier

from elmwood import ELMClassifier, ELMRegressor, HiddenLayer, KernelELMRegressor, load, merge, save


def test_merged_models_match_ridge_on_all_rows(wave):
    X, y = wave
    layer = HiddenLayer(30, random_state=0).fit(X)

    def site():
        return ELMRegressor(hidden_layer=pickle.loads(pickle.dumps(layer)), alpha=0.1)

    sites = [
        site().fit(X[:10], y[:10]),
        site().fit(X[10:70], y[10:70]),
        site().partial_fit(X[70:110], y[70:110]),
    ]
    before = [each.predict(X) for each in sites]
    merged = merge(iter(sites)).partial_fit(X[110:], y[110:])
    H = layer.transform(X)
    assert_allclose(merged.predict(X), Ridge(0.1).fit(H, y).predict(H), atol=1e-8)
    assert_allclose([each.predict(X) for each in sites], before, atol=0)


@pytest.mark.parametrize("cuts", [[45], [30, 60]])
def test_sites_may_have_seen_different_classes(blobs, cuts):
    X, y = blobs
    layer = HiddenLayer(30, random_state=0).fit(X)
    merged = merge(
        ELMClassifier(hidden_layer=layer, alpha=0.1).partial_fit(X[part], y[part])
        for part in np.split(np.arange(90), cuts)
    )
    H = layer.transform(X)
    expected = RidgeClassifier(0.1).fit(H, y).decision_function(H)
    assert_allclose(merged.decision_function(X), expected, atol=1e-8)
    assert merged.predict_proba(X)[np.arange(90), y].mean() > 0.8


def test_a_merged_model_holds_no_rows(wave):
    X, y = wave
    layer = HiddenLayer(200, activation="tanh", random_state=0).fit(X)
    site = ELMRegressor(hidden_layer=layer).fit(X, y)
    assert X[5].tobytes() in pickle.dumps(site)
    assert X[5].tobytes() not in pickle.dumps(merge([site]))
    assert merge([site]).score(X, y) > 0.9


def test_models_that_cannot_be_merged_are_refused(wave, tmp_path):
    X, y = wave
    layer = HiddenLayer(30, random_state=0).fit(X)
    model = ELMRegressor(hidden_layer=layer).fit(X, y)
    save(model, tmp_path / "small.elm", resumable=False)
    for message, other in {
        "different hidden layers": ELMRegressor(30, random_state=1).fit(X, y),
        "forgetting": ELMRegressor(hidden_layer=layer, forgetting=0.99).fit(X, y),
        "ELMClassifier": ELMClassifier(hidden_layer=layer).fit(X, y > 0),
        "KernelELMRegressor": KernelELMRegressor(gamma=1).fit(X, y),
        "has 4": ELMRegressor(hidden_layer=layer).fit(X, X),
        "3 columns": ELMRegressor(5).fit(X[:, :3], y),
        "resumable=False": load(tmp_path / "small.elm"),
    }.items():
        with pytest.raises(ValueError, match=message):
            merge([model, other])
    with pytest.raises(ValueError, match="balanced"):
        merge([ELMClassifier(5, class_weight="balanced").fit(X, y > 0)])
    with pytest.raises(NotFittedError):
        merge([model, ELMRegressor()])
    for nothing in ([], model):
        with pytest.raises(ValueError, match="list of one fitted model"):
            merge(nothing)


def test_streams_of_dicts_merge_only_if_they_code_their_categories_alike(rng):
    def site(*colours):
        rows = [{"colour": each, "size": rng.normal()} for each in colours * 50]
        model = ELMRegressor(40, activation="tanh", scaling=None, random_state=0)
        return model.partial_fit(rows, [float(row["colour"] == "red") for row in rows])

    merged = merge([site("red", "blue"), site("red", "blue")])
    new = [{"colour": each, "size": 0} for each in ("red", "blue")]
    assert_allclose(merged.predict(new), [1, 0], atol=0.01)
    with pytest.raises(ValueError, match="categories or dates"):
        merge([site("red", "blue"), site("blue", "red")])
