"""What AutoELM can be bound to: monotone effects, and a model that holds no rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

import elmwood
from elmwood import AdditiveELMRegressor, AutoELMClassifier, AutoELMRegressor, ELMClassifier
from elmwood._io.disclosure import rows_held
from elmwood._models.auto.centroid_layer import GROUP_ROWS, group_means


@pytest.fixture
def tangle(rng):
    """The first column mostly raises the target, and three others act only together."""
    X = rng.uniform(-1, 1, (2500, 4))[np.r_[:1500, :100, 1600:2500]]  # some rows recur
    return X, X[:, 0] + 0.4 * np.sin(6 * X[:, 0]) + 5 * X[:, 1:].prod(axis=1)


@pytest.mark.parametrize("store_rows", [True, False])
@pytest.mark.parametrize("kind", [AutoELMRegressor, AutoELMClassifier])
def test_a_constraint_holds_on_every_row_while_the_kernels_still_help(kind, store_rows, tangle):
    X, y = tangle[0], tangle[1] if kind is AutoELMRegressor else tangle[1] > 0
    model = kind(monotonic_cst=[1, 0, 0, 0], store_rows=store_rows, random_state=0)
    assert model.fit(X[:1600], y[:1600]).score(X[1600:], y[1600:]) > 0.8
    rows = np.repeat(X[:60, None], 41, axis=1)
    rows[:, 1:, 0] = np.linspace(-3, 3, 40)  # the first is the training row itself
    rows[..., 0].sort(axis=1)
    outputs = getattr(model, "decision_function", model.predict)(rows.reshape(-1, 4))
    steps = np.diff(outputs.reshape(60, 41))
    assert steps.min() > -1e-9  # the kernels round by a row's place in its batch
    assert steps.sum(axis=1).min() > 1


def found_in(content, X):
    """Count the rows of which every cell is among the bytes, in either precision."""
    return sum(
        any(all(cell.tobytes() in content for cell in row.astype(kind)) for kind in ("f4", "f8"))
        for row in X
    )


def test_without_rows_it_still_beats_the_additive_model_and_ships_none(tangle, tmp_path):
    (X, new), (y, truth) = (np.split(each, [1600]) for each in tangle)
    model = AutoELMRegressor(store_rows=False, random_state=0).fit(X, y)
    additive = AdditiveELMRegressor(random_state=0).fit(X, y)
    assert 1 - model.score(new, truth) < 0.3 * (1 - additive.score(new, truth))
    elmwood.save(model, path := tmp_path / "m.elm")
    assert_array_equal(elmwood.load(path).predict(new), model.predict(new))
    assert rows_held(model) is None
    assert found_in(path.read_bytes(), X[:200]) == 0
    assert found_in(elmwood.to_onnx(model).SerializeToString(), X[:200]) == 0
    (layer,) = model._predictor.function.terms[0].second
    points = layer.transform(np.pad(X, [(0, 0), (0, 1)])[:, layer.columns])
    assert cdist(points, layer.model.features.centres).min() > 1e-3

    elmwood.save(default := AutoELMRegressor(random_state=0).fit(X, y), path)
    assert "all 1,500" in rows_held(default)
    assert found_in(path.read_bytes(), X[:200]) == 200


@pytest.mark.parametrize(("n_rows", "most"), [(5, 9), (9, 9), (300, 1000), (300, 7)])
def test_each_centre_is_the_mean_of_enough_rows_that_no_other_has(n_rows, most):
    shares = group_means(np.diag(sizes := np.arange(1.0, 1 + n_rows)), most) / sizes
    members = shares > 0
    assert len(shares) <= most
    assert members.sum(axis=1).min() >= GROUP_ROWS
    assert (members.sum(axis=0) == 1).all()
    assert_allclose(shares, members / members.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("n_rows", [30, 600])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_an_elm_without_rows_saves_none_and_goes_on_learning(method, n_rows, rng, tmp_path):
    X = rng.normal(size=(n_rows + 900, 4))
    y, path = X[:, 0] > 0, tmp_path / "m.elm"
    model = ELMClassifier(60, store_rows=False, random_state=0)
    getattr(model, method)(X[:n_rows], y[:n_rows]).partial_fit(X[-3:], y[-3:])
    elmwood.save(model, path)
    assert rows_held(model) is None
    assert found_in(path.read_bytes(), X) == 0
    later = elmwood.load(path).partial_fit(X[n_rows:-300], y[n_rows:-300])
    assert later.score(X[-300:], y[-300:]) > 0.9


def test_kernels_do_not_read_the_target_in_the_held_out_scores():
    """Near-copies' scores differ by what each one's own target took from its fit."""
    ratios = []
    for rng in map(np.random.default_rng, range(4)):
        shop = rng.integers(150, size=3000)
        X, y = shop.astype(str)[:, None], rng.normal(size=150)[shop] + rng.normal(size=3000)
        X = np.column_stack([X.astype(object), rng.normal(size=3000)])
        model = AutoELMRegressor(random_state=0).fit(X[:900], y[:900])
        ratios.append(model.loo_error_ / np.sqrt(np.mean((model.predict(X[900:]) - y[900:]) ** 2)))
    assert np.mean(ratios) > 0.95
