image:
  # No image is published. Load this one on the nodes, or name a copy in your own registry.
  repository: headroom.local/headroom
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in Headroom's namespace.
  pullSecrets: []

# There are no CPU limits: a throttled Headroom would be late just when a node is busy.
agent:
  resources:
    requests: {cpu: 20m, memory: 32Mi}
    limits: {memory: 128Mi}

controller:
  # One leads; the others stand by.
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}
