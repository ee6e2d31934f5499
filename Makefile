PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test lint docs soak slurm paper bench

demo: .venv/.run
	$(BIN)/tsvr simulate -o demo
	$(BIN)/tsvr thin demo/synthetic*.nc -o demo/thinned.nc
	$(BIN)/tsvr plot demo/thinned.nc --input demo/synthetic*.nc -o demo/before-after.png

# Idle threads of the numerical libraries must sleep, or they spin on the other process's core.
test: .venv/.test
	OPENBLAS_THREAD_TIMEOUT=4 OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist worksteal

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.test
	$(BIN)/python -m zensical build --strict --clean

soak: .venv/.test
	$(BIN)/python -m benchmarks.trials.soak

slurm: .venv/.test
	$(BIN)/python -m benchmarks.trials.slurm

paper: .venv/.run
	$(BIN)/python -m benchmarks.quality.paper $(ASCAT)

bench: .venv/.bench
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.run: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/.test: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[test]'
	touch $@ .venv/.run

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) '.[test,bench]'
	touch $@ .venv/.test .venv/.run
