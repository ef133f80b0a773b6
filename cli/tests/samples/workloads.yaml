# The shop, as it is in Git.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: api
spec:
  selector: {matchLabels: {app: api}}
  template:
    metadata:
      labels: {app: api}
    spec:
      initContainers:
        - name: migrate
          image: shop/migrate:3
        - name: proxy
          image: shop/proxy:1
          restartPolicy: Always
          resources: {}
      containers:
        - name: app
          image: shop/api:7
          resources:
            requests:
              cpu: "1"   # a guess
              memory: 1Gi
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: api}
data: {cpu: "1"}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: job
            image: shop/job:2
            args:
            - |
              echo done
