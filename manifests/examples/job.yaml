# A Job that completes on any cluster. It uses the service account of deployment.yaml.
apiVersion: batch/v1
kind: Job
metadata:
  name: once
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        sidekey.dev/inject: "true"
    spec:
      serviceAccountName: app
      restartPolicy: Never
      containers:
        - name: app
          image: busybox:1
          command:
            - sh
            - -c
            - |
              # Only a classic sidecar sets this variable, and only it needs to be told to stop.
              trap '[ -z "$SIDEKEY_QUIT_URL" ] || wget -qO- --post-data= "$SIDEKEY_QUIT_URL"' EXIT
              url='http://169.254.169.254/metadata/identity/oauth2/token?resource=https://vault.azure.net'
              wget -qO- --header Metadata:true "$url" | grep -q access_token && echo got a token
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
