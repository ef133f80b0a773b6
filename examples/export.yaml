# Keeps the recommendation in the ConfigMap headroom-deployment-api, and changes no pod.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata:
  name: api
spec:
  targetRef: {kind: Deployment, name: api}
  updateStrategy:
    type: Recommend
    export: {configMap: true}
---
# The controller can write no ConfigMap in this namespace until the namespace lets it.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: headroom-export
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: headroom-export}
subjects:
  - {kind: ServiceAccount, name: headroom-controller, namespace: headroom-system}
