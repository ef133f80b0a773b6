# `cargo xtask release` adds the version, and from the chart the Deployment, permissions and CRDs.
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  annotations:
    capabilities: Basic Install
    categories: Monitoring
    description: Keeps Kubernetes containers the right size while they run
spec:
  displayName: Headroom
  description: |
    Headroom resizes pods in place from their measured usage, and reverts a change that harms one.

    This bundle holds the controller. A bundle cannot install Headroom's agent, which each node
    needs, or the admission policies that confine the controller's token. Render
    `templates/agent.yaml` and `templates/confinement.yaml` from Headroom's chart for the same namespace.
  keywords: [rightsizing, resources, autoscaling]
  maturity: alpha
  provider: {name: Headroom}
  installModes:
    - {type: AllNamespaces, supported: true}
    - {type: MultiNamespace, supported: false}
    - {type: OwnNamespace, supported: false}
    - {type: SingleNamespace, supported: false}
  install:
    strategy: deployment
