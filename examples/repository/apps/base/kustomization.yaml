apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources:
  - namespace.yaml
  - web.yaml
  - report.yaml
configMapGenerator:
  # Its name ends in a hash of its data, so a changed setting makes a new revision.
  - name: settings
    literals: [CURRENCY=EUR]
configurations:
  - references.yaml
