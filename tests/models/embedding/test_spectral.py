import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.optimize import nnls
from scipy.sparse.csgraph import laplacian
from sklearn.datasets import load_wine, make_blobs, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

from elmwood import (
    ELMClassifier,
    HiddenLayer,
    SemiSupervisedELMClassifier,
    SpectralRegression,
    UnsupervisedELM,
)
from elmwood._models.embedding.smoothness import STRENGTHS
from elmwood.spectral import graph_responses, neighbor_graph

MAPPINGS = ["elm", "kernel", "linear"]


def embedding(n_components="auto", **options):
    return SpectralRegression(n_components, random_state=0, **options)


def with_few_labels(y, each=3):
    known = np.concatenate([np.flatnonzero(y == label)[:each] for label in np.unique(y)])
    return np.where(np.isin(np.arange(len(y)), known), y, -1)


def test_the_linear_map_gives_the_discriminants_in_order():
    X, y = load_wine(return_X_y=True)
    ours = embedding(mapping="linear", alpha=1e-9).fit_transform(X, y)
    theirs = LinearDiscriminantAnalysis().fit_transform(X, y)
    assert_allclose(abs(np.corrcoef(ours.T, theirs.T)[:2, 2:]), np.eye(2), atol=1e-8)
    assert_allclose(embedding(1, mapping="linear", alpha=1e-9).fit_transform(X, y), ours[:, :1])


@pytest.mark.parametrize("supervised", [True, False])
def test_esr_equals_ksr_with_the_layers_own_kernel(blobs, supervised):
    X, y = blobs[0], blobs[1] if supervised else None
    layer, options = (
        HiddenLayer(25, random_state=0).fit(X),
        {"alpha": 0.1, "affinity": neighbor_graph(X)},
    )
    H = layer.transform(X)
    esr = embedding(hidden_layer=layer, **options).fit_transform(X, y)
    ksr = embedding(mapping="kernel", kernel="precomputed", **options).fit_transform(H @ H.T, y)
    assert_allclose(esr, ksr, atol=1e-9)


def test_esr_approaches_ksr_as_neurons_are_added(blobs):
    ksr = embedding(mapping="kernel", gamma=1 / 8, alpha=1).fit_transform(*blobs)

    def gap(size):
        layer = HiddenLayer(size, activation="fourier")
        esr = embedding(hidden_layer=layer, alpha=size / 2).fit_transform(*blobs)
        return np.linalg.norm(esr @ linalg.orthogonal_procrustes(esr, ksr)[0] - ksr)

    assert gap(20_000) < gap(200) / 5


@pytest.mark.parametrize("setting", ["supervised", "unsupervised", "semi"])
def test_transform_is_a_ridge_regression_onto_the_responses(blobs, setting):
    X, y = blobs
    y = {"supervised": y, "unsupervised": None, "semi": with_few_labels(y)}[setting]
    model = embedding(n_neurons=30, alpha=0.1, unlabeled=-1).fit(X, y)
    H = model.hidden_layer_.transform(X)
    assert_allclose(model.transform(X), Ridge(0.1).fit(H, model.responses_).predict(H), atol=1e-9)
    if setting != "supervised":
        assert_allclose(model.responses_, graph_responses(model.graph_, 2))
    if setting == "semi":
        assert (model.graph_[0, 1], model.graph_[0, 30]) == (1, 0)


def test_missing_values_in_y_may_be_spelt_in_any_way(blobs):
    X, few = blobs[0], with_few_labels(blobs[1])
    expected = embedding(unlabeled=-1).fit_transform(X, few)
    for y in (np.where(few < 0, np.nan, few), [None if k < 0 else "abc"[k] for k in few]):
        assert_allclose(embedding().fit_transform(X, y), expected)
    assert embedding().fit(X, few).n_components_ == 3  # by default -1 is a class


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("supervision", ["auto", "none"])
def test_a_pipeline_classifies_new_rows(mapping, supervision):
    X, y = make_blobs(150, 4, cluster_std=1.5, random_state=1)
    pipeline = make_pipeline(embedding(mapping=mapping, supervision=supervision), NearestCentroid())
    assert cross_val_score(pipeline, X, y).mean() > 0.9


def test_supervised_neurons_gather_where_the_classes_meet(rng):
    X = rng.normal(size=(5000, 2))
    model = embedding(n_neurons=200).fit(X, X[:, 0] > 0)
    centres = X[model.hidden_layer_.transform(X).argmax(axis=0)]
    assert np.median(abs(centres[:, 0])) < np.median(abs(X[:, 0])) / 3


