apiVersion: v2
name: headroom
description: Keeps Kubernetes containers the right size while they run
version: 0.1.0
appVersion: 0.1.0
# The suffix admits vendors' versions, such as 1.33.4-eks-1a2b3c.
kubeVersion: ">=1.33.0-0"
