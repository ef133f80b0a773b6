apiVersion: v1
kind: ConfigMap
metadata:
  name: headroom-deployment-api
  namespace: shop
  labels: {headroom.dev/export-schema: v1}
  ownerReferences:
    - {apiVersion: headroom.dev/v1alpha1, kind: WorkloadSizing, name: deployment-api, uid: sizing-1}
data:
  schema-version: v1
  kind: Deployment
  workload: api
  policy: api
  app.cpu-request: 200m
  app.cpu-limit: "1"
  app.memory-request: 1Gi
  app.confidence-percent: "80"
