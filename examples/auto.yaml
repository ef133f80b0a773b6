# Sizes and guards every Deployment that has the label tier=web.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata:
  name: web
spec:
  targetRef:
    kind: Deployment
    selector:
      matchLabels: {tier: web}
  cpu: {minAllowed: 10m, maxAllowed: 4}
  memory: {maxAllowed: 2Gi, allowDecrease: true}
  updateStrategy:
    type: Auto
    maxConcurrentResizes: 3
