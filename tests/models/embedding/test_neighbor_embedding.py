import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.manifold import trustworthiness
from sklearn.manifold._t_sne import _joint_probabilities_nn
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

import elmwood
from elmwood import NeighborEmbedding
from elmwood._core.backends.workers import Workers
from elmwood._models.embedding.layout import attraction, repulsion, tsne_affinities
from elmwood._models.embedding.placement import Anchors


def picture(*given, **options):
    return NeighborEmbedding(*given, random_state=0, **options)


def accuracy(points, labels):
    return cross_val_score(KNeighborsClassifier(5), points, labels, cv=3).mean()


def exact_forces(shares, positions):
    """The two halves of t-SNE's gradient, as van der Maaten and Hinton give it."""
    w = 1 / (1 + cdist(positions, positions, "sqeuclidean")) - np.eye(len(positions))
    gaps = positions[:, None] - positions
    pulls, pushes = shares * w, len(w) * w**2 / w.sum()
    return -np.einsum("ij,ijk->ik", pulls, gaps), np.einsum("ij,ijk->ik", pushes, gaps)


def test_the_affinities_are_those_of_scikit_learns_t_sne(rng):
    X = rng.normal(size=(200, 12))
    theirs = _joint_probabilities_nn(kneighbors_graph(X, 30, mode="distance").power(2), 10, 0)
    assert_allclose(tsne_affinities(X, 30, Workers()).toarray(), 200 * theirs.toarray(), atol=1e-3)


def test_the_forces_in_one_group_are_t_snes_gradient(rng):
    positions, shares = (
        rng.normal(size=(90, 3)),
        tsne_affinities(rng.random((90, 4)), 9, Workers()),
    )
    pull, push = exact_forces(shares.toarray(), positions)
    assert_allclose(attraction(positions, sparse.triu(shares, format="coo")), pull, atol=1e-12)
    assert_allclose(repulsion(positions, rng), push, atol=1e-12)


def test_the_repulsion_within_groups_is_right_on_average(rng):
    positions = rng.normal(size=(500, 2))
    mean = np.mean([repulsion(positions, rng) for _ in range(300)], axis=0)
    push = exact_forces(0, positions)[1]
    assert np.linalg.norm(mean - push) < 0.05 * np.linalg.norm(push)


def test_responses_give_their_points_back_and_a_doubtful_row_joins_the_likelier(rng):
    layout = np.vstack([rng.normal(size=(200, 2)), rng.normal(100, 1, (200, 2))])
    anchors = Anchors.on(layout, rng)
    responses = anchors.responses(layout)
    assert_allclose(anchors.place(responses), layout, atol=1e-9)
    doubtful = anchors.place(0.7 * responses[:200] + 0.3 * responses[200:])
    assert np.median(abs(doubtful - layout[:200])) < 0.5  # the mean would be 30 away


@pytest.mark.parametrize("n_components", [2, 3])
def test_new_digits_land_among_their_own_kind(n_components):
    X, y = load_digits(return_X_y=True)
    model = picture(n_components)
    points = model.fit_transform(X[::2])
    assert trustworthiness(X[::2], points, n_neighbors=10) > 0.97
    vote = KNeighborsClassifier(10).fit(points, y[::2])
    assert vote.score(model.transform(X[1::2]), y[1::2]) > 0.94


def test_a_large_table_is_laid_out_through_a_sample(monkeypatch):
    monkeypatch.setattr("elmwood._models.embedding.neighbor_embedding.MAX_LAYOUT_ROWS", 300)
    X, y = make_blobs(6000, 10, centers=6, random_state=0)
    model = picture().fit(X)
    assert model._predictor.function.model.features.n_features == 300
    assert accuracy(model.transform(X), y) > 0.99


def test_threads_do_not_change_the_picture(rng):
    X = rng.normal(size=(700, 120))
    one, two = (picture(n_neurons=100, n_jobs=n_jobs).fit_transform(X) for n_jobs in (1, 2))
    assert_allclose(one, two, atol=1e-8)


def mixed_table(rng, n_rows=600):
    groups = rng.integers(3, size=n_rows)
    numbers = {f"n{k}": 2.5 * (groups == k % 3) + rng.normal(size=n_rows) for k in range(6)}
    return pl.DataFrame(numbers), groups


NUISANCES = {
    "skewed": lambda rng, n: {"a": rng.lognormal(0, 3, n), "b": rng.pareto(0.5, n)},
    "many levels": lambda rng, n: {"shop": [f"s{k}" for k in rng.integers(80, size=n)]},
    "few levels": lambda rng, n: {"town": rng.choice(list("abcdefgh"), n)},
    "repeated": lambda rng, n: dict.fromkeys("abcdefghijkl", rng.choice(["on", "off", "na"], n)),
}


