# Kubernetes adds these to its roles view, edit and admin.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-view
  labels: {{- include "headroom.labels" "users" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [headroom.dev]
    resources: [clustersizingdefaults, sizingdefaults, sizingpolicies, workloadsizings]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-edit
  labels: {{- include "headroom.labels" "users" | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [headroom.dev]
    resources: [sizingdefaults, sizingpolicies]
    verbs: [create, update, patch, delete]
  # Changes are promoted and reverted by annotation.
  - apiGroups: [headroom.dev]
    resources: [workloadsizings]
    verbs: [patch]
