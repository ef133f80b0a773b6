# Values for every policy in the cluster, and more careful ones for one namespace.
apiVersion: headroom.dev/v1alpha1
kind: ClusterSizingDefaults
metadata:
  name: default
spec:
  cpu: {minAllowed: 10m}
  memory: {minAllowed: 32Mi}
  costPricing: {cpuPerCoreHour: "0.042", memoryPerGiBHour: "0.0055"}
---
apiVersion: headroom.dev/v1alpha1
kind: SizingDefaults
metadata:
  name: default
spec:
  cpu: {percentile: 99, maxDecreasePercent: 20}
  updateStrategy: {cooldown: 12h}
