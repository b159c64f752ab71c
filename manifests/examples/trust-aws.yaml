# sidekey trust apply -f trust-aws.yaml
apiVersion: sidekey.dev/v1
kind: Trust
name: team-aws # marks what this file makes, so give each file its own
# Replace this with your cluster's, or remove it to have it read from the cluster.
issuer: https://issuer.test
serviceAccounts:
  - name: app
    namespace: team
    aws:
      role: team-app
      region: eu-west-1
      policies:
        - name: team-app-read
          statements:
            - Effect: Allow
              Action: s3:GetObject
              Resource: arn:aws:s3:::team-data/*
