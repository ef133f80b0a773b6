# With attune-policy.yaml, every field of release 0.1.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata: {name: api, namespace: default}
spec:
  targetRef: {kind: Deployment, name: api}
  metricsSource:
    vpa: {name: api, namespace: default}
  cpu: {throttlingTargetPercent: "2.5", maxIncreasePercent: 200}
  memory: {maxChangePercent: 20, maxDecreasePercent: 10}
  guard:
    throttling: Report
    cpuContention: Grow
    memoryPressure: Grow
    oomKill: Grow
    brake: true
    stepBackAfter: 2h
    thresholds:
      throttlingPercent: 11
      cpuContentionPercent: 12
      memoryPressurePercent: 13
      memoryNearLimitPercent: 84
  containers:
    - name: proxy
      cpu: {minAllowed: 20m, maxAllowed: 500m}
      memory: {maxAllowed: 256Mi}
      guard: {oomKill: Report, brake: false}
  updateStrategy: {type: Auto, allowContainerRestart: true, resizeMethod: InPlaceOnly}
---
apiVersion: headroom.dev/v1alpha1
kind: SizingDefaults
metadata: {name: team, namespace: default}
spec:
  metricsSource:
    prometheus:
      address: https://thanos.example.com
      tls: {ca: "-----BEGIN CERTIFICATE-----"}
  updateStrategy: {type: OneShot, cooldown: 3h}
  costPricing: {cpuPerCoreHour: "0.05", memoryPerGiBHour: "0.006"}
---
apiVersion: headroom.dev/v1alpha1
kind: ClusterSizingDefaults
metadata: {name: cluster}
spec:
  ceilings: {cpu: 16, memory: 64Gi}
  budget: {cpu: 8, memory: 32Gi}
  allowedModes: [Observe, Recommend, OneShot, Canary, Auto, Restore]
  excludedNamespaces: [kube-system]
  enrolAll: false
  restore: false
  prometheusAccess:
    allowed: [{address: "https://thanos.example.com", sendControllerToken: true}]
    discoveryNamespaces: [monitoring]
    sendControllerTokenWithGuardrails: false
