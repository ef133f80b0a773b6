apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: api
  labels: {team: shop, app.kubernetes.io/managed-by: Helm}
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: api}
  updatePolicy:
    updateMode: InPlaceOrRecreate
  startupBoost:
    cpu: {type: Factor, factor: 3}
  resourcePolicy:
    containerPolicies:
      - containerName: "*"
        minAllowed: {cpu: 50m}
        maxAllowed: {cpu: 2, memory: 4Gi}
      - containerName: cache
        controlledValues: RequestsOnly
        minAllowed: {memory: 0}
        maxAllowed: {cpu: 500m}
        oomBumpUpRatio: "2"
      - containerName: logs
        mode: "Off"
---
apiVersion: autoscaling.k8s.io/v1
kind: VerticalPodAutoscaler
metadata:
  name: worker
spec:
  targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: worker}
  updatePolicy: {minReplicas: 3}
  resourcePolicy:
    containerPolicies:
      - containerName: "*"
        controlledResources: [memory]
