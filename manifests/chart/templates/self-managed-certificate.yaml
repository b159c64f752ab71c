{{- if eq .Values.tls.source "self-managed" -}}
# The webhook fills this in. It is declared here so that it goes when sidekey does.
apiVersion: v1
kind: Secret
metadata:
  name: sidekey-tls
  {{- include "sidekey.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sidekey
  {{- include "sidekey.metadata" . | nindent 2 }}
rules:
  # Its own certificate, and no other Secret. `create` lets it make that one again if it is deleted.
  - {apiGroups: [""], resources: [secrets], resourceNames: [sidekey-tls], verbs: [get, watch, patch, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sidekey
  {{- include "sidekey.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: sidekey}
subjects:
  - {kind: ServiceAccount, name: {{ .Values.serviceAccount | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
