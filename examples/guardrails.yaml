# Reverts a canary that is followed by errors or slowness. It needs a Prometheus, as in prometheus.yaml.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata:
  name: cart
spec:
  targetRef: {kind: Deployment, name: cart}
  updateStrategy:
    type: Canary
    canary: {percentage: 20, autoPromote: true}
    sloGuardrails:
      - name: errors
        query: >-
          sum(rate(http_errors_total{namespace="{{ .Namespace }}", job="{{ .WorkloadName }}"}[5m]))
          or vector(0)
        threshold: "0.5"
      - name: latency
        query: job:latency_seconds:p99_10m{namespace="{{ .Namespace }}", job="{{ .WorkloadName }}"}
        threshold: "0.25"
        evaluationWindow: 10m
