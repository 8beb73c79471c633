# Every target does the set-up that it needs, on Debian, as root or through sudo.

PYTHON = /usr/bin/python3
BIN = .venv/bin
RELEASES = $(sort $(patsubst ovs-patches/%/series,%,$(wildcard ovs-patches/*/series)))

.PHONY: build demo fuzz soak lint clean packages test-packages
.PHONY: test test-clean test-ovs test-releases test-ryu test-slow
.NOTPARALLEL:

# Installs what is missing and builds the switch.  Leaves .venv/bin/evs.
build: packages .venv/.installed
	$(BIN)/evs build

# ARGS go to `evs demo`.
demo: build
	scripts/as-root $(BIN)/evs demo $(ARGS)

# ARGS go to pytest.
test: test-packages build
	$(BIN)/evs build --stock
	scripts/as-root $(BIN)/pytest $(ARGS)

test-ovs test-ryu test-slow: test-%: test-packages build
	scripts/as-root $(BIN)/pytest -m $* $(ARGS)

# Builds and tests each release of Open vSwitch that has patches.  ARGS go to pytest.
test-releases: test-packages .venv/.installed
	for release in $(RELEASES); do EVS_OVS_SOURCE=$$release $(MAKE) test || exit; done

# Runs the README's two commands on a clean Debian 12 and 13.  ARGS go to scripts/clean-root.
test-clean:
	for suite in bookworm trixie; do scripts/clean-root $(ARGS) $$suite make demo test || exit; done

# ARGS go to `python -m tests.soak`.
soak: test-packages build
	scripts/as-root $(BIN)/python -m tests.soak $(ARGS)

# ARGS go to `python -m tests.fuzz`.
fuzz: test-packages build
	$(BIN)/python -m tests.fuzz $(ARGS)

lint: packages .venv/.installed
	@evs_tools/install-packages lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	scripts/lint-c

# The built switches stay, in $EVS_CACHE or ~/.cache/evs.
clean:
	rm -rf .venv .hypothesis .mypy_cache .pytest_cache .ruff_cache

packages:
	@evs_tools/install-packages build

test-packages:
	@evs_tools/install-packages build test

.venv/.installed: pyproject.toml | packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
