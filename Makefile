PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo stack test test-gpu test-netbox lint bench

demo: .venv/installed
	$(BIN)/wattkeep simulate demo

# The pipeline of docker/compose.yaml, on the servers that the tests use.
stack: .venv/installed-dev
	@$(BIN)/python -m tests.docker.stack

# Many tests wait on a real clock, so four processes pay even on two cores.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder -m "not alone"
	$(BIN)/pytest -m alone tests/faults

# What only a real GPU can show. It changes no setting of the GPU.
test-gpu: .venv/installed-dev
	$(BIN)/pip install --quiet --editable '.[torch]'
	$(BIN)/wattkeep smooth-test
	$(BIN)/pytest tests/training/test_on_a_gpu.py

# The import against a real NetBox. It needs micromamba, and ten minutes the first time.
test-netbox: .venv/installed-dev
	$(BIN)/pytest --timeout 3600 tests/cli/on_real_netbox.py

# Every speed target, with its baseline. PARTS="kernels live" chooses some.
bench: .venv/installed-dev
	$(BIN)/python -m benchmarks.speed $(PARTS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	@echo Installing into .venv, which takes a minute or two.
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
