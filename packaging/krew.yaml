# `cargo xtask release` adds the version, the homepage, and a platform for each archive.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: headroom
spec:
  shortDescription: Inspect and steer Headroom's pod rightsizing
  description: |
    Shows what Headroom recommends for each container and why, what it has
    changed, and what holds a change back. It also promotes, pauses and
    reverts changes. Most commands need Headroom in the cluster.
