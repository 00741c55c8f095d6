apiVersion: eventing.knative.dev/v1
kind: Broker
metadata: {name: main, namespace: default}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata: {name: display, namespace: default}
spec:
  broker: main
  subscriber:
    ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: display}
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata: {name: minute, namespace: default}
spec:
  schedule: "* * * * *"
  sink:
    ref: {apiVersion: eventing.knative.dev/v1, kind: Broker, name: main}
