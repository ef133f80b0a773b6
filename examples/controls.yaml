# Recommendations for the whole cluster, and bounds that no policy can lift.
apiVersion: headroom.dev/v1alpha1
kind: ClusterSizingDefaults
metadata:
  name: controls
spec:
  enrolAll: true
  ceilings: {cpu: 8, memory: 32Gi}
  budget: {cpu: 16, memory: 64Gi}
  allowedModes: [OneShot, Canary]
  excludedNamespaces: [kube-system]