def test_distant_clusters_each_get_a_place(rng):
    groups = np.repeat(np.arange(8), 20)
    X = rng.normal(size=(160, 8)) + 100 * np.eye(8)[groups]
    points = embedding(2, n_neighbors=5).fit_transform(X)
    assert NearestCentroid().fit(points, groups).score(points, groups) > 0.99


def test_no_component_is_spent_on_a_stray_clump(rng):
    slab = rng.normal(size=(1000, 3)) * [4, 2, 0.5]
    X = np.vstack([slab, *(rng.normal(centre, 0.1, (8, 3)) for centre in 25 * np.eye(3))])

    def spread_on_the_slab(**options):
        responses = (
            embedding(scaling=None, n_neurons=50, store_rows=True, **options).fit(X).responses_
        )
        return responses[:1000].var(axis=0) / responses.var(axis=0)

    assert spread_on_the_slab().min() > 0.7
    with pytest.warns(UserWarning, match="9.% of the rows collapse.*NeighborEmbedding") as caught:
        assert spread_on_the_slab(n_neighbors=5).max() < 1e-9  # the plain graph, in four pieces
    assert caught[0].filename == __file__


def test_a_number_of_neighbours_gives_the_plain_graph(rng):
    X = rng.normal(size=(400, 3))
    model = embedding(n_neighbors=5, scaling=None, n_neurons=50).fit(X)
    assert_allclose(model.graph_.toarray(), neighbor_graph(X, 5).toarray(), atol=1e-12)


@pytest.mark.parametrize("supervised", [True, False])
def test_without_an_intercept_it_is_cai_he_and_hans_kernel_formula(blobs, rng, supervised):
    X, new = blobs[0], rng.normal(size=(20, blobs[0].shape[1]))
    model = embedding(mapping="kernel", gamma=0.2, alpha=0.3, scaling=None, fit_intercept=False)
    model.fit(X, blobs[1] if supervised else None)
    coef = np.linalg.solve(rbf_kernel(X, gamma=0.2) + 0.3 * np.eye(len(X)), model.responses_)
    assert_allclose(model.transform(new), rbf_kernel(new, X, gamma=0.2) @ coef, atol=1e-10)


def test_ties_and_copies_give_repeatable_fits(rng):
    angles = np.arange(60) * np.pi / 30
    copied = rng.normal(size=(60, 3))[[*range(60), *[0] * 20]]
    for X in (np.column_stack([np.cos(angles), np.sin(angles)]), copied):
        points = embedding().fit_transform(X)
        assert points.std(axis=0).min() > 0
        assert_array_equal(points, embedding().fit_transform(X))
    assert_allclose(points[60:] - points[0], 0, atol=1e-12)


def test_a_large_table_is_embedded_through_a_sample(monkeypatch):
    monkeypatch.setattr("elmwood._models.embedding.landmarks.MAX_GRAPH_ROWS", 600)
    X, y = make_moons(5000, noise=0.04, random_state=0)
    model = embedding(1, n_neighbors=10).fit(X)
    assert model.graph_.shape == (600, 600)
    assert abs(np.corrcoef(model.transform(X)[:, 0], y)[0, 1]) > 0.99
    semi = SemiSupervisedELMClassifier(n_neurons=200, n_neighbors=10, random_state=0)
    assert semi.fit(X, with_few_labels(y)).score(X, y) > 0.99
    assert np.isin(np.flatnonzero(with_few_labels(y) >= 0), semi.graph_rows_).all()


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"n_components": 5}, np.arange(90) % 3, "limit is 2"),
        ({"n_components": 90}, None, "limit is 89"),
        ({"n_neighbors": 90}, None, "89 or less"),
        ({}, np.full(90, np.nan), "No row of y has a label"),
        ({}, [1, *[None] * 89], "one class"),
        ({}, np.linspace(0, 1, 90), 'continuous.*supervision="none"'),
        ({"affinity": np.ones((5, 5))}, None, "90 × 90"),
    ],
)
def test_impossible_requests_name_their_limit(blobs, options, labels, message):
    with pytest.raises(ValueError, match=message):
        embedding(**options).fit(blobs[0], labels)


@pytest.mark.parametrize(
    "model", [SpectralRegression, UnsupervisedELM, SemiSupervisedELMClassifier]
)
def test_identical_rows_are_refused(model):
    with pytest.raises(ValueError, match="identical"):
        model().fit(np.ones((20, 3)), np.arange(20) % 2)


def test_a_kernel_too_large_for_memory_is_refused(rng):
    with pytest.raises(MemoryError, match='mapping="elm"'):
        embedding(mapping="kernel").fit(rng.normal(size=(400_000, 2)), np.arange(400_000) % 2)


