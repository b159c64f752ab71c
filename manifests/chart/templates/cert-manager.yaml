{{- if eq .Values.tls.source "cert-manager" -}}
{{- if not .Values.tls.issuerRef -}}
# A long-lived CA, so that renewing the certificate leaves the registration's CA bundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sidekey-self-signed
  {{- include "sidekey.metadata" . | nindent 2 }}
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sidekey-ca
  {{- include "sidekey.metadata" . | nindent 2 }}
spec:
  isCA: true
  commonName: sidekey CA
  duration: 87600h
  secretName: sidekey-ca
  secretTemplate: {labels: {app.kubernetes.io/name: sidekey}}
  issuerRef: {name: sidekey-self-signed, kind: Issuer}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sidekey-ca
  {{- include "sidekey.metadata" . | nindent 2 }}
spec: {ca: {secretName: sidekey-ca}}
---
{{ end -}}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sidekey
  {{- include "sidekey.metadata" . | nindent 2 }}
spec:
  dnsNames: [sidekey.{{ .Release.Namespace }}.svc]
  secretName: sidekey-cert-manager-tls
  secretTemplate: {labels: {app.kubernetes.io/name: sidekey}}
  issuerRef: {{ .Values.tls.issuerRef | default (dict "name" "sidekey-ca" "kind" "Issuer") | toJson }}
{{- end }}
