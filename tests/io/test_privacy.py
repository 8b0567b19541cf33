"""No row, target, error or lone name can be read back from a default file or graph.

Each search is also made under store_rows=True, where it must succeed.
"""

from itertools import pairwise

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from catalogue import name_of, public_estimators, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from onnx import numpy_helper
from scipy import sparse
from scipy.spatial import KDTree
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import elmwood
from elmwood import (
    AdditiveELMRegressor,
    AutoELMClassifier,
    AutoELMRegressor,
    ELMClassifier,
    ELMRegressor,
    HiddenLayer,
    TableEncoder,
)
from elmwood._core.features.centres import GROUP_ROWS, Groups
from elmwood._core.features.hashing import hash_rows
from elmwood._io.disclosure import rows_held, sums_few_rows
from elmwood._models.additive.axes import Cross
from elmwood._models.auto.transforms import InputTransform
from elmwood._models.embedding.space import Space

both_ways = pytest.mark.parametrize("store_rows", [False, True])
WITH_CENTRES = [
    each
    for each in public_estimators()
    if "store_rows" in each.get_params() and not name_of(each).startswith(("Additive", "Table"))
]


@pytest.fixture
def table(rng):
    """Rows whose target needs kernels, and their classes."""
    Z = rng.normal(size=(300, 5))
    y = Z[:, :3].prod(axis=1) + np.sin(2 * Z[:, 3] * Z[:, 4])
    return 50 + 10 * Z, y, (np.hypot.reduce(Z, axis=1) > 2.1) * 1


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        elmwood.save(model, tmp_path / "m.elm")
        return elmwood.load(tmp_path / "m.elm")

    return reload


def parts_of(value):
    """Yield everything that an object holds."""
    yield value
    members = vars(value) if type(value).__module__.startswith("elmwood") else value
    members = members.values() if isinstance(members, dict) else members
    for each in members if isinstance(members, list | tuple | type({}.values())) else ():
        yield from parts_of(each)


def arrays_of(model):
    return [a for a in parts_of(model) if isinstance(a, np.ndarray) and a.dtype.kind in "biuf"]


def arrays_in_graph(model):
    arrays = map(numpy_helper.to_array, elmwood.to_onnx(model).graph.initializer)
    return [each for each in arrays if each.dtype.kind == "f"]


def rows_found(arrays, model, X):
    """Count the rows in any array: as they are, or in any coordinates that the model has."""
    forms = [X, (X - X.mean(axis=0)) / X.std(axis=0)]
    for each in parts_of(model):
        if isinstance(each, Space):
            forms.append(each(X, float))
        if isinstance(each, InputTransform):  # less any column of scores
            placed = each(np.pad(X, [(0, 0), (0, len(each.weights) - X.shape[1])]))
            forms.append(placed[:, : np.count_nonzero(each.weights[: X.shape[1]])])
        if hasattr(each, "ranges"):
            forms += [each.scaler(X)] if len(each.scaler.factor) == X.shape[1] else []
    most, matrices = 0, [a for each in arrays if each.ndim == 2 for a in (each, each.T)]
    for rows in forms:
        for array in (a for a in matrices if 0 <= a.shape[1] - (width := rows.shape[1]) <= 3):
            with np.errstate(all="ignore"):  # a radial neuron's weights give its centre
                centres = np.nan_to_num(array[:, :width] / (-2.0 * array[:, -1:])).clip(-1e9, 1e9)
            for points in (array[:, :width], centres):
                most = max(most, np.sum(KDTree(points).query(rows)[0] < 1e-3 * rows.std()))
    return most


def follows(arrays, secrets):
    """Tell whether any array has an entry for each row, which goes with one of the secrets."""
    size = len(secrets[0])
    columns = [c for a in arrays if a.ndim and len(a) == size for c in a.reshape(size, -1).T[:20]]
    return any(abs(np.corrcoef(c, s)[0, 1]) > 0.5 for c in columns if c.std() for s in secrets)


