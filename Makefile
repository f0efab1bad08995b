PYTHON ?= python3
BIN := .venv/bin
LOWEST ?= .venv-lowest
UV := $(LOWEST)/uv/bin/uv

.PHONY: demo test fuzz test-lowest lowest-test lowest-onnx

demo: .venv/.installed
	$(BIN)/backfold demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

fuzz: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python tests/fuzz.py --cases 10000
	OMP_NUM_THREADS=1 $(BIN)/python tests/fuzz_tables.py --cases 10000

# Export needs a newer PyTorch than the rest, so it has an environment of its own.
test-lowest: lowest-test lowest-onnx
	OMP_NUM_THREADS=1 $(LOWEST)/test/bin/pytest -n 2 --dist loadfile -k "not export.md"
	OMP_NUM_THREADS=1 $(LOWEST)/onnx/bin/pytest tests/export tests/surrogates tests/spaces tests/test_docs.py -k export

lowest-test lowest-onnx: lowest-%: | $(UV)
	$(UV) venv --quiet --clear --python $(LOWEST)/uv/bin/python $(LOWEST)/$*
	$(UV) pip install --python $(LOWEST)/$* --resolution lowest-direct -r pyproject.toml --extra test --extra $* -e .

$(UV):
	$(PYTHON) -m venv $(LOWEST)/uv
	$(LOWEST)/uv/bin/pip install --quiet uv

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	touch $@ .venv/.installed
