PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lab lint benchmark

demo: .venv/installed
	@$(BIN)/judgekit demo

test: .venv/installed
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile $(ARGS)

quick: .venv/installed
	$(BIN)/pytest -n auto --maxprocesses 4 -m "not slow" $(ARGS)

lab: .venv/installed
	$(BIN)/judgekit lab -- $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/nbstripout --verify notebooks/*.ipynb

benchmark: .venv/installed
	for name in run scale_run scale release conversations keypress honesty gates; do $(BIN)/python -m tests.benchmarks.$$name || exit; done

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "judgekit needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