@both_ways
@pytest.mark.parametrize("model", WITH_CENTRES, ids=name_of)
def test_rows_are_in_a_file_or_a_graph_only_if_asked_for(model, store_rows, table, reloaded):
    X, y = table[0], targets_for(model, table[0], table[2])
    y = table[1] if y.dtype.kind == "f" else y
    loaded = reloaded(clone(model).set_params(store_rows=store_rows).fit(X, y))
    assert (rows_found(arrays_of(loaded), loaded, X) > 0) == store_rows
    assert bool(rows_held(loaded)) == store_rows
    if name_of(model) != "MarkovSampler":  # which has no graph
        assert (rows_found(arrays_in_graph(loaded), loaded, X) > 0) == store_rows
        assert bool(rows_held(loaded, in_graph=True)) == store_rows


@both_ways
@pytest.mark.parametrize(
    "name",
    [
        pytest.param("AutoELMClassifier", marks=pytest.mark.slow),
        *("AutoELMRegressor", "ELMClassifier", "ELMRegressor"),
        *("SemiSupervisedELMClassifier", "SpectralRegression"),
    ],
)
def test_targets_and_errors_are_in_a_file_only_if_asked_for(name, store_rows, table, reloaded):
    X, y = table[0], table[1 if "Regressor" in name else 2]
    model = getattr(elmwood, name)(store_rows=store_rows, random_state=0).fit(X, y)
    errors = y - getattr(model, "loo_predictions_", 0)
    assert follows(arrays_of(reloaded(model)), [y, errors]) == store_rows


@pytest.mark.parametrize("kind", [AdditiveELMRegressor, AutoELMRegressor, ELMRegressor])
def test_intervals_keep_no_row_s_error_and_are_the_same_once_loaded(kind, table, reloaded, rng):
    X, noise = table[0], rng.normal(size=300)
    loaded = reloaded(model := kind(random_state=0).fit(X, X[:, 0] / 10 + noise))
    intervals = loaded._predictor.output.intervals
    assert not follows(arrays_of(intervals), [noise, abs(noise)])
    assert follows([noise + 0.1 * X[:, 0]], [noise])
    for coverage in (0.5, 0.683, 0.9, 300 / 301):
        assert_array_equal(
            loaded.predict_interval(X, coverage), model.predict_interval(X, coverage)
        )


def streamed(model, X, y):
    for start, stop in pairwise([0, 200, 290, 299, 300]):
        model.partial_fit(X[start:stop], y[start:stop])
    return model


def merged(model, X, y):
    layer = HiddenLayer(50, store_rows=model.store_rows, random_state=0).fit(X)
    return elmwood.merge(
        clone(model).set_params(hidden_layer=layer).fit(X[k::2], y[k::2]) for k in (0, 1)
    )


WAYS = {
    "stream": streamed,
    "small layer": lambda model, X, y: streamed(model.set_params(n_neurons=40), X, y),
    "update": lambda model, X, y: model.fit(X[:290], y[:290]).partial_fit(X[290:], y[290:]),
    "merge": merged,
    "dask": lambda model, X, y: model.fit(da.from_array(X, 100), da.from_array(y, 100)),
}


@both_ways
@pytest.mark.parametrize("way", WAYS)
def test_streams_merges_and_dask_keep_no_rows_or_their_hashes(way, store_rows, table, reloaded):
    X, y = table[0], table[2]
    loaded = reloaded(WAYS[way](ELMClassifier(store_rows=store_rows, random_state=0), X, y))
    assert (rows_found(arrays := arrays_of(loaded), loaded, X) > 0) == store_rows
    assert bool(rows_held(loaded)) == store_rows
    if not store_rows:
        assert not any(np.isin(hash_rows(X), each).any() for each in arrays if each.dtype == "u8")
        # Two sums would differ by the latest rows alone.
        assert sum(each.ndim == 2 and len(each) == each.shape[1] > 20 for each in arrays) == 1


@pytest.mark.parametrize("seen", [3, 40, 1200, 4500])
def test_a_stream_that_is_saved_early_loses_no_row(seen, rng, reloaded):
    X = rng.normal(size=(5200, 4))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2]
    model = ELMRegressor(60, alpha=0.01, random_state=0).partial_fit(X[: seen - 1], y[: seen - 1])
    loaded = reloaded(model.partial_fit(X[seen - 1 : seen], y[seen - 1 : seen]))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert bool(rows_held(loaded)) == (seen == 3)
    assert sums_few_rows(loaded) == (seen == 40)
    H = loaded.partial_fit(X[seen:], y[seen:]).hidden_layer_.transform(X)
    assert_allclose(loaded.predict(X), Ridge(0.01).fit(H, y).predict(H), atol=1e-6)
    assert loaded.score(X, y) > 0.9


