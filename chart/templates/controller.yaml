# It has no selector: the replica that leads writes the EndpointSlice.
apiVersion: v1
kind: Service
metadata:
  name: headroom-feed
  namespace: {{ .Release.Namespace }}
  labels: {{- include "headroom.labels" "controller" | nindent 4 }}
spec:
  ports:
    - {name: feed, port: 7443}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: headroom-controller
  namespace: {{ .Release.Namespace }}
  labels: {{- include "headroom.labels" "controller" | nindent 4 }}
spec:
  replicas: {{ .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "headroom.labels" "controller" | nindent 6 }}
  template:
    metadata:
      labels: {{- include "headroom.labels" "controller" | nindent 8 }}
    spec:
      {{- include "headroom.pod" . | nindent 6 }}
      {{- include "headroom.user" 65532 | nindent 6 }}
      serviceAccountName: headroom-controller
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "headroom.labels" "controller" | nindent 14 }}
      containers:
        - name: controller
          {{- include "headroom.container" . | nindent 10 }}
          command: [/headroom-controller]
          args:
            - --namespace={{ .Release.Namespace }}
            - --pod-name=$(POD_NAME)
            - --pod-ip=$(POD_IP)
            - --feed-address=0.0.0.0:7443
            - --webhook-address=0.0.0.0:7444
            - --health-address=0.0.0.0:7081
            {{- if .Values.controller.prometheusTokenSecret }}
            - --prometheus-token-file=/var/run/prometheus/token
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: feed, containerPort: 7443}
            - {name: webhook, containerPort: 7444}
            - {name: health, containerPort: 7081}
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
      {{- with .Values.controller.prometheusTokenSecret }}
          volumeMounts:
            - {name: prometheus-token, mountPath: /var/run/prometheus, readOnly: true}
      volumes:
        # Optional, so that a missing token stops queries and not the guard.
        - name: prometheus-token
          secret: {secretName: {{ quote . }}, optional: true}
      {{- end }}
