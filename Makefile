PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The cross-checks that between them run the engines' kernels.
ENGINE_TESTS := $(addprefix tests/crosscheck/test_,$(addsuffix .py, \
	chain_engine chain_moves durations_exact network_inference gibbs_sampler hmm_enumeration hmm_hmmlearn \
	emission_widths gaussian_gaps crf_inference crf_learning tagger_exact \
	network_learning))
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

.PHONY: run test test-bounds test-avx2 test-floors lint bench clean

run: $(VENV)/installed-base
	$(BIN)/pgm-suite solve --report report.html

test: $(VENV)/installed-test
	$(PYTEST)

# With every index in every kernel checked.
test-bounds: $(VENV)/installed-test
	NUMBA_BOUNDSCHECK=1 $(PYTEST) $(ENGINE_TESTS)

# Compiled without AVX-512, where some kernels take other branches.
test-avx2: $(VENV)/installed-test
ifeq ($(shell uname -m),x86_64)
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=-avx512f $(PYTEST) tests/core/test_simd.py $(ENGINE_TESTS)
else
	@echo "Skipped: this is not an x86-64 machine."
endif

# With the oldest release of each dependency that pyproject.toml allows.
test-floors:
	$(MAKE) build/floors/installed-test VENV=build/floors
	sed -n 's/.*"\([a-z][a-z0-9-]*\)>=\([0-9.]*\).*/\1==\2/p' pyproject.toml | grep -v -e ^setuptools -e ^pyagrum > build/floors.txt
	build/floors/bin/python -m pip install --quiet --requirement build/floors.txt
	$(MAKE) test VENV=build/floors

lint: $(VENV)/installed-test $(VENV)/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/installed/pgm_suite
	ln -sfn ../../../problems ../../../data build/installed/pgm_suite
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/installed-test $(VENV)/installed-peers
	$(BIN)/python -m benchmarks

clean:
	rm -rf $(VENV) build dist *.egg-info report.html

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
