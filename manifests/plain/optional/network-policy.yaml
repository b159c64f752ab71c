# Made from the chart by `make manifests`.
---
# The webhook's answers reveal a namespace's identities and policy, so only the API server may ask.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: sidekey
  namespace: "sidekey-system"
  labels:
    app.kubernetes.io/name: sidekey
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: sidekey}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from:
        - ipBlock: {cidr: "192.0.2.1/32"}
    - ports: [{port: metrics}]
