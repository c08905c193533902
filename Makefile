PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo stack test lint

demo: .venv/installed
	$(BIN)/wattkeep simulate demo

# The pipeline of docker/compose.yaml, on the servers that the tests use.
stack: .venv/installed-dev
	@$(BIN)/python -m tests.docker.stack

# Many tests wait on a real clock, so four processes pay even on two cores.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 4 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
