# One small node that has other work to do, and no load balancer.
config:
  knative-stack:cluster:
    context: edge
  knative-stack:version: v1.23.0
  knative-stack:gateway:
    serviceType: NodePort
    nodePorts: {http: 30080, https: 30443}
  knative-stack:workloads:
    default:
      requests: {cpu: 30m}
      # A target is a share of the request, so a small request needs a large one.
      targetCpuUtilization: 800
      maxReplicas: 2
      disruptionBudget: {maxUnavailable: 1}
  knative-stack:capacity:
    reserve: {cpu: 500m, memory: 512Mi}
  knative-stack:configMaps:
    config-domain: {apps.example.com: ""}
  knative-stack:services:
    default/hello:
      image: dev.local/hello
      maxScale: 2
