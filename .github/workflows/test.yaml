# Lint and the quick tests, on each push. Only actionlint has checked this file: it has never run on GitHub.
name: test

on:
  push:
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements*.txt
      - name: Keep the sandbox's tools and the release files
        uses: actions/cache@v5
        with:
          path: ~/.cache/knative-stack
          key: quick-${{ runner.os }}-${{ hashFiles('knative_stack/sandbox/tools.py', 'knative_stack/releases/*.json') }}
      - run: make lint
      - run: make test
