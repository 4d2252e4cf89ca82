PYTHON ?= python3
BIN := .venv/bin
export PATH := $(PATH):/usr/sbin:/usr/local/sbin:/opt/homebrew/sbin

.PHONY: demo example test lint bench-setup mosquitto

demo: .venv/.base
	$(BIN)/streamsel demo

example: .venv/.base mosquitto
	$(BIN)/python examples/daemon.py

test: .venv/.dev .venv/oldest-river mosquitto
	$(BIN)/python -m compileall -q streamsel  # for the many daemons that the tests start
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal
	PYTHONPATH=.venv/oldest-river $(BIN)/pytest -q -m oldest_river tests/migrations

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench-setup: .venv/.base
	$(BIN)/pip install --quiet -e ".[bench]"

mosquitto:
	@scripts/install-mosquitto

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e ".[plot]"
	touch $@

.venv/.dev: .venv/.base
	$(BIN)/pip install --quiet -e ".[dev]"
	touch $@

.venv/oldest-river: | .venv/.base
	$(BIN)/pip install --quiet --no-deps --target $@ river==0.27.0