def test_a_young_stream_s_file_has_a_layer_that_suits_a_long_one(table, reloaded):
    X, y = table[0], table[2]
    loaded = reloaded(ELMClassifier(random_state=0).partial_fit(X[:30], y[:30]))
    assert loaded.partial_fit(X[30:200], y[30:200]).hidden_layer_.n_neurons_ == 1000
    assert loaded.score(X[200:], y[200:]) > 0.8


def test_the_same_rows_again_are_not_taken_for_news_once_their_hashes_are_gone(table, reloaded):
    X, y = table[0], table[1] + np.random.default_rng(0).normal(size=300)
    loaded = reloaded(ELMRegressor(250, random_state=0).fit(X[:260], y[:260]))
    before = loaded.score(X[260:], y[260:])
    assert loaded.partial_fit(X[:260], y[:260])._accumulator.statistics.count == 260
    assert loaded.score(X[260:], y[260:]) > before - 0.1


@both_ways
def test_filters_keep_their_intervals_but_not_their_errors(store_rows, table, reloaded, rng):
    X, noise = table[0], rng.normal(size=300)
    model = ELMRegressor(forgetting="auto", store_rows=store_rows, random_state=0).fit(X, noise)
    loaded = reloaded(model)
    assert follows(arrays_of(loaded), [noise, abs(noise)]) == store_rows
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))
    later = [each.partial_fit(X[:5], noise[:5]).predict_interval(X) for each in (loaded, model)]
    assert_allclose(*later, atol=0.1)


@pytest.fixture
def people(rng):
    """Most customers come once. A few who have no weight come thrice, with a word of their own."""
    who = np.r_[np.arange(300), rng.integers(60, size=200), np.repeat(np.arange(900, 903), 3)]
    words = rng.choice(["late", "paid", "called", "moved", "left", "asked"], (len(who), 3))
    notes = [f"{' '.join(each)} surname{k}x" for each, k in zip(words, who, strict=True)]
    X = pd.DataFrame({"email": [f"person{k}@x.org" for k in who], "note": notes})
    X = X.assign(age=rng.normal(size=len(who)))
    lone = np.flatnonzero(np.bincount(who) == 1)
    return X, rng.normal(size=1000)[who] + X.age, 1.0 * (who < 900), lone


def in_batches(model, X, y):
    for rows in np.split(np.arange(len(y)), [1, 5, 12, 200]):
        model.partial_fit(X.iloc[rows].to_dict("records"), y.iloc[rows])
    return model


@both_ways
@pytest.mark.parametrize("way", ["auto", "additive", "encoder", "stream", "stream's encoder"])
def test_a_name_that_one_row_has_is_kept_only_if_asked_for(way, store_rows, people, tmp_path):
    (X, y, _, lone), options = people, {"store_rows": store_rows}
    X = X.drop(columns="note")
    model = {
        "auto": lambda: AutoELMRegressor(**options).fit(X, y),
        "additive": lambda: AdditiveELMRegressor(**options).fit(X, y),
        "encoder": lambda: make_pipeline(TableEncoder(**options), ELMRegressor(9)).fit(X, y),
        "stream": lambda: in_batches(ELMRegressor(9, **options), X[::-1], y[::-1]),
        "stream's encoder": lambda: in_batches(TableEncoder(**options), X[299::-1], y[299::-1]),
    }[way]()
    elmwood.save(model, tmp_path / "m.elm")
    for content in ((tmp_path / "m.elm").read_bytes(), elmwood.to_onnx(model).SerializeToString()):
        assert sum(f"person{k}@".encode() in content for k in lone) == len(lone) * store_rows
    assert ("categories that single" in (rows_held(model) or "")) == store_rows


@pytest.mark.filterwarnings("error")
def test_no_name_or_word_comes_from_one_row_or_from_rows_of_no_weight(people, tmp_path):
    X, y, weights, lone = people
    for given, expected in ((weights, False), (None, True)):
        model = AdditiveELMRegressor(random_state=0).fit(X, y, sample_weight=given)
        elmwood.save(model, tmp_path / "m.elm")
        content = (tmp_path / "m.elm").read_bytes()
        assert (b"person901@" in content) == (b"surname901x" in content) == expected
        assert not any(f"surname{k}x".encode() in content for k in lone)
    model.predict(X)  # its own pooled levels are no surprise


