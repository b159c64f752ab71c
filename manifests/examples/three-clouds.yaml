# One pod, and one sidecar, with credentials for all three clouds.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: app
  annotations:
    azure.workload.identity/client-id: 22222222-2222-4222-8222-222222222222
    sidekey.dev/aws-role-arn: arn:aws:iam::123456789012:role/demo
    sidekey.dev/aws-region: eu-west-1
    sidekey.dev/gcp-provider: projects/123456789/locations/global/workloadIdentityPools/demo-pool/providers/cluster
    iam.gke.io/gcp-service-account: demo-app@demo-project.iam.gserviceaccount.com
---
apiVersion: v1
kind: Pod
metadata:
  name: three-clouds
  labels:
    sidekey.dev/inject: "true"
  annotations:
    # Only because busybox's wget cannot send the PUT that IMDSv2 needs.
    sidekey.dev/aws-imdsv1: "true"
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
          get() { wget -qO- --header "$2" "http://$3" | grep -qE 'access_token|AccessKeyId' && echo "got $1"; }
          get Azure Metadata:true '169.254.169.254/metadata/identity/oauth2/token?resource=https://vault.azure.net'
          get AWS Accept:application/json 169.254.169.254/latest/meta-data/iam/security-credentials/demo
          get Google Metadata-Flavor:Google metadata.google.internal/computeMetadata/v1/instance/service-accounts/default/token
          exec sleep 1d
      resources:
        requests: {cpu: 10m, memory: 16Mi}
        limits: {memory: 64Mi}