def roughness_of(model, X):
    H = model.hidden_layer_.transform(X)
    roughness = H.T @ laplacian(model.graph_.toarray()) @ H
    return H, roughness / np.linalg.eigvalsh(roughness)[-1]


def test_us_elm_solves_its_generalised_eigenproblem(blobs):
    X = blobs[0]
    model = UnsupervisedELM(3, n_neurons=25, smoothness=100, random_state=0).fit(X)
    H, roughness = roughness_of(model, X)
    H -= H.mean(axis=0)
    expected = H @ linalg.eigh(H.T @ H, np.eye(25) + 100 * roughness)[1][:, :-4:-1]
    assert_allclose(
        abs(model.transform(X)), abs(expected) / np.linalg.norm(expected, axis=0), atol=1e-8
    )


def test_ss_elm_solves_its_normal_equations(blobs):
    X, few = blobs[0], with_few_labels(blobs[1], 5)
    model = SemiSupervisedELMClassifier(
        "laplacian", n_neurons=25, smoothness=100, alpha=0.1, random_state=0
    )
    H, roughness = roughness_of(model.fit(X, few), X)
    H -= H[few >= 0].mean(axis=0)
    labelled, Y = H[few >= 0], 2 * np.eye(3)[few[few >= 0]] - 1
    B = np.linalg.solve(labelled.T @ labelled + 10 * roughness + 0.1 * np.eye(25), labelled.T @ Y)
    assert_allclose(model.decision_function(X), H @ B + Y.mean(axis=0), atol=1e-8)


@pytest.mark.parametrize("method", ["laplacian", "spectral"])
def test_unlabelled_rows_help_on_new_rows(method):
    X, y = make_moons(900, noise=0.06, random_state=0)
    few = with_few_labels(y[:600])
    model = SemiSupervisedELMClassifier(method, random_state=0).fit(X[:600], few)
    alone = ELMClassifier(random_state=0).fit(X[:600][few >= 0], few[few >= 0])
    assert model.score(X[600:], y[600:]) > 0.97 > alone.score(X[600:], y[600:])
    assert np.mean(model.transduction_ == y[:600]) > 0.97


@pytest.mark.parametrize("method", ["laplacian", "spectral"])
def test_a_misleading_graph_is_set_aside(rng, method):
    X = rng.normal(size=(600, 3))
    y = (X[:, 0] > 0) * 1
    wrong = neighbor_graph(X[:, 1:])  # blind to the one column that matters
    model = SemiSupervisedELMClassifier(method, affinity=wrong, random_state=0)
    score = model.fit(X, with_few_labels(y, 30)).score(X, y)
    assert score > model.set_params(smoothness=0).fit(X, with_few_labels(y, 30)).score(X, y) - 0.02


def test_minus_one_is_a_class_if_it_must_be(blobs):
    with pytest.warns(UserWarning, match="taken for a class"):
        model = SemiSupervisedELMClassifier().fit(blobs[0], np.where(blobs[1], 1, -1))
    assert model.classes_.tolist() == [-1, 1]
    names = np.array(["a", "b", "c", -1], dtype=object)[with_few_labels(blobs[1])]
    assert model.fit(blobs[0], names).classes_.tolist() == ["a", "b", "c"]


def test_minus_one_that_an_unsigned_type_has_wrapped_is_refused(blobs):
    wrapped = with_few_labels(blobs[1]).astype(np.uint8)
    with pytest.raises(ValueError, match="unlabeled=255"):
        SemiSupervisedELMClassifier().fit(blobs[0], wrapped)
    model = SemiSupervisedELMClassifier(unlabeled=255).fit(blobs[0], wrapped)
    assert model.classes_.tolist() == [0, 1, 2]


def test_an_automatic_smoothness_averages_the_fits_of_fixed_ones(blobs):
    X, few = blobs[0], with_few_labels(blobs[1])

    def outputs(smoothness):
        model = SemiSupervisedELMClassifier(smoothness=smoothness, alpha=0.1, random_state=0)
        return model.fit(X, few).decision_function(X).ravel()

    fixed = np.column_stack([outputs(each) for each in STRENGTHS])
    shares, residual = nnls(fixed, outputs("auto"))
    assert residual < 1e-6
    assert shares.sum() == pytest.approx(1)
    assert shares.max() < 0.9


def test_a_wild_cell_is_named_by_its_row_among_unlabelled_rows_too(blobs):
    X, y = blobs
    y[:20], X[50, 2] = -1, 9999
    model = SemiSupervisedELMClassifier(hidden_layer=HiddenLayer(30, activation="relu"))
    with pytest.warns(UserWarning, match="X holds 9999 in row 50, column 2"):
        model.set_params(random_state=0).fit(X, y)
