apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - name: dev.local/shop
    newTag: v1  # CI ships here first.
configMapGenerator:
  - name: settings
    behavior: merge
    literals: [PAYMENTS=test]
