# Recommendations for the whole cluster, and bounds that no policy can lift.
apiVersion: headroom.dev/v1alpha1
kind: ClusterSizingDefaults
metadata:
  # The first by name gives the defaults, so this must sort after `default`.
  name: limits
spec:
  enrolAll: true
  ceilings: {cpu: 8, memory: 32Gi}
  budget: {cpu: 16, memory: 64Gi}
  allowedModes: [OneShot, Canary]
  excludedNamespaces: [kube-system]
