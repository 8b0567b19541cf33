import threading
import time

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from elmwood.backends.threads import Workers, split_rows
from elmwood.common.blas import limit_blas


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
    started, before, threads = [], blas_threads(), threading.active_count()

    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Workers(2).run(started.append, range(1000), "", collect=interrupt)
    assert len(started) < 10
    assert (blas_threads(), threading.active_count()) == (before, threads)


def test_a_limit_on_blas_binds_the_default_number_of_threads():
    with threadpool_limits(1):
        assert Workers().n_threads == 1
        assert Workers(3).n_threads == 3
