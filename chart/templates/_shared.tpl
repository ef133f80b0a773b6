{{/* Takes the component's name. */}}
{{- define "headroom.labels" -}}
app.kubernetes.io/name: headroom
app.kubernetes.io/component: {{ . }}
{{- end }}

{{/* Empty if there is none. */}}
{{- define "headroom.hasWebhook" -}}
{{ if and .Values.webhook.enabled (not .Values.recommendOnly) }}yes{{ end }}
{{- end }}

{{/* The rest take the root and the component's name. */}}

{{/* A document, unless the values name another class. */}}
{{- define "headroom.priorityClass" -}}
{{- $root := first . }}{{ $part := last . }}
{{- if eq (get $root.Values $part).priorityClassName (print "headroom-" $part) }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: headroom-{{ $part }}
  labels: {{- include "headroom.labels" $part | nindent 4 }}
description: Keeps Headroom's {{ $part }} on a node under pressure, and displaces no pod.
value: 1000000
preemptionPolicy: Never
{{- end }}
{{- end }}

{{- define "headroom.podMetadata" -}}
labels: {{- include "headroom.labels" (last .) | nindent 2 }}
{{- with (first .).Values.podAnnotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the agent's and the controller's pods have in common. */}}
{{- define "headroom.pod" -}}
{{- $root := first . }}{{ $values := get $root.Values (last .) -}}
serviceAccountName: headroom-{{ last . }}
nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") ($values.nodeSelector | default dict) | toYaml | nindent 2 }}
{{- with $values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with $values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with $root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* What their containers have in common. */}}
{{- define "headroom.container" -}}
{{- $root := first . }}{{ $part := last . }}{{ $image := $root.Values.image }}
{{- $preset := index ($root.Files.Get "files/sizes.yaml" | fromYaml) $root.Values.size $part -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{- mergeOverwrite $preset ((get $root.Values $part).resources | default dict) | toYaml | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
livenessProbe:
  httpGet: {path: /healthz, port: health}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: health}
  periodSeconds: 5
  timeoutSeconds: 5
{{- end }}

{{/* Not empty if the agent shares the host's PID namespace. */}}
{{- define "headroom.readsProcesses" -}}
{{- with .Values.agent }}
{{- if and .readProcesses (or (not .brake.enabled) .brake.readProcesses) }}yes{{ end }}
{{- end }}
{{- end }}
