PYTHON ?= python3
BIN := .venv/bin
# Most tests wait for a cluster rather than compute, so there are more workers than cores.
WORKERS ?= 4

.PHONY: help demo test test-fast lint format bench constraints clean

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 13

demo: .venv/installed ## install podgraft into .venv and show a graft as a diff
	$(BIN)/podgraft render -g examples/demo/graft.yaml --diff examples/demo/app.yaml

test: .venv/installed-dev ## install what the tests need and run them; ARGS go to pytest
	$(BIN)/python -m tests.support prepare
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

test-fast: .venv/installed-dev ## run the tests that need no cluster, no root and no large download
	$(BIN)/pytest -n auto --maxprocesses $(WORKERS) --dist worksteal -m 'not heavy' $(ARGS)

lint: .venv/installed-dev ## check style, types and the layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev ## mend what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

bench: .venv/installed-dev ## measure podgraft beside its peers; ARGS are topics, --quick or --tenfold
	$(BIN)/python -m bench $(ARGS)

constraints: ## pin the newest versions that pyproject.toml allows
	$(PYTHON) -m venv --clear build/newest
	@# With what the sidecar's image installs for barman, whose own version is in pyproject.toml.
	$(PYTHON) -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['dependency-groups']['barman'], sep='\n')" \
	  | grep -v '^barman' > build/barman.txt
	build/newest/bin/pip install --quiet --editable '.[cnpg,dev]' --requirement build/barman.txt
	{ head -n 1 constraints.txt; build/newest/bin/pip freeze --exclude-editable; } > build/constraints.txt
	mv build/constraints.txt constraints.txt

clean: ## remove .venv and build output, but not the cache of test programs
	rm -rf .venv build dist .mypy_cache .pytest_cache .ruff_cache .import_linter_cache .hypothesis

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info < (3, 11) and sys.exit("podgraft needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[cnpg,dev]'
	@touch .venv/installed $@
