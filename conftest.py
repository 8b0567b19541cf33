"""Keeps tests and examples from depending on data that a developer happens to have."""

from importlib.util import find_spec

import pytest

# Looking for examples imports every module, and this one needs its extra.
collect_ignore = [] if find_spec("torch") else ["src/elmwood/_core/backends/pytorch.py"]


@pytest.fixture(autouse=True)
def _no_data_folder(monkeypatch):
    monkeypatch.delenv("ELMWOOD_DATA", raising=False)
