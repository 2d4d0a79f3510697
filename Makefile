PYTHON ?= python3
BIN := .venv/bin
# Most tests wait for a cluster rather than compute, so there are more workers than cores.
WORKERS ?= 4
# The tests start podgraft thousands of times, and without bytecode each start compiles it.
unexport PYTHONDONTWRITEBYTECODE

VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' src/podgraft/__init__.py)
DIST ?= dist
# The image's repository. The sidecar's has -sidecar after it, and the chart goes to charts/ beside it.
IMAGE ?= podgraft
STAGES ?= podgraft sidecar
PLATFORMS ?= linux/amd64 linux/arm64
BUILDAH ?= buildah
HELM ?= "$$($(BIN)/python -c 'from tests.support.programs import program; print(program("helm4"))')"

.PHONY: help demo test test-fast test-upgrade lint format bench constraints clean
.PHONY: release wheel chart images notes publish

help: ## list these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

demo: .venv/installed ## install podgraft into .venv and show a graft as a diff
	$(BIN)/podgraft render -g examples/demo/graft.yaml --diff examples/demo/app.yaml

test: .venv/installed-dev ## install what the tests need and run them; ARGS go to pytest
	$(BIN)/python -m tests.support prepare
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

test-fast: .venv/installed-dev ## run the tests that need no cluster, no root and no large download
	$(BIN)/pytest -n auto --maxprocesses $(WORKERS) --dist worksteal -m 'not heavy' $(ARGS)

test-upgrade: .venv/installed-dev ## test the upgrade from the release that is checked out in FROM
	$(if $(FROM),,$(error set FROM to a checkout of the previous release))
	PODGRAFT_TEST_UPGRADE_FROM="$(FROM)" PODGRAFT_TEST_NO_SKIPS=1 $(BIN)/pytest --timeout=1800 tests/upgrade $(ARGS)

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

release: notes wheel chart images ## build all that a release holds into dist/

notes: ## write this version's part of the changelog; fails if TAG is given and is not this version
	@test "$${TAG:-v$(VERSION)}" = "v$(VERSION)" || { echo "the tag is $$TAG, but the version is $(VERSION)" >&2; exit 1; }
	mkdir -p $(DIST)
	awk '/^## / { ours = $$2 == "$(VERSION)"; next } ours' CHANGELOG.md > $(DIST)/notes.md
	@test -s $(DIST)/notes.md || { echo "CHANGELOG.md has nothing under $(VERSION)" >&2; exit 1; }

wheel: | $(BIN)/pip ## build the wheel
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir $(DIST) .

chart: .venv/installed-dev ## package the chart, with IMAGE as its default image
	rm -rf $(DIST)/chart && mkdir -p $(DIST) && cp -RL charts/podgraft $(DIST)/chart
	sed 's|^  repository: podgraft$$|  repository: $(IMAGE)|' charts/podgraft/values.yaml > $(DIST)/chart/values.yaml
	$(HELM) package $(DIST)/chart --destination $(DIST)
	rm -r $(DIST)/chart

images: $(STAGES:%=image-%) ## build each image for PLATFORMS, as an OCI archive; BUILD_FLAGS go to buildah

# What follows "podgraft" in the name of a stage's image.
suffix_of = $(if $(filter podgraft,$1),,-$1)
list_of = localhost/podgraft$(call suffix_of,$1):$(VERSION)

image-%:
	mkdir -p $(DIST)
	@# A list that is left from an earlier build would keep its old images.
	$(BUILDAH) manifest rm $(call list_of,$*) 2>/dev/null || true
	for platform in $(PLATFORMS); do \
	  $(BUILDAH) build --layers --platform $$platform --target $* --manifest $(call list_of,$*) \
	    --label org.opencontainers.image.version=$(VERSION) $(BUILD_FLAGS) . || exit; \
	done
	$(BUILDAH) manifest push --all $(call list_of,$*) oci-archive:$(DIST)/podgraft$(call suffix_of,$*)-$(VERSION).oci.tar

# The chart is packaged again, since `make release` may have had another IMAGE.
publish: $(STAGES:%=push-%) chart ## push the images that `make release` built to IMAGE, and a chart that runs them
	$(HELM) push $(DIST)/podgraft-$(VERSION).tgz oci://$(dir $(IMAGE))charts

push-%:
	$(if $(findstring /,$(IMAGE)),,$(error set IMAGE to a repository, such as registry.example.com/team/podgraft))
	$(BUILDAH) manifest push --all $(call list_of,$*) docker://$(IMAGE)$(call suffix_of,$*):$(VERSION)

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
