# Every target does the set-up that it needs, on Debian, as root or through sudo.

PYTHON = /usr/bin/python3
BIN = .venv/bin

.PHONY: build demo fuzz test test-ovs test-ryu test-slow lint clean packages test-packages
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

# ARGS go to `python -m tests.fuzz`.
fuzz: test-packages build
	$(BIN)/python -m tests.fuzz $(ARGS)

lint: packages .venv/.installed
	@scripts/install-packages lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	scripts/lint-c

# The built switches stay, in $EVS_CACHE or ~/.cache/evs.
clean:
	rm -rf .venv .hypothesis .mypy_cache .pytest_cache .ruff_cache

packages:
	@scripts/install-packages build

test-packages:
	@scripts/install-packages build test

.venv/.installed: pyproject.toml | packages
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@
