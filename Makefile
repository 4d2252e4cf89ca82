PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench-setup mosquitto

demo: .venv/.base
	$(BIN)/streamsel demo

test: .venv/.dev
	$(BIN)/pytest -q -n 2

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-setup: .venv/.base
	$(BIN)/pip install --quiet -e ".[bench]"

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e .
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@
