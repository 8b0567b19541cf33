# Every target makes its own environment from python3.
PYTHON ?= python3
BIN := .venv/bin
BENCH := .venv-bench/bin
NATIVE := src/elmwood/_native
KERNELS := $(filter-out %/module.c,$(wildcard $(NATIVE)/*.c))
C_SOURCE := $(wildcard $(NATIVE)/*.[ch])
STRICT := -O3 -ffp-contract=fast -Wall -Wextra -Wshadow -Werror -I$(NATIVE)
SANITIZE := -g -fsanitize=address,undefined -fno-sanitize-recover=all
PYTHON_HEADERS = -I$(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_path('include'))")
# Two processes, each with a pool of BLAS threads, would spin against each other.
PYTEST = OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2
# These import ONNX Runtime and imbalanced-learn, which the group test-newest leaves out.
NOT_NEWEST := tests/io/test_export.py tests/models/markov/test_markov.py docs/examples.md \
	docs/model-files.md src/elmwood/_io/onnx/model.py tests/models/table/test_routes.py \
	tests/core/test_quantiles.py tests/cli/test_pricing.py
# A quick way through every library: readers, frames, files, graphs, pictures and Dask.
FLOOR_TESTS := tests/io/test_reader.py tests/io/test_export.py tests/io/test_sql.py tests/cli/test_pricing.py \
	tests/compatibility tests/models/table \
	tests/models/elm/test_dask.py tests/test_rough_input.py tests/test_plot.py -k "not cluster"

.PHONY: demo test test-slow test-numpy test-newest test-floors test-sanitized test-neon test-torch test-postgres test-package lint docs bench

demo: .venv/.package
	$(BIN)/elmwood demo

test: .venv/.test
	$(PYTEST) -m "not slow"

# The other instruction sets, clusters, fresh processes and long runs; then threads, unhindered.
test-slow: .venv/.test
	$(PYTEST) -m slow
	$(BIN)/pytest -q tests/core/test_threads.py

test-numpy: .venv/.test
	ELMWOOD_BACKEND=numpy $(PYTEST) $(TESTS)

# Give PYTHON the newest release. The NumPy backend is the one that leans most on the libraries.
test-newest: BIN := .venv-newest/bin
test-newest: .venv-newest/.package
	$(BIN)/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable . --group test-newest
	ELMWOOD_BACKEND=numpy $(PYTEST) -W error $(addprefix --ignore=,$(NOT_NEWEST))

test-floors: BIN := .venv-floors/bin
test-floors: .venv-floors/.floors
	$(PYTEST) $(FLOOR_TESTS)

# The sanitizers get a copy of the package, so that the one in src stays as it is.
test-sanitized: .venv/.test
	rm -rf build/sanitized && mkdir -p build/sanitized && cp -r src/elmwood build/sanitized
	gcc $(STRICT) $(SANITIZE) $(PYTHON_HEADERS) -shared -fPIC $(NATIVE)/*.c \
		-o build/sanitized/elmwood/_native/_kernels.abi3.so
	LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONPATH=build/sanitized $(BIN)/pytest -q -s tests/native

# Needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
test-neon:
	mkdir -p build
	aarch64-linux-gnu-gcc $(STRICT) -static tests/native/check_kernels.c $(KERNELS) -lm -o build/neon
	qemu-aarch64 build/neon

# Needs Debian's postgresql, whose pg_virtualenv starts a server for one command.
test-postgres: .venv/.test
	ELMWOOD_TEST_POSTGRES=1 pg_virtualenv $(BIN)/pytest -q tests/io/test_sql.py -k postgres

test-package:
	PYTHON=$(PYTHON) tests/check_package.sh

# PyTorch is a large download, so its tests have a target of their own.
test-torch: .venv/.test
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/pytest -q tests/core/test_devices.py

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	mkdir -p build
	$(CC) $(STRICT) $(PYTHON_HEADERS) -shared -fPIC $(NATIVE)/*.c -o build/strict.so

docs: .venv/.docs
	$(BIN)/mkdocs build --strict

bench: .venv-bench/.peers
	$(BENCH)/python benchmarks/speed.py

# pip reads dependency groups from version 25.1 on.
%/.package: pyproject.toml setup.py $(C_SOURCE)
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet "pip>=25.1"
	$*/bin/python -m pip install --quiet --editable .
	touch $@

.venv/.test .venv/.lint .venv/.docs: .venv/.%: .venv/.package
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# pip cannot choose the oldest versions. The tests' own tools must then leave those as they are.
.venv-floors/.floors: pyproject.toml setup.py $(C_SOURCE)
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet uv
	$(@D)/bin/uv pip install --quiet --python $(@D) --resolution lowest-direct --editable ".[dask,onnx,plot]"
	$(@D)/bin/uv pip freeze --quiet --python $(@D) --exclude-editable > $(@D)/floors.txt
	$(@D)/bin/uv pip install --quiet --python $(@D) --constraint $(@D)/floors.txt --group test
	touch $@

# The other ELM packages pin versions that no longer install, so their needs are listed in ours.
.venv-bench/.peers: .venv-bench/.package
	$(BENCH)/python -m pip install --quiet --group bench
	$(BENCH)/python -m pip install --quiet --no-deps hpelm==1.0.10 pyoselm==1.2.0 scikit-elm==0.21a0
	touch $@

.PRECIOUS: %/.package
