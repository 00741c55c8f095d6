name: knative-stack
description: Knative, one stack per cluster
runtime:
  name: python
  options:
    virtualenv: .venv
options:
  # Without a refresh, Pulumi would not undo drift that the gate reported.
  refresh: always
