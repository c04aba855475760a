PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
INSTALLED := .venv/.installed
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist worksteal

.PHONY: run test test-long test-all lint benchmarks benchmarks-tiny install

# The slowest tiny runs come first, so that both cores end together.
BENCHMARKS ?= pipeline discovery repair shifts kills scaling passes 'detection nih' scanners abduction cases own_model \
	new_site acquisition background perturbations selection training verdicts tables data monitor browser \
	regressions growth stopping intervals
BENCHMARK := PYTHONPATH=tests$${PYTHONPATH:+:$$PYTHONPATH} $(BIN)/python
TINY_JOBS ?= 2

run: $(INSTALLED)
	$(BIN)/snakemake --cores $(CORES)

test: $(INSTALLED)
	$(PYTEST) -m 'not (long or slow)'

test-long: $(INSTALLED)
	$(PYTEST) -m 'long and not slow'

test-all: $(INSTALLED)
	$(PYTEST)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

benchmarks: BENCHMARKS += 'detection ham10000'
benchmarks: $(INSTALLED)
	@missed=; for benchmark in $(BENCHMARKS); do \
		set -- $$benchmark; script=$$1; shift; \
		$(BENCHMARK) benchmarks/$$script.py "$$@" || missed="$$missed $$benchmark;"; \
	done; $(BIN)/python docs/figures.py; test -z "$$missed" || { echo "Missed or failed:$$missed"; exit 1; }

# Each run's output goes to a file, which is shown if it fails.
benchmarks-tiny: BENCHMARKS += 'acquisition --whole'
benchmarks-tiny: $(INSTALLED)
	@printf '%s\n' $(BENCHMARKS) | OMP_NUM_THREADS=1 xargs -L 1 -P $(TINY_JOBS) sh -c ' \
		log=$$(mktemp); start=$$(date +%s); \
		$(BENCHMARK) benchmarks/$$0.py "$$@" --tiny >$$log 2>&1; status=$$?; \
		if [ $$status = 0 ]; then grep ^Skipped $$log; outcome=ok; else cat $$log; outcome=FAILED; fi; \
		rm $$log; echo $$outcome: $$0 "$$@" in $$(($$(date +%s) - start)) s; [ $$status = 0 ]'

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed. Name one with: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --no-compile --editable '.[dev]'
	@# pip would compile on one core. Some packages ship files that are no valid Python.
	$(BIN)/python -m compileall -qq -j 0 -x '/tests/' .venv/lib src >/dev/null 2>&1 || true
	touch $@
