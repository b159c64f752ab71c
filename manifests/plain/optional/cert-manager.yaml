# Made from the chart by `make manifests`.
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sidekey-ca
  namespace: "sidekey-system"
  labels:
    app.kubernetes.io/name: sidekey
spec:
  isCA: true
  commonName: sidekey CA
  duration: 87600h
  secretName: sidekey-ca
  secretTemplate: {labels: {app.kubernetes.io/name: sidekey}}
  issuerRef: {name: sidekey-self-signed, kind: Issuer}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: sidekey
  namespace: "sidekey-system"
  labels:
    app.kubernetes.io/name: sidekey
spec:
  dnsNames: [sidekey.sidekey-system.svc]
  secretName: sidekey-cert-manager-tls
  secretTemplate: {labels: {app.kubernetes.io/name: sidekey}}
  issuerRef: {"kind":"Issuer","name":"sidekey-ca"}
---
# A long-lived CA, so that renewing the certificate leaves the registration's CA bundle as it is.
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sidekey-self-signed
  namespace: "sidekey-system"
  labels:
    app.kubernetes.io/name: sidekey
spec: {selfSigned: {}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: sidekey-ca
  namespace: "sidekey-system"
  labels:
    app.kubernetes.io/name: sidekey
spec: {ca: {secretName: sidekey-ca}}
