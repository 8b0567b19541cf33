"""What the benchmarks share: a process for each measurement, clocks, and Markdown tables."""

import multiprocessing
import os
import platform
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager

import psutil


def in_own_process(function, *args):
    """Return ``function(*args)`` from a fresh interpreter, which no other library has touched."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def timed(function, *args, **kwargs):
    """Return the result of a call and its seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


@contextmanager
def peak_memory():
    """Yield a dict whose "MB" becomes the most that resident memory rose within the block."""
    process, done, peak = psutil.Process(), threading.Event(), {"MB": 0.0}
    before = process.memory_info().rss

    def watch():
        while not done.wait(0.01):
            peak["MB"] = max(peak["MB"], (process.memory_info().rss - before) / 1e6)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peak
    finally:
        done.set()
        watcher.join()


def print_table(header, rows):
    """Print a Markdown table, each row as soon as it is ready."""
    print(f"\n| {' | '.join(header)} |\n|---|{'--:|' * (len(header) - 1)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_machine():
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
