# sidekey trust apply -f trust-azure.yaml
apiVersion: sidekey.dev/v1
kind: Trust
name: team-azure # marks what this file makes, so give each file its own
# Replace this with your cluster's, or remove it to have it read from the cluster.
issuer: https://issuer.test
serviceAccounts:
  - name: app
    namespace: team
    azure:
      # It must exist: az identity create --resource-group team --name app
      identity: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/team/providers/Microsoft.ManagedIdentity/userAssignedIdentities/app
      roleAssignments:
        - role: Storage Blob Data Reader
          scope: /subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/team
