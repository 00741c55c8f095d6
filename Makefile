PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check

.PHONY: setup demo test e2e installed live lint bench

setup: .venv/.complete  ## Create .venv and get every tool
	$(BIN)/knative-stack sandbox tools

demo: .venv/.sandbox  ## Install, adopt and approve on a sandbox
	$(BIN)/python -u -m harness.demo

test: .venv/.complete  ## The quick tests
	$(BIN)/pytest tests/unit tests/cluster -n 2 --dist loadfile

e2e: setup  ## With the real Pulumi, provider and Knative webhook
	$(BIN)/pytest tests/e2e -n 2 --dist loadfile --durations=10

installed: setup  ## The wheel, the git URL, the examples and the manual
	$(BIN)/pytest tests/installed -n 2 --dist loadfile --durations=10

live: setup  ## On the disposable cluster that LIVE_CONTEXT names; see docs/testing.md
	$(BIN)/pytest tests/live -s --durations=10

lint: .venv/.complete
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p knative_stack -p harness -p benchmarks
	$(BIN)/mypy __main__.py
	$(BIN)/lint-imports --no-logo

bench: setup  ## Time and memory, against kubectl
	$(BIN)/python -u -m benchmarks.run
	$(BIN)/python -u -m benchmarks.growth

# The demo does not wait for the tools that only tests need.
.venv/.sandbox: requirements.txt requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) -r requirements.txt -c requirements-dev.txt -e '.[sandbox]'
	touch $@

.venv/.complete: .venv/.sandbox
	$(INSTALL) -r requirements-dev.txt
	touch $@
