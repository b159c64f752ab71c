# A hard quota. It refuses any pod with a container that declares no resources.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: hard
spec:
  hard:
    limits.memory: 8Gi
    requests.cpu: "6"
    requests.memory: 8Gi
