PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

.DEFAULT_GOAL := setup
.PHONY: help setup demo test e2e installed live lint bench

help:  ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / {printf "make %-10s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

setup: .venv/.complete  ## Create .venv, and install every tool
	$(BIN)/knative-stack sandbox tools

demo: .venv/.sandbox  ## Install, adopt and approve on a sandbox
	$(BIN)/python -u -m harness.demo

test: .venv/.complete  ## Run the unit tests, and those that need only an API server
	$(BIN)/pytest tests/unit tests/cluster -n 2 --dist loadfile

e2e: setup  ## Run the tests that use the real Pulumi, its provider and Knative's webhook
	$(BIN)/pytest tests/e2e -n 2 --dist loadfile --no-loadscope-reorder --durations=10

installed: setup  ## Test the installed package, the examples and the commands in the manual
	$(BIN)/pytest tests/installed -n 2 --dist loadfile --durations=10

live: setup  ## Run the tests that serve requests, on the disposable cluster that LIVE_CONTEXT names; see docs/testing.md
	$(BIN)/pytest tests/live -s --durations=10

lint: .venv/.complete  ## Check the style, the types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p knative_stack -p harness -p benchmarks
	$(BIN)/mypy __main__.py
	$(BIN)/lint-imports --no-logo

bench: setup  ## Measure time and memory, and compare them with kubectl
	$(BIN)/python -u -m benchmarks.run
	$(BIN)/python -u -m benchmarks.install
	$(BIN)/python -u -m benchmarks.growth

# The demo does not wait for the tools that only tests need.
.venv/.sandbox: requirements.txt requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) -r requirements.txt -c requirements-dev.txt -e '.[sandbox]'
	touch $@

.venv/.complete: .venv/.sandbox
	$(INSTALL) -r requirements-dev.txt
	touch $@
