"""Threaded OpenBLAS overruns a buffer in very wide symmetric products."""

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from elmwood._core.backends.backend import Backend
from elmwood._core.linalg import factors
from elmwood._utils import blas


@pytest.mark.slow
def test_a_symmetric_product_of_16_000_rows_does_not_overrun_the_buffers_of_openblas():
    with threadpool_limits(2, "blas"):
        products = Backend().inner_products(np.ones((16_000, 800)))
    assert products.min() == products.max() == 800


@pytest.mark.parametrize(("allowed", "size", "used"), [(2, 2800, 2), (2, 2900, 1), (4, 2900, 4)])
def test_a_factor_too_wide_for_its_threads_gets_one(monkeypatch, allowed, size, used):
    def openblas_threads():
        return {e["num_threads"] for e in threadpool_info() if e["internal_api"] == "openblas"}

    if not openblas_threads():
        pytest.skip("the limit is OpenBLAS's")
    seen = []
    monkeypatch.setattr(blas, "_SYRK_COLUMNS", 2000)
    monkeypatch.setattr(factors, "factor_in_place", lambda _: seen.append(openblas_threads()))
    with threadpool_limits(allowed, "blas"):
        Backend().cholesky(np.eye(size))
        assert (seen, openblas_threads()) == ([{used}], {allowed})
