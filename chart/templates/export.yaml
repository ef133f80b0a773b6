# It is bound nowhere by default: a namespace that wants exports binds it with a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: headroom-export
  labels: {{- include "headroom.labels" "controller" | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, update, delete]
