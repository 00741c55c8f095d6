apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../base
images:
  - name: dev.local/shop
    newTag: v1  # Promoted from staging.
configMapGenerator:
  - name: settings
    behavior: merge
    literals: [PAYMENTS=live]
patches:
  - target: {kind: PersistentVolumeClaim, name: reports}
    patch: |
      - {op: replace, path: /spec/resources/requests/storage, value: 20Gi}
