# kustomize does not know where a Knative Service names a ConfigMap or a Secret, and would not put the hash there.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - {group: serving.knative.dev, kind: Service, path: spec/template/spec/containers/envFrom/configMapRef/name}
      - {group: serving.knative.dev, kind: Service, path: spec/template/spec/containers/env/valueFrom/configMapKeyRef/name}
      - {group: serving.knative.dev, kind: Service, path: spec/template/spec/volumes/configMap/name}
  - kind: Secret
    fieldSpecs:
      - {group: serving.knative.dev, kind: Service, path: spec/template/spec/containers/envFrom/secretRef/name}
      - {group: serving.knative.dev, kind: Service, path: spec/template/spec/containers/env/valueFrom/secretKeyRef/name}
      - {group: serving.knative.dev, kind: Service, path: spec/template/spec/volumes/secret/secretName}
