config:
  knative-stack:cluster:
    context: production
  knative-stack:manifests: [apps/overlays/production]
