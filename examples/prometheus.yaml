# Every policy starts with a week of history from the cluster's Prometheus.
apiVersion: headroom.dev/v1alpha1
kind: ClusterSizingDefaults
metadata:
  name: default
spec:
  metricsSource:
    prometheus: {address: "http://prometheus-operated.monitoring.svc:9090"}
  prometheusAccess:
    allowed:
      - address: https://mimir.example.com/prometheus
---
# One team reads its own tenant in Mimir instead, with its own token.
apiVersion: headroom.dev/v1alpha1
kind: SizingDefaults
metadata:
  name: default
spec:
  metricsSource:
    prometheus:
      address: https://mimir.example.com/prometheus
      headers: {X-Scope-OrgID: shop}
      bearerTokenSecret: {name: mimir, key: token}
---
# The controller can read no Secret in this namespace until the namespace lets it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: headroom-mimir-token
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mimir]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-mimir-token
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: headroom-mimir-token}
subjects:
  - {kind: ServiceAccount, name: headroom-controller, namespace: headroom-system}
