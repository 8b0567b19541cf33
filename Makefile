# Every target makes its own environment from python3.
PYTHON ?= python3
BIN := .venv/bin
BENCH := .venv-bench/bin

.PHONY: demo test test-torch lint docs bench

demo: .venv/.package
	$(BIN)/elmwood demo

test: .venv/.test
	$(BIN)/pytest -q --numprocesses 2

# PyTorch is a large download, so its tests have a target of their own.
test-torch: .venv/.test
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/pytest -q tests/core/test_devices.py

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.docs
	$(BIN)/mkdocs build --strict

bench: .venv-bench/.peers
	$(BENCH)/python benchmarks/speed.py

# pip reads dependency groups from version 25.1 on.
%/.package: pyproject.toml
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet "pip>=25.1"
	$*/bin/python -m pip install --quiet --editable .
	touch $@

.venv/.test .venv/.lint .venv/.docs: .venv/.%: .venv/.package
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# The other ELM packages pin versions that no longer install, so their needs are listed in ours.
.venv-bench/.peers: .venv-bench/.package
	$(BENCH)/python -m pip install --quiet --group bench
	$(BENCH)/python -m pip install --quiet --no-deps hpelm==1.0.10 pyoselm==1.2.0 scikit-elm==0.21a0
	touch $@

.PRECIOUS: %/.package
