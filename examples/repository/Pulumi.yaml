# A team's repository, with a kustomize overlay for each cluster. docs/production.md walks through it.
name: knative-stack
description: A shop on Knative, as a base with two overlays
runtime:
  name: python
  options:
    virtualenv: .venv
options:
  # Without a refresh, Pulumi would not undo drift that the gate reported.
  refresh: always

config:
  knative-stack:version: v1.23.0
