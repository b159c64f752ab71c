apiVersion: v1
kind: Service
metadata:
  name: sidekey
  {{- include "sidekey.metadata" . | nindent 2 }}
spec:
  selector: {app.kubernetes.io/name: sidekey}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: metrics, port: 16928, targetPort: metrics}
