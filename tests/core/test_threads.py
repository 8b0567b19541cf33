import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_info, threadpool_limits

from elmwood import ELMClassifier
from elmwood._core.backends import workers as threads
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._utils.blas import limit_blas


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


@pytest.mark.parametrize(("n_rows", "most"), [(1, 5), (5, 5), (3, 1), (11, 5), (1000, 7)])
def test_blocks_cover_every_row_once(n_rows, most):
    blocks = [range(n_rows)[block] for block in split_rows(n_rows, most)]
    assert [row for block in blocks for row in block] == list(range(n_rows))
    assert all(0 < len(block) <= most for block in blocks)


def test_results_come_in_order_when_early_tasks_finish_last():
    def work(task):
        time.sleep(0.02 * (task < 2))
        return task

    assert Workers(4).map(work, range(20), "") == list(range(20))


def test_overlapping_limits_restore_the_original():
    with threadpool_limits(2):
        first, second = limit_blas(1), limit_blas(1)
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert set(blas_threads()) == {1}
        second.__exit__(None, None, None)
        assert set(blas_threads()) == {2}


def test_an_interrupt_stops_the_work_and_leaves_nothing_running():
    started, before, running = [], blas_threads(), threading.active_count()

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Workers(2).run(started.append, range(1000), "", collect=interrupt)
    assert len(started) < 10
    assert (blas_threads(), threading.active_count()) == (before, running)


def test_a_limit_on_blas_binds_the_default_number_of_threads():
    with threadpool_limits(1):
        assert Workers().n_threads == 1
        assert Workers(3).n_threads == 3


def test_a_parallel_search_shares_the_cores(blobs):
    def most_threads(*_):
        return max(Workers().n_threads, *(each["num_threads"] for each in threadpool_info()))

    search = GridSearchCV(ELMClassifier(10), {"width": [1, 2]}, scoring=most_threads, n_jobs=2)
    counts = search.set_params(cv=2, refit=False).fit(*blobs).cv_results_["mean_test_score"]
    assert counts.max() <= max(1, joblib.cpu_count() // 2)


def test_a_quota_below_the_hosts_cores_binds_blas_too(monkeypatch, rng):
    monkeypatch.setattr(threads, "_cores", lambda: 1)
    seen = set()

    def watched(values):
        seen.update([*blas_threads(), threading.current_thread().name])
        return np.tanh(values)

    X = rng.normal(size=(20_000, 2))
    with threadpool_limits(2):
        ELMClassifier(100, activation=watched).fit(X, X[:, 0] > 0).predict(X)
    assert seen == {1, "MainThread"}


def test_many_threads_may_ask_an_unsolved_stream_at_once(rng):
    X, before = rng.normal(size=(12_000, 3)), blas_threads()
    y = X[:, 0] > X[:, 1] ** 2

    def learnt():
        model = ELMClassifier(100, random_state=0).partial_fit(X[:5000], y[:5000])
        return model.partial_fit(X[5000:5003], y[5000:5003])

    expected, model = learnt().predict_proba(X), learnt()
    with ThreadPoolExecutor(16) as pool:
        for answer in pool.map(model.predict_proba, [X] * 32):
            np.testing.assert_allclose(answer, expected, atol=1e-9)
    assert blas_threads() == before
