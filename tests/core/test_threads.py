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
from elmwood._utils import blas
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


def test_threads_that_stand_by_serve_every_run_and_finish_their_tasks_after_a_failure():
    workers, before, finished = Workers(2), threading.active_count(), []

    def work(task):
        time.sleep(0.05 * task)
        finished.append(1 / task)

    with workers.standing_by():
        used = [workers.map(lambda _: threading.current_thread(), range(9), "") for _ in range(5)]
        assert len({each for run in used for each in run}) <= 2
        assert workers.map(lambda k: workers.map(abs, [k, -k], ""), [1, 2], "") == [[1, 1], [2, 2]]
        with pytest.raises(ZeroDivisionError):
            workers.run(work, [1, 0, 2, 3, 4, 5, 6, 7], "")
        count = len(finished)
        time.sleep(0.3)
        assert len(finished) == count < 7
    assert threading.active_count() == before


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


@pytest.mark.slow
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


def in_a_thread(job, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(job, *arguments).result()


@pytest.mark.parametrize("first_out", [0, 1])
def test_whichever_thread_leaves_last_restores_the_limit(first_out):
    blocks = [limit_blas(1), limit_blas(1)]
    with threadpool_limits(2), ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        pairs = list(zip((one, other), blocks, strict=True))
        for pool, block in pairs:
            pool.submit(block.__enter__).result()
        for k, expected in ((first_out, 1), (1 - first_out, 2)):
            pairs[k][0].submit(pairs[k][1].__exit__, None, None, None).result()
            assert set(blas_threads()) == {expected}


def test_the_callers_own_limits_still_work_in_other_threads():
    def limited():
        with threadpool_limits(1):
            return set(blas_threads())

    with threadpool_limits(2):
        with limit_blas(1):
            pass
        assert in_a_thread(limited) == {1}


class PerThreadLibrary(threading.local):
    """Stands in for MKL."""

    internal_api, num_threads = "mkl", 4

    def set_num_threads(self, num_threads):
        self.num_threads = num_threads


@pytest.fixture
def mkl(monkeypatch):
    library = PerThreadLibrary()
    monkeypatch.setattr(blas, "_process_limits", lambda: [blas._Limit(library)])
    monkeypatch.setattr(blas, "_thread", threading.local())
    return library


def test_a_limit_for_each_thread_is_restored_in_each(mkl):
    def own_block():
        mkl.set_num_threads(3)
        with limit_blas(2):
            inside = mkl.num_threads
        return inside, mkl.num_threads

    with limit_blas(1):
        assert in_a_thread(own_block) == (2, 3)
        assert mkl.num_threads == 1
    assert mkl.num_threads == 4


def test_a_limit_for_each_thread_binds_every_worker(mkl):
    assert set(Workers(3).map(lambda _: mkl.num_threads, range(9), "")) == {1}
