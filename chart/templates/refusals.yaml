{{- /* The schema could refuse these too, but could not say why. */}}
{{- if .Values.recommendOnly }}
{{- if .Values.agent.brake.enabled }}
{{- fail "agent.brake.enabled lets the agent slow containers, which recommendOnly rules out; turn one of them off" }}
{{- end }}
{{- if .Values.controller.templatePersistence }}
{{- fail "controller.templatePersistence lets the controller change workloads, which recommendOnly rules out; turn one of them off" }}
{{- end }}
{{- end }}
