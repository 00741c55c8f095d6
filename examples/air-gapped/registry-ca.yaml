apiVersion: v1
kind: ConfigMap
metadata:
  name: registry-ca
  namespace: knative-serving
data:
  ca.crt: Put your registry's CA certificate here, in PEM.
