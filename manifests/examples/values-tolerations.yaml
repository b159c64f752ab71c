# Chart values: pods labelled team=batch land on the nodes that are tainted for them.
tolerationRules:
  - selector:
      matchLabels: {team: batch}
    tolerations:
      - {key: dedicated, value: batch, effect: NoSchedule}
    nodeSelector:
      kubernetes.io/os: linux
