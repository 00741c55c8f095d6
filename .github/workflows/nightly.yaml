# The slow tests, each night. Only actionlint has checked this file: it has never run on GitHub.
name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  slow:
    name: make ${{ matrix.target }}
    strategy:
      fail-fast: false
      matrix:
        target: [e2e, installed, live]
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # One test runs the first release's code.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: requirements*.txt
      - name: Keep the sandbox's tools and the release files
        uses: actions/cache@v5
        with:
          path: ~/.cache/knative-stack
          key: slow-${{ runner.os }}-${{ hashFiles('knative_stack/sandbox/tools.py', 'knative_stack/sandbox/**/go.sum', 'knative_stack/releases/*.json') }}
      - name: Start a cluster whose containers run
        if: matrix.target == 'live'
        uses: helm/kind-action@v1
        with:
          cluster_name: live
          version: v0.30.0
          # Knative 1.22 and 1.23 need Kubernetes 1.34.
          node_image: kindest/node:v1.34.0
      - run: make "$TARGET"
        env:
          TARGET: ${{ matrix.target }}
          LIVE_CONTEXT: kind-live
