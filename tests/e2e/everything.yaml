# Every setting at once. The test adds cluster, version and approval.
kubernetesMinVersion: v1.33.0
gateway:
  serviceType: LoadBalancer
  image: docker.io/envoyproxy/envoy:v1.37-latest@sha256:d9b4a70739d92b3e28cd407f106b0e90d55df453d7d87773efd22b4429777fe8
  nodePorts: {http: 30080, https: 30443}
  loadBalancerIP: 192.0.2.7
  annotations: {example.com/pool: public}
workloads:
  default:
    labels: {team: platform}
    annotations: {example.com/scrape: true}
    priorityClassName: knative
    nodeSelector: {kubernetes.io/os: linux}
    disruptionBudget: {maxUnavailable: 1}
  activator:
    requests: {cpu: 0.05, memory: 64Mi}
    limits: {memory: 1Gi}
    env: {GOGC: 200, EMPTY: "", NODE: {fieldRef: {fieldPath: spec.nodeName}}}
    replicas: 2
    maxReplicas: 4
    targetCpuUtilization: 400
    tolerations: ["Key=dedicated,Operator=Equal,Value=knative,Effect=NoExecute,TolerationSeconds=60"]
    nodeAffinity: ["Key=zone,Operator=NotIn,Values=far", "Type=Preferred,Weight=3,Key=zone,Operator=Exists"]
    topologySpreadConstraints: [{topologyKey: kubernetes.io/hostname}]
  autoscaler:
    replicas: 2
    disruptionBudget: {minAvailable: 50%}
  net-kourier-controller:
    containers:
      controller: {requests: {cpu: 30m}}
configMaps:
  config-autoscaler: {enable-scale-to-zero: false, max-scale: 10, max-scale-limit: 20}
  config-defaults: {revision-cpu-request: 20m, revision-timeout-seconds: 200}
  config-domain: {apps.example.com: ""}
registry:
  mirror: registry.example.com/knative
  overrides: {webhook: own.example.com/webhook:1}
  pullSecrets: [mirror]
  ca: {configMap: registry-ca}
placement:
  tolerations: [{key: spot, operator: Exists}]
  nodeAffinity: [{key: kubernetes.io/hostname, operator: NotIn, values: [node-9]}]
  enforce: admissionPolicy
services:
  shop/full:
    image: dev.local/full
    command: [/app]
    args: [--port, 9000]
    port: 9000
    env:
      MODE: live
      PASSWORD: {secretKeyRef: {name: db, key: password}}
      COLOUR: {configMapKeyRef: {name: look, key: colour, optional: true}}
    requests: {cpu: 10m}
    limits: {memory: 128Mi}
    minScale: 1
    maxScale: 3
    concurrency: 5
    timeoutSeconds: 60
    serviceAccount: shop
    pullSecrets: [mirror]
    labels: {team: shop}
    annotations: {autoscaling.knative.dev/target: 4, example.com/owner: shop}
    nodeSelector: kubernetes.io/os=linux
    tolerations: [{key: web, operator: Exists}]
    nodeAffinity: [{key: zone, operator: DoesNotExist}]
    revision: full-blue
    traffic: [{revision: full-blue, percent: 90, tag: blue}, {percent: 10}]
  default/inside:
    image: dev.local/inside
    visibility: cluster-local
manifests: [extra.yaml]
patches:
  - target: Deployment/knative-serving/webhook
    patch: {spec: {revisionHistoryLimit: 3, template: {spec: {containers: [{name: webhook, livenessProbe: {periodSeconds: 7}}]}}}}
  - target: Service/default/inside
    patch: {spec: {template: {spec: {containers: [{name: user-container, workingDir: /srv}]}}}}
  - target: Namespace/kourier-system
    patch: {metadata: {labels: {example.com/mesh: "off"}}}
capacity:
  reserve: {cpu: 500m}
