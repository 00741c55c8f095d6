# Copy to .github/workflows/. Each night it checks every stack, and fails on drift, on anything that is not ready, on any
# warning, and on an emergency that no approver has countersigned. GitHub then mails the failure.
name: knative-nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m venv .venv && .venv/bin/pip install -r requirements.txt
      - name: Verify every stack
        env:
          # It has each stack's context, for the role in docs/read-only-role.yaml.
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG_READER }}
        run: |
          printenv KUBECONFIG_TEXT > "$RUNNER_TEMP/kubeconfig"
          export KUBECONFIG="$RUNNER_TEMP/kubeconfig"
          .venv/bin/knative-stack verify --all --strict --wait 120
