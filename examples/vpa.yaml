# Applies the target of the workload's VerticalPodAutoscaler, whose updateMode should be "Off".
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata:
  name: worker
spec:
  targetRef: {kind: Deployment, name: worker}
  metricsSource:
    vpa: {name: worker}
  updateStrategy: {type: Auto}
