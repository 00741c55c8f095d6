# Serving and Eventing, with a Service that logs each event of a Broker. docs/eventing.md goes through it.
config:
  knative-stack:cluster: {context: events}
  knative-stack:version: v1.23.0
  knative-stack:eventing:
    version: v1.23.0
    addons: [inMemoryChannel, channelBroker]
  knative-stack:services:
    default/display:
      image: gcr.io/knative-releases/knative.dev/eventing/cmd/event_display:latest
      minScale: 1
  knative-stack:manifests: [events.yaml]
