"""What every model makes of wild cells, constant columns, unnamed columns and extreme weights."""

import numpy as np
import pandas as pd
import pytest
from catalogue import cases, name_of, numeric_models, outputs, targets_for
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import elmwood
from elmwood import (
    ELMClassifier,
    ELMRegressor,
    HiddenLayer,
    KernelELMRegressor,
    MarkovELMRegressor,
    RobustELMRegressor,
    merge,
)

MODELS = numeric_models()

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def each(models):
    return pytest.mark.parametrize("model", cases(map(clone, models)))


@pytest.fixture
def surface(rng):
    """Rows to train on, and rows to test on."""
    X = rng.normal(size=(800, 3))
    y = X[:, 0] ** 2 + np.sin(2 * X[:, 1]) + X[:, 2]
    return (X[:400], y[:400]), (X[400:], y[400:])


@each([ELMRegressor(100), ELMRegressor(100, activation="tanh"), KernelELMRegressor()])
@pytest.mark.parametrize("cells", [[60], [999], [-1e30], [999, -99, 999, 1e5]])
def test_a_few_wild_cells_barely_matter(model, surface, cells):
    (X, y), test = surface
    model.set_params(**{name: 0 for name in model.get_params() if name == "random_state"})
    clean = model.fit(X, y).score(*test)
    X[: len(cells), 0] = cells
    assert model.fit(X, y).score(*test) > clean - 0.05


def test_a_wild_cell_does_not_squash_a_flag(surface):
    (X, y), (new, expected) = surface
    X, new = (np.column_stack([each, np.arange(400) % 2]) for each in (X, new))
    y, X[0, 3] = y + 3 * X[:, 3], 999
    model = ELMRegressor(200, random_state=0).fit(X, y)
    assert model.score(new, expected + 3 * new[:, 3]) > 0.9


@each([ELMRegressor(100, activation="multiquadric"), ELMRegressor(activation="relu", cv=3)])
def test_unbounded_neurons_name_a_wild_cell_and_are_not_tuned_on_it(model, surface):
    (X, y), test = surface
    X[5, 1] = 999
    with pytest.warns(UserWarning, match="999 in row 5, column 1.*gaussian"):
        model.set_params(random_state=0).fit(X, y)
    assert model.score(*test) > 0.8


@each([m for m in MODELS if name_of(m) not in ("MarkovSampler", "OneClassELM")])  # it must notice
@pytest.mark.parametrize("value", [0, -3.3])
def test_a_column_that_was_constant_may_move(model, blobs, value):
    X, y = np.column_stack([blobs[0], np.full(90, value)]), targets_for(model, *blobs)
    model.fit(X, y)
    assert_allclose(outputs(model, X + 1e3 * np.eye(5)[4]), outputs(model, X), atol=1e-9)


@each([ELMRegressor(30, precision="float32"), KernelELMRegressor()])
def test_files_graphs_and_explanations_ignore_it_too(model, wave, tmp_path):
    X = np.column_stack([wave[0], np.full(120, 7)]).astype(np.float32)
    expected, moved = model.fit(X, wave[1]).predict(X), X + np.float32([0, 0, 0, 0, 1e6])
    elmwood.save(model, tmp_path / "model.elm")
    assert_allclose(elmwood.load(tmp_path / "model.elm").predict(moved), expected, atol=1e-9)
    assert_allclose(elmwood.explain(model, moved[:3]).values[:, 4], 0, atol=1e-3)
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(elmwood.to_onnx(model).SerializeToString())
    found = session.run(None, {session.get_inputs()[0].name: moved.astype(float)})[0]
    assert_allclose(found.ravel(), expected, atol=1e-2)


def test_a_constant_column_of_a_wide_sparse_table_may_move(rng):
    X = sparse.csr_array(rng.random((60, 3000)) * (np.arange(3000) < 20))
    model = ELMRegressor(random_state=0).fit(X, X @ np.ones(3000))
    moved = sparse.csr_array(X.toarray() + (np.arange(3000) > 2990))
    assert_allclose(model.predict(moved), model.predict(X), atol=1e-9)


@pytest.fixture
def late_flag(rng):
    """Rows whose third column is constant until row 400, and whose fourth always is."""
    X = np.column_stack([rng.normal(size=(600, 2)), np.full((600, 2), 2.0)])
    X[400:, 2] += 2 * (np.arange(200) % 2)
    layer = HiddenLayer(40, activation="tanh", random_state=0).fit(X[:400])
    return X, X[:, 0] + X[:, 2], ELMRegressor(hidden_layer=layer, alpha=1e-3)


def test_a_column_is_learnt_once_it_moves_however_the_rows_come(late_flag, tmp_path):
    X, y, model = late_flag

    def fit(rows):
        return ELMRegressor(**model.get_params(deep=False)).fit(X[rows], y[rows])

    whole = fit(slice(None))
    assert whole.score(X[400:], y[400:]) > 0.99
    elmwood.save(fit(slice(400)), tmp_path / "early.elm")
    stream = elmwood.load(tmp_path / "early.elm")
    for start in range(400, 600, 20):
        stream.partial_fit(X[start : start + 20], y[start : start + 20]).predict(X[:1])
    for other in (stream, merge([fit(slice(400)), fit(slice(400, None))])):
        assert_allclose(other.predict(X + np.eye(4)[3]), whole.predict(X), atol=1e-6)