def test_lone_levels_are_predicted_as_strangers_are_who_get_a_warning(people):
    X, y, _, lone = people
    model, own = AutoELMRegressor(random_state=0).fit(X[["email", "age"]], y), X.iloc[lone]
    with pytest.warns(UserWarning, match="not seen in training, or seen only once"):
        assert_array_equal(model.predict(own), model.predict(own.assign(email="new@x.org")))


def test_pooling_does_not_flatter_the_held_out_error(rng):
    """A row that is held out would still find its twin, which a new row's fit would have pooled."""
    who = rng.integers(3000, size=9000)
    X = pd.DataFrame({"who": pd.Categorical(who), "x": rng.normal(size=9000)})
    y = rng.normal(size=3000)[who] + rng.normal(0, 0.2, 9000)
    model = AdditiveELMRegressor(random_state=0).fit(X[:3000], y[:3000])
    with pytest.warns(UserWarning, match="who"):
        error = np.sqrt(np.mean((model.predict(X[3000:]) - y[3000:]) ** 2))
    assert model.cv_error_ == pytest.approx(error, rel=0.08)


@both_ways
def test_a_cross_has_no_cell_for_one_row_unless_asked(store_rows, rng):
    a, b = rng.integers(30, size=(2, 2500))
    X = pd.DataFrame({"a": pd.Categorical(a), "b": pd.Categorical(b)})
    model = AdditiveELMRegressor(store_rows=store_rows, random_state=0)
    y = rng.normal(size=(30, 30))[a, b] + rng.normal(0, 0.3, 2500)
    effects = model.fit(X, y)._predictor.function
    (cross,) = (axis for axis in effects.axes if isinstance(axis, Cross))
    assert len(cross.keys) == np.sum(np.bincount(30 * a + b) > (0 if store_rows else 1))


@both_ways
def test_few_cells_of_any_row_are_among_a_file_s_bytes(store_rows, rng, tmp_path):
    X = rng.uniform(-1, 1, (1500, 4))
    model = AutoELMClassifier("fast", store_rows=store_rows, random_state=0)
    elmwood.save(model.fit(X, X.prod(axis=1) > 0), tmp_path / "m.elm")
    content = (tmp_path / "m.elm").read_bytes()
    share = np.mean([cell.tobytes() in content for cell in X[:100].ravel()])
    assert share == 1 if store_rows else share < 0.06  # the additive model's knots


def test_groups_are_compact_large_enough_and_share_no_row(rng):
    X = rng.normal(size=(1013, 2))
    groups = Groups.of(X, rng)
    assert sorted(np.concatenate(groups.rows)) == list(range(1013))
    assert GROUP_ROWS <= groups.sizes.min() <= groups.sizes.max() < 2 * GROUP_ROWS
    assert np.mean([X[rows].var(axis=0) for rows in groups.rows]) < 0.1


def test_the_draws_depend_on_more_than_the_seed(rng):
    X = rng.normal(size=(100, 3))
    draws = [Groups.of(each, np.random.default_rng(0)).rng.random() for each in (X, 7 * X, X**3)]
    assert draws[0] == draws[1] != draws[2]


def test_centres_have_their_group_s_moments_but_leave_the_space_of_its_rows(rng):
    X = rng.normal(size=(25, 60)) * rng.uniform(1, 3, 60)
    centres = Groups.of(X, rng).gaussian(X, np.array([20_000]))
    assert_allclose(centres.mean(axis=0), X.mean(axis=0), atol=0.1)
    assert_allclose(centres.std(axis=0), X.std(axis=0), rtol=0.03)
    assert np.linalg.matrix_rank(centres[:100]) == 60


@both_ways
def test_wide_sparse_rows_are_not_centres_either(store_rows, rng):
    topics = rng.integers(2, size=200)
    columns = rng.integers(300, size=(200, 20)) + 3000 * topics[:, None]
    X = sparse.csr_array((np.ones(4000), (np.arange(200).repeat(20), columns.ravel())), (200, 9000))
    model = ELMClassifier(store_rows=store_rows, random_state=0).fit(X[:150], topics[:150])
    assert model.score(X[150:], topics[150:]) > 0.9
    assert (model.hidden_layer_.transform(X[:150]).max() > 0.99) == store_rows
