PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs lint lowest test

demo: .venv/.installed
	$(BIN)/isoscape demo -o demo --overwrite

docs: .venv/.installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs site

lowest:
	$(PYTHON) -m benchmarks.tutorials.lowest

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

test: .venv/.installed-dev
	$(MAKE) --jobs 2 docs lint
	$(BIN)/pytest -n auto --dist loadfile

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]"
	touch $@ .venv/.installed
