{{- /* Helm never upgrades what is in a chart's crds folder, so they are a template. */}}
{{- if .Values.crds.install }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
