# Headroom matters most when a node is busy. So it has no CPU limits, and its CPU requests, which set
# its share of such a node, are well above what it uses.
small:
  agent:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 128Mi}
  controller:
    requests: {cpu: 200m, memory: 128Mi}
    limits: {memory: 1Gi}
medium:
  agent:
    requests: {cpu: 50m, memory: 32Mi}
    limits: {memory: 128Mi}
  controller:
    requests: {cpu: 500m, memory: 768Mi}
    limits: {memory: 2Gi}
large:
  agent:
    requests: {cpu: 100m, memory: 64Mi}
    limits: {memory: 256Mi}
  controller:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 4Gi}
