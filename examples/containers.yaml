# A JVM beside two sidecars: one has its own settings, and one is left alone.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata:
  name: search
spec:
  targetRef: {kind: StatefulSet, name: search}
  runtimeProfile: java
  updateStrategy: {type: Auto}
  guard:
    stepBackAfter: 6h
    thresholds: {throttlingPercent: 10}
  containers:
    - name: exporter
      cpu: {maxAllowed: 200m}
      memory: {overhead: 20, allowDecrease: true, maxAllowed: 256Mi}
      guard: {throttling: Report}
  excludedContainers: [backup]
