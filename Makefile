PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
EXTRAS := .venv/.extras

.PHONY: setup demo test-fast test test-slow test-all lint benchmark example

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[dev,benchmarks,dask]'
	touch $@

# Only the slow tests need these. pip, unlike uv, follows a pip.conf that points to a CPU build of torch.
$(EXTRAS): $(READY)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[iree]'
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt torch==2.13.0
	touch $@

# The demo is meant to find a regression, which is exit 1. Any other error still fails.
demo: $(READY)
	$(BIN)/compare-perf --ref configs/cfg_a.yaml --target configs/cfg_b.yaml || test $$? -eq 1

test-fast: $(READY)
	$(BIN)/python -m pytest -m 'pure and not slow'

test: $(READY)
	$(BIN)/python -m pytest -m 'not slow'

test-slow: $(EXTRAS)
	$(BIN)/python -m pytest -m slow

test-all: test test-slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs hyperfine on PATH. It goes on where it was stopped, and rewrites docs/benchmarks.md.
benchmark: $(READY)
	$(BIN)/python -m benchmarks

# Renders reports/example and the README's output again. MEASURE=1 runs the demo for them first.
example: $(READY)
	$(BIN)/python docs/make_example.py $(if $(MEASURE),--measure)
