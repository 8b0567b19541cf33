"""Keeps tests and examples from depending on data that a developer happens to have."""

import pytest


@pytest.fixture(autouse=True)
def _no_data_folder(monkeypatch):
    monkeypatch.delenv("ELMWOOD_DATA", raising=False)
