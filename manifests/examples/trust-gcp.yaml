# sidekey trust apply -f trust-gcp.yaml
apiVersion: sidekey.dev/v1
kind: Trust
name: team-gcp # marks what this file makes, so give each file its own
# Replace this with your cluster's, or remove it to have it read from the cluster.
issuer: https://issuer.test
serviceAccounts:
  - name: app
    namespace: team
    gcp:
      # Both must exist; `sidekey trust plan` says how to make them.
      provider: projects/123456789/locations/global/workloadIdentityPools/demo-pool/providers/cluster
      serviceAccount: demo-app@demo-project.iam.gserviceaccount.com
