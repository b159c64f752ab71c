# sidekey trust apply -f trust-aws.yaml
apiVersion: sidekey.dev/v1
kind: Trust
name: example
# Leave this out to read it from the cluster.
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
