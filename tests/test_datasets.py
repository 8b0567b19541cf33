from urllib.error import URLError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from elmwood.datasets import load_markov_task, make_waveform

# name: OpenML id, file, rows and columns on OpenML, labels, which are positive, split
SETS = {
    "abalone": (183, "abalone.data", (4177, 8), ["9", "10", "21"], ["10", "21"], (3133, 1044, 7)),
    "magic": (1120, "magic04.data", (19_020, 10), ["g", "h"], ["g"], (9510, 9510, 10)),
    "letter": (6, "letter-recognition.data", (20_000, 16), [*"AMNZ"], [*"AM"], (15_000, 5000, 16)),
    "shuttle": (40685, "shuttle.tst", (58_000, 9), [*"147"], ["1"], (10_000, 4500, 9)),
}


def test_waveforms_have_the_mean_and_variance_of_their_definition():
    X, y = make_waveform(60_000, random_state=0)
    wave = np.array([1, 2, 3, 4, 5, 6, 5, 4, 3, 2, 1.0])
    left, middle, right = (np.pad(wave, (k, 10 - k)) for k in (1, 5, 9))
    for label, (a, b) in enumerate([(left, right), (left, middle), (right, middle)]):
        assert_allclose(X[y == label].mean(axis=0), (a + b) / 2, atol=0.06)
        assert_allclose(X[y == label].var(axis=0), 1 + (a - b) ** 2 / 12, rtol=0.05)


@pytest.mark.parametrize("name", SETS)
def test_openml_and_a_folder_give_the_same_task(name, monkeypatch, tmp_path):
    data_id, file, shape, labels, positive, (n_train, n_test, width) = SETS[name]
    X = np.zeros(shape, int)
    X[:, -1] = np.arange(shape[0])
    y = np.resize(np.array(labels, object), shape[0])
    monkeypatch.setattr(
        "sklearn.datasets.fetch_openml", lambda **kw: {data_id: (X, y)}[kw["data_id"]]
    )
    task = load_markov_task(name)
    assert (task.X_train.shape, task.X_test.shape) == ((n_train, width), (n_test, width))
    rows = np.append(task.X_train[:, -1], task.X_test[:, -1]).astype(int)
    assert sorted(rows) == list(range(shape[0]))[-len(rows) :]
    assert_array_equal(np.append(task.y_train, task.y_test) == 1, np.isin(y[rows], positive))

    (tmp_path / "uci").mkdir()
    cells = np.column_stack([y, X] if name == "letter" else [X, y])[-len(rows) :]
    np.savetxt(tmp_path / "uci" / file, cells, "%s", " " if name == "shuttle" else ",")
    monkeypatch.setenv("ELMWOOD_DATA", str(tmp_path))
    for ours, theirs in zip(load_markov_task(name)[:4], task[:4], strict=True):
        assert_array_equal(ours, theirs)


def test_missing_or_wrong_data_is_explained(monkeypatch, tmp_path):
    def offline(**_):
        raise URLError("no route")

    monkeypatch.setattr("sklearn.datasets.fetch_openml", offline)
    with pytest.raises(FileNotFoundError, match=r"magic04\.data.*ELMWOOD_DATA"):
        load_markov_task("magic")
    (tmp_path / "magic04.data").write_text("1,2,g\n")
    with pytest.raises(ValueError, match="19,020 rows"):
        load_markov_task("magic", data_folder=tmp_path)