@pytest.mark.parametrize("kind", NUISANCES)
def test_no_one_column_takes_over_the_distances(rng, kind):
    table, groups = mixed_table(rng)
    points = picture().fit_transform(table.hstack(pl.DataFrame(NUISANCES[kind](rng, len(table)))))
    assert accuracy(points, groups) > 0.93
    assert trustworthiness(table.to_numpy(), points, n_neighbors=10) > 0.88


def test_a_table_of_categories_alone_shows_its_groups(rng):
    groups = rng.integers(3, size=300)
    noisy = np.where(rng.random((8, 300)) < 0.7, groups, rng.integers(3, size=(8, 300)))
    table = pl.DataFrame({f"c{k}": np.array(["x", "y", "z"])[each] for k, each in enumerate(noisy)})
    assert accuracy(picture().fit_transform(table), groups) > 0.93


@pytest.mark.parametrize("width", [40, 3000])
def test_sparse_rows_are_placed_saved_and_exported(rng, tmp_path, width):
    groups = np.arange(150) % 3
    X = sparse.csr_array(rng.random((150, width)) < 0.4 * (np.arange(width) % 3 == groups[:, None]))
    model = picture().fit(X)
    points = model.transform(X)
    assert accuracy(points, groups) > 0.95
    elmwood.save(model, tmp_path / "m.elm")
    assert_allclose(elmwood.load(tmp_path / "m.elm").transform(X.toarray()), points, atol=1e-8)
    session = pytest.importorskip("onnxruntime").InferenceSession(
        elmwood.to_onnx(model).SerializeToString()
    )
    assert_allclose(session.run(None, {"X": 1.0 * X.toarray()})[0], points, atol=1e-6)


def test_a_raw_table_is_saved_and_exported(rng, tmp_path):
    table = mixed_table(rng, 200)[0].with_columns(
        town=pl.Series(rng.choice(["Ayr", "Ely", "Rye"], 200)),
        age=pl.Series(np.where(rng.random(200) < 0.1, np.nan, rng.lognormal(3, 1, 200))),
    )
    model = picture(3).fit(table)
    elmwood.save(model, tmp_path / "m.elm")
    assert_array_equal(elmwood.load(tmp_path / "m.elm").transform(table), model.transform(table))
    session = pytest.importorskip("onnxruntime").InferenceSession(
        elmwood.to_onnx(model).SerializeToString()
    )
    placed = session.run(None, {each.name: each.to_numpy()[:, None] for each in table})[0]
    assert_allclose(placed, model.transform(table), atol=1e-6)


AWKWARD = {
    "two rows": lambda rng: rng.normal(size=(2, 3)),
    "ten rows": lambda rng: rng.normal(size=(10, 70)),
    "one column": lambda rng: rng.normal(size=(200, 1)),
    "one flag": lambda rng: rng.integers(2, size=(200, 1)),
    "many copies": lambda rng: rng.normal(size=(12, 3))[rng.integers(12, size=3000)],
    "near copies": lambda rng: (
        rng.normal(size=(4, 3)).repeat(50, 0) + rng.normal(0, 1e-9, (200, 3))
    ),
    "a lattice": lambda rng: np.indices((12, 12)).reshape(2, -1).T,
    "all as far apart": lambda rng: np.eye(60),
    "a wild cell": lambda rng: np.vstack([rng.normal(size=(99, 3)), [1e200, 0, 0]]),
}


@pytest.mark.slow
@pytest.mark.parametrize("scaling", ["auto", None])
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_rows_get_finite_places_and_a_far_row_stays_in_the_picture(rng, kind, scaling):
    X = AWKWARD[kind](rng)
    model = picture(scaling=scaling).fit(X)
    points, far = model.transform(X), model.transform([[1e300], [-1e6]] * np.ones(X.shape[1]))
    assert np.isfinite(points).all()
    assert 0.1 < (width := np.ptp(points, axis=0).max()) < 1000
    assert (abs(far - points.mean(axis=0)) <= width).all()


def test_each_of_many_pieces_keeps_together(rng):
    groups = np.repeat(np.arange(20), 40)
    X = rng.normal(size=(800, 20)) + 1000 * np.eye(20)[groups]
    assert accuracy(picture().fit_transform(X), groups) > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 51}, "limit is 50"),
        ({"n_components": 0}, "at least 1"),
        ({"n_neighbors": 90}, "89 or less"),
        ({"n_neighbors": 2.5}, "whole number"),
        ({"scaling": "stanard"}, "Did you mean"),
    ],
)
def test_impossible_requests_name_their_limit(blobs, options, message):
    with pytest.raises(ValueError, match=message):
        picture(**options).fit(blobs[0])


def test_identical_rows_are_refused():
    with pytest.raises(ValueError, match="identical"):
        picture().fit(np.ones((20, 3)))
