# An Argo Rollout that starts slowly, and whose pods may be moved to a node with more room.
# Moving them needs the chart value controller.eviction.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata:
  name: billing
spec:
  targetRef: {kind: Rollout, name: billing}
  cpu:
    startupBoost: {multiplier: 3, duration: 2m}
  updateStrategy:
    type: Auto
    resizeMethod: InPlaceOrRecreate
    maxTotalCpuIncrease: 2
