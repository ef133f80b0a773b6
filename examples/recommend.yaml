# The smallest policy. It changes nothing; read its advice with `kubectl get workloadsizings`.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata:
  name: api
spec:
  targetRef: {kind: Deployment, name: api}
