import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from elmwood.spectral import class_responses, graph_responses, link_classes, neighbor_graph


def assert_leading_solutions(graph, count):
    W = sparse.csr_array(graph).toarray()
    D = np.diag(W.sum(axis=1))
    values = linalg.eigh(W, D, eigvals_only=True)[::-1][1 : count + 1]
    Y = graph_responses(graph, count)
    assert_allclose(W @ Y, D @ Y * values, atol=1e-7)
    assert_allclose(Y.T @ D @ Y, np.eye(count), atol=1e-8)
    assert_allclose(D.diagonal() @ Y, 0, atol=1e-7)


@pytest.mark.parametrize("shape", [(40, 3), (40, 12), (1301, 12)])  # a tree, all pairs, groups
def test_the_graph_follows_its_definition(rng, shape):
    X = rng.normal(size=shape)
    distances = cdist(X, X)
    reach = np.sort(distances, axis=1)[:, 4]
    linked = (distances <= reach[:, None]) & (distances > 0)
    expected = (linked | linked.T) * np.exp(-(distances**2) / np.outer(reach, reach))
    assert_allclose(neighbor_graph(X, 4).toarray(), expected)
    assert_allclose(
        neighbor_graph(sparse.csr_array(X), 4, affinity="binary").toarray(), expected > 0
    )


def test_copies_do_not_form_an_island(rng):
    X = rng.normal(size=(60, 3))
    X[0] = 9
    assert connected_components(neighbor_graph(np.vstack([X, X[[0] * 20]])))[0] == 1


def test_a_small_graph_of_uneven_degrees(rng):
    upper = np.triu(rng.uniform(size=(12, 12)) ** 4, 1)
    assert_leading_solutions(upper + upper.T, 11)


@pytest.mark.parametrize("n_pieces", [1, 3, 12])
@pytest.mark.parametrize("n_rows", [120, 720])  # for the dense solver, and for Lanczos
def test_responses_solve_the_eigenproblem_on_broken_graphs(rng, n_pieces, n_rows):
    X = rng.normal(size=(n_rows, 5)) + 100 * (np.arange(n_rows) % n_pieces)[:, None]
    assert_leading_solutions(neighbor_graph(X), 6)


def test_identical_pieces_give_every_copy_of_their_eigenvalues(rng):
    assert_leading_solutions(sparse.block_diag([neighbor_graph(rng.normal(size=(150, 4)))] * 4), 9)


@pytest.mark.slow
def test_a_long_ring_gives_its_sine_and_cosine():
    angles = np.linspace(0, 2 * np.pi, 20_000, endpoint=False)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    Y = graph_responses(neighbor_graph(circle, 2))
    assert_allclose(linalg.subspace_angles(Y, circle), 0, atol=1e-5)


def test_class_responses_are_orthonormal_and_constant_within_classes(rng):
    y = rng.choice([*"abcd"], 50, p=[0.1, 0.2, 0.3, 0.4])
    Y = np.column_stack([class_responses(y), np.full(50, 50**-0.5)])
    assert_allclose(Y.T @ Y, np.eye(4), atol=1e-12)
    assert len(np.unique(Y, axis=0)) == 4


def test_labels_overwrite_only_their_own_block(rng):
    graph, y = neighbor_graph(rng.normal(size=(30, 2))), rng.integers(-1, 2, 30)
    expected = np.where(np.outer(y >= 0, y >= 0), y[:, None] == y, graph.toarray()) * (
        1 - np.eye(30)
    )
    assert_array_equal(link_classes(graph, y, unlabeled=-1).toarray(), expected)


def test_large_classes_stay_sparse_with_the_same_degrees(rng):
    linked = link_classes(neighbor_graph(rng.normal(size=(6000, 2))), np.arange(6000) % 2)
    assert linked.nnz <= 4_000_000
    assert_allclose(linked.sum(axis=1), 2999)
    assert abs(linked - linked.T).max() < 1e-12


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ([[0, 1], [0, 0]], "symmetric"),
        ([[0, -1], [-1, 0]], "negative"),
        ([[0, 1], [1, 0]], "limit is 1"),
    ],
)
def test_bad_graphs_are_named(graph, message):
    with pytest.raises(ValueError, match=message):
        graph_responses(graph, 2)
