{{- $brake := .Values.agent.brake.enabled -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: headroom-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "headroom.labels" "agent" | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: headroom-agent
  namespace: {{ .Release.Namespace }}
  labels: {{- include "headroom.labels" "agent" | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "headroom.labels" "agent" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- include "headroom.labels" "agent" | nindent 8 }}
    spec:
      {{- include "headroom.pod" . | nindent 6 }}
      {{- /* The cgroup files are root's, and their owner needs no capability to write them. */}}
      {{- include "headroom.user" (ternary 0 65532 $brake) | nindent 6 }}
      {{- if $brake }}
      # Time to release every brake before it is killed.
      terminationGracePeriodSeconds: 30
      {{- end }}
      serviceAccountName: headroom-agent
      # The feed's address comes from the Service's variables, so that no cluster DNS is needed.
      enableServiceLinks: true
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          {{- include "headroom.container" . | nindent 10 }}
          command: [/headroom-agent, run]
          args:
            - --cgroup-root=/host/cgroup
            - --controller=$(HEADROOM_FEED_SERVICE_HOST):$(HEADROOM_FEED_SERVICE_PORT)
            - --server-name=headroom-feed.{{ .Release.Namespace }}.svc
            - --ca-file=/feed/ca/ca.crt
            - --token-file=/feed/token/token
            - --debug-address=127.0.0.1:7080
            - --health-address=0.0.0.0:7081
            {{- if $brake }}
            - --brake
            {{- end }}
          ports:
            - {name: health, containerPort: 7081}
          resources: {{- toYaml .Values.agent.resources | nindent 12 }}
          volumeMounts:
            - {name: cgroup, mountPath: /host/cgroup, readOnly: {{ not $brake }}}
            - {name: ca, mountPath: /feed/ca, readOnly: true}
            - {name: token, mountPath: /feed/token, readOnly: true}
      volumes:
        - name: cgroup
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # The controller makes this ConfigMap. The agent runs, and can be asked, without it.
        - name: ca
          configMap: {name: headroom-ca, optional: true}
        # The API server does not accept a token with this audience.
        - name: token
          projected:
            sources:
              - serviceAccountToken: {audience: headroom.dev/feed, path: token}
