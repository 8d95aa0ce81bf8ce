# Needs only Python 3.11+ and make. Each target installs what it needs into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
INSTALL := "$(BIN)/python" -m pip install --quiet --disable-pip-version-check --no-compile -c constraints.txt
RUN := PATH="$(BIN):$$PATH"
unexport PYTHONDONTWRITEBYTECODE  # or each process that a test starts would compile every library again

.PHONY: help demo test faults lint bench clean

help:
	@echo "make demo    run a service, drain nodes, show the stream, and run a workload"
	@echo "make test    run the tests (ARGS='-k drain' goes to pytest)"
	@echo "make faults  strike a loaded cluster, and check its promises (COUNT=500 SEED=1; BUG plants one)"
	@echo "make lint    check style, types and the direction of imports"
	@echo "make bench   measure speed against the targets (ARGS names benchmarks)"
	@echo "make clean   remove $(VENV) and caches"

demo: $(VENV)/.has-pilotage
	$(RUN) python examples/demo.py

test: $(VENV)/.has-test
	$(RUN) pytest -n 2 $(ARGS)

faults: COUNT ?= 500
faults: SEED ?= 1
faults: $(VENV)/.has-test
	$(RUN) python -m tests.faults --count $(COUNT) --seed $(SEED) $(if $(BUG),--bug $(BUG))

lint: $(VENV)/.has-lint
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

bench: $(VENV)/.has-bench
	$(RUN) python -m benchmarks $(ARGS)

clean:
	rm -rf "$(VENV)" dist .hypothesis .*_cache

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Pilotage needs Python 3.11 or later: set PYTHON=...")'
	$(PYTHON) -m venv "$(VENV)"

$(VENV)/.has-pilotage: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(INSTALL) -e .
	@touch $@

$(VENV)/.has-test $(VENV)/.has-lint $(VENV)/.has-bench: $(VENV)/.has-%: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(INSTALL) -e ".[$*]"
	@touch $@ $(VENV)/.has-pilotage
