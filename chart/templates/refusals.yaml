{{- /* The schema could refuse these too, but could not say why. */}}
{{- if .Values.recommendOnly }}
{{- if .Values.agent.brake.enabled }}
{{- fail "agent.brake.enabled lets the agent slow containers, which recommendOnly rules out; turn one of them off" }}
{{- end }}
{{- range $value, $what := dict "eviction" "evict pods" "hpaTuning" "change HPAs" "templatePersistence" "change workloads" }}
{{- if get $.Values.controller $value }}
{{- fail (printf "controller.%s lets the controller %s, which recommendOnly rules out; turn one of them off" $value $what) }}
{{- end }}
{{- end }}
{{- end }}
