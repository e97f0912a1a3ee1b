PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: run install test docs bench

run: .venv/core
	$(BIN)/python experiments/cartpole.py

install: .venv/core

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2

docs: .venv/dev
	$(BIN)/mkdocs build --strict

# The peers need an older Gymnasium, so they get an environment of their own.
bench: .venv/dev .venv-peers/installed
	$(BIN)/python -m benchmarks.run --peers .venv-peers/bin/python $(SUITES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --editable ".[dev]"
	touch .venv/core $@

.venv-peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement benchmarks/peers.txt
	touch $@
