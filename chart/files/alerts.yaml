groups:
  - name: headroom
    rules:
      - alert: HeadroomHasNoLeader
        expr: sum by (cluster) (headroom_leader) == 0 or absent(headroom_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Headroom controller leads, or none is scraped
          description: No pod is raised or reverted. Look at the controller's pods and their logs.
      - alert: HeadroomPodsUnguarded
        expr: sum by (cluster) (headroom_unguarded_pods) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods that Headroom covers have no agent
          description: Harm to {{ $value }} pods goes unseen. `kubectl headroom doctor` names their nodes.
      - alert: HeadroomAgentDisconnected
        expr: headroom_agent_feed_connected == 0 and on (cluster) sum by (cluster) (headroom_leader) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Headroom agent cannot reach the controller
          description: The log of the agent at {{ $labels.instance }} gives the cause.
      - alert: HeadroomFeedLosesEvents
        expr: sum by (cluster) (increase(headroom_feed_dropped_total{kind="events"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Headroom's agents have dropped events
          description: Their buffers filled while the controller was away or slow, so harm may have gone unanswered.
      - alert: HeadroomRevertsOften
        expr: |
          sum by (cluster) (increase(headroom_reverts_total{symptom!="requested"}[1h])) >= 5
          and
          sum by (cluster) (increase(headroom_reverts_total{symptom!="requested"}[1h]))
            > 0.2 * sum by (cluster) (increase(headroom_resizes_total{reason="Resized"}[1h]))
        labels: {severity: warning}
        annotations:
          summary: Headroom takes back more than a fifth of its planned resizes
          description: Recommendations are too tight. `kubectl headroom history -A` shows for which workloads.
      - alert: HeadroomWorkloadsDegraded
        expr: sum by (cluster) (headroom_degraded_workloads) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Changes to some workloads keep being reverted
          description: Raise overhead or minAllowed for the {{ $value }} whose condition Degraded is true.
      - alert: HeadroomGrowthCapped
        expr: sum by (cluster) (increase(headroom_holds_total{reason=~"Capped|ClusterCeiling"}[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: A container needs more than Headroom may give it
          description: It leaks, or its maxAllowed or the cluster's ceiling is too low. Its pod has an Event with the reason ResizeHeld.
      - alert: HeadroomReactsSlowly
        expr: |
          histogram_quantile(0.9, sum by (cluster, le) (rate(headroom_reaction_seconds_bucket[30m]))) > 30
          and
          sum by (cluster) (increase(headroom_reaction_seconds_count[30m])) >= 5
        labels: {severity: warning}
        annotations:
          summary: Headroom's raises and reverts take over 30 seconds to reach the kernel
          description: Look for full nodes, a slow kubelet or a slow API server.
      - alert: HeadroomWritesFail
        expr: |
          sum by (cluster, kind) (rate(headroom_write_errors_total[10m]))
            / sum by (cluster, kind) (rate(headroom_writes_total[10m])) > 1
          or
          sum by (cluster, kind) (rate(headroom_write_errors_total[10m])) > 0
            unless sum by (cluster, kind) (headroom_writes_total)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most of Headroom's writes of one kind fail
          description: The controller's log says why its writes of the kind {{ $labels.kind }} fail.
      - alert: HeadroomWatchesFail
        expr: sum by (cluster, kind) (rate(headroom_watch_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Headroom's view of the cluster may be stale
          description: The controller's log says why it cannot watch the kind {{ $labels.kind }}.
