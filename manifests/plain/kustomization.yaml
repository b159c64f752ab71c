# The chart's defaults, as plain YAML. Set your images here, and the tenant and the proxy image in the
# Deployment's sidekey.dev/settings annotation. optional/ holds what the chart leaves out by default.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - sidekey.yaml
images:
  - name: localhost/sidekey
    newName: localhost/sidekey
