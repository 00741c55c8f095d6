# A cluster, and a checkout, with no way out. Beforehand, on a machine that has one:
#   knative-stack releases pull --vendor    and commit vendor/
#   knative-stack images                    and copy each image from the first name to the second
config:
  knative-stack:cluster:
    context: vault
  knative-stack:version: v1.23.0
  knative-stack:gateway:
    serviceType: ClusterIP
    image: docker.io/envoyproxy/envoy:v1.37-latest@sha256:d9b4a70739d92b3e28cd407f106b0e90d55df453d7d87773efd22b4429777fe8
  knative-stack:registry:
    mirror: registry.example.com/knative
    pullSecrets: [mirror]  # Create it in knative-serving and in kourier-system.
    ca: {configMap: registry-ca}
  knative-stack:manifests: [registry-ca.yaml]
