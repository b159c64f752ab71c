# An app that asks the metadata address for an Azure token, with a sidecar sized by annotation.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: app
  annotations:
    azure.workload.identity/client-id: 22222222-2222-4222-8222-222222222222
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels:
        app: app
        sidekey.dev/inject: "true"
      annotations:
        sidekey.dev/proxy-cpu-limit: 200m
        sidekey.dev/proxy-memory-limit: 24Mi
    spec:
      serviceAccountName: app
      terminationGracePeriodSeconds: 1
      containers:
        - name: app
          image: busybox:1
          command:
            - sh
            - -c
            - |
              url='http://169.254.169.254/metadata/identity/oauth2/token?resource=https://vault.azure.net'
              wget -qO- --header Metadata:true "$url" | grep -q access_token && echo got a token
              exec sleep 1d
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
