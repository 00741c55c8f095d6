config:
  knative-stack:cluster:
    context: staging
  knative-stack:manifests: [apps/overlays/staging]
