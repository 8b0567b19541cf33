"""What every model promises."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catalogue import cases, name_of, numeric_models, outputs, public_estimators, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier, is_outlier_detector, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_info

MODELS = numeric_models()


def each(models):
    return pytest.mark.parametrize("model", cases(models), indirect=True)


@pytest.fixture
def model(request):
    return clone(request.param)


@pytest.fixture
def data(model, blobs):
    return blobs[0], targets_for(model, *blobs)


MAIN = ("ELMClassifier", "AdditiveELMRegressor", "HiddenLayer", "TableEncoder")


@parametrize_with_checks([m for m in public_estimators() if name_of(m) in MAIN])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@parametrize_with_checks([m for m in public_estimators() if name_of(m) not in MAIN])
def test_scikit_learn_checks_of_the_rest(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:The chain recorded no row")  # rightly, with three samples
@each([m for m in MODELS if is_classifier(m) or is_regressor(m)])
def test_works_in_a_searched_pipeline(model, data):
    # The first value of each spoils the model, so a search that did not set it would choose that.
    grids = {
        "class_weight": [{0: 1e-6, 1: 1e-6}, None],
        "alpha": [1e9, 0.1],
        "monotonic_cst": [[1, -1, -1, 0], None],
        "n_samples": [3, "auto"],
    }
    name = next(each for each in grids if each in model.get_params())
    key, order = f"{name_of(model).lower()}__{name}", np.random.default_rng(0).permutation(90)
    search = GridSearchCV(make_pipeline(model), {key: grids[name]}, cv=2, error_score="raise")
    assert search.fit(data[0][order], data[1][order]).best_index_ == 1
    assert search.score(*data) > 0.75


@each([m for m in MODELS if is_classifier(m)])
@pytest.mark.parametrize("names", [[False, True], ["a", "b"], [-1, 7], [1, 2], ["c", "a", "b"]])
def test_labels_keep_their_values_and_agree_with_probabilities(model, blobs, names):
    X, y = blobs[0], np.array(names)[blobs[1] % len(names)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*unlabel")  # -1 is a class here
        predicted = model.fit(X, y).predict(X)
    assert_array_equal(model.classes_, np.sort(names), strict=True)
    assert predicted.dtype == y.dtype
    assert np.mean(predicted == y) > 0.85
    probabilities = model.predict_proba(X)
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(model.classes_[probabilities.argmax(axis=1)], predicted)


@each(MODELS)
def test_the_units_of_columns_do_not_matter(model, data):
    X, y = data
    rescaled = X * [1e-12, 1, 1e9, 1e200]
    expected = outputs(model.fit(X, y), X)
    assert_allclose(outputs(model.fit(rescaled, y), rescaled), expected, atol=1e-6)


@each(MODELS)
def test_the_order_of_columns_does_not_matter(model, data):
    X, y = data
    expected = outputs(model.fit(X, y), X)
    assert_allclose(outputs(model.fit(X[:, ::-1], y), X[:, ::-1]), expected, atol=1e-6)


@each(MODELS)
def test_a_constant_column_is_not_magnified(model, data):
    X = np.column_stack([data[0], np.full(90, 3.3)])
    model.fit(X, data[1])
    assert_allclose(outputs(model, X + 1e-9 * np.eye(5)[4]), outputs(model, X), atol=1e-6)


@pytest.mark.slow
@each(MODELS)
@pytest.mark.parametrize(
    "container", [sparse.csr_array, sparse.coo_matrix, pd.DataFrame, pl.DataFrame]
)
def test_the_container_does_not_matter(model, data, container):
    X, y = data
    expected = outputs(model.fit(X, y), X)
    y = {pd.DataFrame: pd.Series, pl.DataFrame: pl.Series}.get(container, list)(y)
    assert_allclose(outputs(model.fit(container(X), y), container(X)), expected, atol=1e-6)


@each(MODELS)
def test_a_row_does_not_depend_on_its_batch_or_its_thread(model, data, rng):
    new = rng.normal(size=(20, 4))
    together = outputs(model.fit(*data), new)
    with ThreadPoolExecutor(4) as pool:
        singly = np.concatenate(list(pool.map(lambda row: outputs(model, row[None]), new)))
    assert_allclose(singly, together, atol=1e-10)
    assert_allclose(outputs(model, new[::-1])[::-1], together, atol=1e-10)


@each(MODELS)
def test_rows_far_from_the_data_get_finite_outputs(model, data):
    far = np.array([[1e30, 0, 0, 0], [-1e300, 1e300, 1, 1]])
    assert np.isfinite(outputs(model.fit(*data), far)).all()


@each([m for m in MODELS if "n_jobs" in m.get_params()])
def test_threads_do_not_change_the_model(model, data, monkeypatch):
    pools = []

    def counted_pool(n_threads):
        pools.append(n_threads)
        return ThreadPoolExecutor(n_threads)

    monkeypatch.setattr("elmwood._core.backends.passes._rows_for", lambda *_: 16)  # a block
    monkeypatch.setattr("elmwood._core.backends.histograms._BLOCK_TOUCHES", 200)
    monkeypatch.setattr("elmwood._core.backends.workers.ThreadPoolExecutor", counted_pool)
    if "n_neurons" in model.get_params():
        model.set_params(n_neurons=20)  # fewer than the rows, so that blocks are summed
    one = outputs(model.set_params(n_jobs=1).fit(*data), data[0])
    assert not pools
    three = outputs(model.set_params(n_jobs=3).fit(*data), data[0])
    assert max(pools) == 3
    assert_allclose(one, three, atol=1e-9)


@each(MODELS)
def test_nothing_of_the_callers_is_changed(model, data):
    def world():
        legacy_state = np.random.get_state()  # noqa: NPY002
        return pickle.dumps((legacy_state, data)), threadpool_info(), list(warnings.filters)

    if "random_state" in model.get_params():
        model.set_params(random_state=None)
    outputs(clone(model).fit(*data), data[0])  # libraries add their own filters when first imported
    before = world()
    outputs(model.fit(*data), data[0])
    assert world() == before


@each(MODELS)
def test_columns_must_match_by_name(model, data):
    frame = pd.DataFrame(data[0], columns=list("abcd"))
    model.fit(frame, data[1])
    with pytest.raises(ValueError, match="zebra"):
        outputs(model, frame.rename(columns={"b": "zebra"}))
    try:
        reordered = outputs(model, frame[list("dcba")])
    except ValueError as error:
        assert "order" in str(error)  # noqa: PT017
    else:
        assert_allclose(reordered, outputs(model, frame))


def spoilt(values, bad):
    values = np.array(values, dtype=float)
    values[7] = bad
    return values


def bad_inputs(model, X, y):
    yield "0 sample|no rows", (X[:0], y[:0])
    if not get_tags(model).input_tags.allow_nan:
        yield "NaN.*row 7", (spoilt(X, np.nan), y)
        yield "columns.*colour", (pd.DataFrame({"size": X[:, 0], "colour": "red"}), y)
        yield "columns.*'hue'", (pd.DataFrame({"hue": pd.Categorical(["red"] * 90)}), y)
    yield "infinity.*row 7", (pd.DataFrame(spoilt(X, np.inf), columns=list("abcd")), y)
    if hasattr(model, "predict") and not is_outlier_detector(model):  # which takes no y
        yield "90 rows and y has 89", (X[:, :2], y[1:])
        yield "y contains.*row 7", (X, spoilt(y, np.inf))
    if is_classifier(model):
        yield "one class", (X[:, :2], np.zeros(90))
    if has_fit_parameter(model, "sample_weight"):
        yield "sample_weight contains NaN", (X, y, spoilt(np.ones(90), np.nan))
        yield "negative", (X, y, spoilt(np.ones(90), -1))


@each(MODELS)
def test_bad_input_is_named_and_changes_nothing(model, data):
    fitted = clone(model).fit(*data)
    before = pickle.dumps(fitted)
    for message, arguments in bad_inputs(model, *data):
        for estimator in (model, fitted):
            with pytest.raises(ValueError, match=message):
                estimator.fit(*arguments)
    assert pickle.dumps(fitted) == before
    with pytest.raises(NotFittedError):
        outputs(model, data[0])


@each(MODELS)
def test_a_misspelt_option_is_refused_with_a_suggestion(model, data):
    words = {name: value for name, value in model.get_params().items() if isinstance(value, str)}
    for name, value in words.items():
        with pytest.raises(ValueError, match=f"{name}.*{value}"):
            clone(model).set_params(**{name: value + "x"}).fit(*data)


@each([m for m in MODELS if hasattr(m, "set_output") and hasattr(m, "transform")])
def test_transformers_name_their_columns(model, data):
    frame = model.set_output(transform="pandas").fit_transform(*data)
    assert list(frame.columns) == list(model.get_feature_names_out())
    assert_allclose(frame, model.transform(data[0]), atol=1e-10)
