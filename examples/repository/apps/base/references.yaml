# kustomize does not know where a Knative Service names a ConfigMap, and would not put the hash there.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - group: serving.knative.dev
        kind: Service
        path: spec/template/spec/containers/envFrom/configMapRef/name