def test_a_column_that_moves_only_outside_the_sample_is_learnt(rng, monkeypatch):
    monkeypatch.setattr("elmwood._core.features.samples.reference_size", lambda *_: 5)
    X = np.column_stack([rng.normal(size=2000), np.arange(2000) == 7])
    model = ELMRegressor(activation="linear", alpha=1e-9, random_state=0).fit(X, X.sum(axis=1))
    assert_allclose(model.predict(X), X.sum(axis=1), atol=1e-6)


@each([m for m in MODELS if is_regressor(m) and name_of(m)[:6] not in ("Robust", "Markov")])
def test_a_wild_target_is_named_with_the_remedy(model, wave):
    X, y = wave
    y[17] = 9999
    remedy = "keep_outliers" if hasattr(model, "keep_outliers") else "RobustELMRegressor"
    with pytest.warns(UserWarning, match=rf"9999 (is )?in row 17 .*{remedy}") as caught:
        model.fit(X, y)
    assert len(caught) == 1


def test_a_wild_target_is_found_in_any_column_of_a_long_batch(rng):
    X, Y = rng.normal(size=(2, 30_000, 2))
    Y[12_345, 1] = -9999
    with pytest.warns(UserWarning, match="-9999 in row 12345 "):
        ELMRegressor(5).partial_fit(X, Y)


def test_no_warning_comes_where_a_wild_target_does_no_harm(wave):
    X, y = wave
    y[17] = 9999
    ELMRegressor(20).fit(X, y, np.arange(120) != 17)
    RobustELMRegressor(20, random_state=0).fit(X, y)
    MarkovELMRegressor(random_state=0).fit(X, y)  # whose inner models would name other rows


@each([m for m in MODELS if not get_tags(m).input_tags.string])
@pytest.mark.parametrize("labels", [[2019, 2020, 2021, 2022], range(4), [0.5, 1, 2, 4]])
def test_columns_are_matched_by_labels_that_are_not_text(model, blobs, labels):
    frame = pd.DataFrame(blobs[0], columns=labels)
    expected = outputs(model.fit(frame, targets_for(model, *blobs)), blobs[0])
    assert_allclose(outputs(model, frame.iloc[:, [2, 0, 3, 1]]), expected, atol=1e-10)


def test_such_labels_reach_files_streams_and_merges(wave, tmp_path):
    X, y = pd.DataFrame(wave[0], columns=[10, 20, 30, 40]), wave[1]
    backwards, model = X.iloc[:, ::-1], ELMRegressor(20, random_state=0).fit(X, y)
    elmwood.save(model, tmp_path / "model.elm")
    loaded = elmwood.load(tmp_path / "model.elm").partial_fit(backwards, y)
    assert_allclose(loaded.predict(backwards), model.partial_fit(X, y).predict(X), atol=1e-9)
    with pytest.raises(ValueError, match="They must match"):
        ELMRegressor(hidden_layer=model.hidden_layer_).fit(backwards, y)
    with pytest.raises(ValueError, match="column 50 where the model was fitted with 20"):
        model.predict(X.rename(columns={20: 50}))
    model.fit(wave[0], y)  # which forgets them
    assert_allclose(model.predict(backwards), model.predict(wave[0][:, ::-1]))


@each([m for m in MODELS if has_fit_parameter(m, "sample_weight")])
@pytest.mark.parametrize(("ordinary", "extreme"), [(1e6, 1e307), (1e-6, 1e-307)])
def test_extreme_weights_give_the_model_of_ordinary_ones(model, blobs, rng, ordinary, extreme):
    X, y, weights = blobs[0], targets_for(model, *blobs), rng.uniform(1, 2, 90)
    expected = outputs(model.fit(X, y, sample_weight=weights * ordinary), X)
    assert_allclose(
        outputs(model.fit(X, y, sample_weight=weights * extreme), X), expected, atol=1e-6
    )
    if hasattr(model, "score"):
        assert model.score(X, y, weights * extreme) == pytest.approx(model.score(X, y, weights))


def test_the_penalty_and_later_batches_keep_to_the_unit_of_huge_weights(wave, tmp_path):
    X, y = wave

    def streamed(unit):
        model = ELMRegressor(20, alpha=0.5 * unit, random_state=0).fit(X[:60], y[:60], unit)
        elmwood.save(model, tmp_path / "model.elm")
        return elmwood.load(tmp_path / "model.elm").partial_fit(X[60:], y[60:], unit / 1000)

    assert_allclose(streamed(1e307).predict(X), streamed(1.0).predict(X), atol=1e-9)
    assert streamed(1e307).alpha_ == pytest.approx(0.5e307)
    with pytest.raises(ValueError, match="weights of models 0 and 1 are too extreme"):
        merge([streamed(1e307), streamed(1.0)])


def test_huge_class_weights_give_the_model_of_ordinary_ones(blobs):
    plain, huge = (
        ELMClassifier(class_weight={0: unit, 1: 2 * unit, 2: unit}, random_state=0).fit(*blobs)
        for unit in (1, 1e307)
    )
    assert_allclose(huge.decision_function(blobs[0]), plain.decision_function(blobs[0]), atol=1e-6)
