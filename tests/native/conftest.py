import pytest

from elmwood._core.backends.native import native_backend
from elmwood._native import PANELS

USUAL = next(iter(PANELS), None)  # the processor's best


@pytest.fixture(params=[pytest.param(k, marks=[pytest.mark.slow] * (k != USUAL)) for k in PANELS])
def native(request, monkeypatch):
    """Each instruction set of this processor in turn, used for problems of any size."""
    monkeypatch.setenv("ELMWOOD_BACKEND", request.param)
    monkeypatch.setattr("elmwood._core.ridge.solve._SMALL_PROBLEM", 0)
    return native_backend(request.param)
