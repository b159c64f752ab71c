{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sidekey
  {{- include "sidekey.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .Values.podDisruptionBudget.maxUnavailable | toJson }}
  selector:
    matchLabels: {app.kubernetes.io/name: sidekey}
{{- end }}
