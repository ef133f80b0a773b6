image:
  # No image is published. Load this one on the nodes, or name a copy in your own registry.
  repository: headroom.local/headroom
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in Headroom's namespace.
  pullSecrets: []

# Headroom matters most when a node is busy. So it has no CPU limits, and its CPU requests, which set
# its share of such a node, are well above what it uses.
agent:
  brake:
    # Lets the agent slow a container that nears its memory limit until the limit has been raised.
    # It then runs as root, with no capabilities, and mounts the node's cgroups writable.
    enabled: false
  resources:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 128Mi}

controller:
  # One leads; the others stand by.
  replicas: 1
  # Lets it patch Deployments and StatefulSets, which policies with templatePersistence need.
  templatePersistence: false
  # A Secret in Headroom's namespace whose key `token` is the controller's own token for Prometheus.
  prometheusTokenSecret: ""
  resources:
    requests: {cpu: 250m, memory: 128Mi}
    limits: {memory: 1Gi}

webhook:
  # Sizes pods as they are created, and warns about policies. Without it, new pods are resized once
  # they run.
  enabled: true
  # Besides kube-system, kube-public, kube-node-lease and Headroom's own.
  excludedNamespaces: []
