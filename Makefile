PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile
# Python compiles and keeps the few modules that are used, which is much quicker than pip compiling them all.
INSTALL := $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
# For mypy alone, which takes five times as long on the type stubs of NumPy 2.6.
STUBS := numpy==2.5.5

.PHONY: demo test test-slow fuzz

demo: .venv/.installed
	$(BIN)/backfold demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=.venv/stubs $(BIN)/mypy --num-workers 2
	$(PYTEST) -m "not slow"

test-slow: .venv/.installed-dev
	$(PYTEST) -m slow

fuzz: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python tests/fuzz.py --cases 10000
	OMP_NUM_THREADS=1 $(BIN)/python tests/fuzz_tables.py --cases 10000

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt -e .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -c constraints.txt -e ".[dev]"
	$(INSTALL) --no-deps --upgrade --target .venv/stubs $(STUBS)
	touch $@ .venv/.installed
