# Run by `promtool test rules`. Where a test has two clusters, `well` must stay quiet.
rule_files: [alerts.yaml]
tests:
  - name: a failover is no outage, and two standbys are one
    interval: 1m
    input_series:
      - {series: 'headroom_leader{cluster="well", instance="a"}', values: 1x4 0x20}
      - {series: 'headroom_leader{cluster="well", instance="b"}', values: 0x6 1x18}
      - {series: 'headroom_leader{cluster="ill", instance="a"}', values: 1x4 0x20}
      - {series: 'headroom_leader{cluster="ill", instance="b"}', values: 0x25}
    alert_rule_test:
      - {alertname: HeadroomHasNoLeader, eval_time: 9m}
      - alertname: HeadroomHasNoLeader
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, cluster: ill}
            exp_annotations:
              summary: No Headroom controller leads, or none is scraped
              description: No pod is raised or reverted. Look at the controller's pods and their logs.
  - name: no controller is scraped
    interval: 1m
    input_series: []
    alert_rule_test:
      - {alertname: HeadroomHasNoLeader, eval_time: 4m}
      - alertname: HeadroomHasNoLeader
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Headroom controller leads, or none is scraped
              description: No pod is raised or reverted. Look at the controller's pods and their logs.
  - name: an agent's restart passes, and its absence does not
    interval: 1m
    input_series:
      - {series: 'headroom_unguarded_pods{cluster="well"}', values: 3x5 0x20}
      - {series: 'headroom_unguarded_pods{cluster="ill"}', values: 3x25}
    alert_rule_test:
      - {alertname: HeadroomPodsUnguarded, eval_time: 14m}
      - alertname: HeadroomPodsUnguarded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: ill}
            exp_annotations:
              summary: Pods that Headroom covers have no agent
              description: Harm to 3 pods goes unseen. `kubectl headroom doctor` names their nodes.
  - name: agents are not blamed while nobody leads
    interval: 1m
    input_series:
      - {series: 'headroom_leader{cluster="ill"}', values: 1x15}
      - {series: 'headroom_leader{cluster="leaderless"}', values: 0x15}
      - {series: 'headroom_agent_feed_connected{cluster="ill", instance="a"}', values: 0x15}
      - {series: 'headroom_agent_feed_connected{cluster="ill", instance="b"}', values: 1x15}
      - {series: 'headroom_agent_feed_connected{cluster="leaderless", instance="c"}', values: 0x15}
    alert_rule_test:
      - {alertname: HeadroomAgentDisconnected, eval_time: 9m}
      - alertname: HeadroomAgentDisconnected
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: ill, instance: a}
            exp_annotations:
              summary: A Headroom agent cannot reach the controller
              description: The log of the agent at a gives the cause.
  - name: one lost event counts, and lost summaries do not
    interval: 1m
    input_series:
      - {series: 'headroom_feed_dropped_total{cluster="well", kind="reports"}', values: 0+9x10}
      - {series: 'headroom_feed_dropped_total{cluster="ill", kind="events"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: HeadroomFeedLosesEvents, eval_time: 4m}
      - alertname: HeadroomFeedLosesEvents
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: ill}
            exp_annotations:
              summary: Headroom's agents have dropped events
              description: Their buffers filled while the controller was away or slow, so harm may have gone unanswered.
  - name: reverts are weighed against planned resizes
    interval: 1m
    input_series:
      - {series: 'headroom_reverts_total{cluster="well"}', values: 0+1x20}
      - {series: 'headroom_reverts_total{cluster="well", symptom="requested"}', values: 0+9x20}
      - {series: 'headroom_resizes_total{cluster="well", reason="Resized"}', values: 0+10x20}
      - {series: 'headroom_reverts_total{cluster="ill"}', values: 0+1x20}
      - {series: 'headroom_resizes_total{cluster="ill", reason="Resized"}', values: 0+2x20}
      - {series: 'headroom_resizes_total{cluster="ill", reason="Raised"}', values: 0+10x20}
    alert_rule_test:
      - {alertname: HeadroomRevertsOften, eval_time: 3m}
      - alertname: HeadroomRevertsOften
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: ill}
            exp_annotations:
              summary: Headroom takes back more than a fifth of its planned resizes
              description: Recommendations are too tight. `kubectl headroom history -A` shows for which workloads.
  - name: a workload stays degraded
    interval: 1m
    input_series:
      - {series: 'headroom_degraded_workloads{cluster="well"}', values: 0x20}
      - {series: 'headroom_degraded_workloads{cluster="ill"}', values: 2x20}
    alert_rule_test:
      - {alertname: HeadroomWorkloadsDegraded, eval_time: 14m}
      - alertname: HeadroomWorkloadsDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: ill}
            exp_annotations:
              summary: Changes to some workloads keep being reverted
              description: Raise overhead or minAllowed for the 2 whose condition Degraded is true.
  - name: a cap counts, and a cooldown does not
    interval: 1m
    input_series:
      - {series: 'headroom_holds_total{cluster="well", reason="Cooldown"}', values: 0+1x10}
      - {series: 'headroom_holds_total{cluster="ill", reason="Capped"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: HeadroomGrowthCapped, eval_time: 4m}
      - alertname: HeadroomGrowthCapped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: info, cluster: ill}
            exp_annotations:
              summary: A container needs more than Headroom may give it
              description: It leaks, or its maxAllowed or the cluster's ceiling is too low. Its pod has an Event with the reason ResizeHeld.
  - name: a few slow reactions are not enough
    interval: 1m
    input_series:
      - {series: 'headroom_reaction_seconds_bucket{cluster="well", le="16.0"}', values: 0+1x20}
      - {series: 'headroom_reaction_seconds_bucket{cluster="well", le="64.0"}', values: 0+1x20}
      - {series: 'headroom_reaction_seconds_bucket{cluster="well", le="+Inf"}', values: 0+1x20}
      - {series: 'headroom_reaction_seconds_bucket{cluster="ill", le="16.0"}', values: 0x20}
      - {series: 'headroom_reaction_seconds_bucket{cluster="ill", le="64.0"}', values: 0+1x20}
      - {series: 'headroom_reaction_seconds_bucket{cluster="ill", le="+Inf"}', values: 0+1x20}
      - {series: 'headroom_reaction_seconds_count{cluster="well"}', values: 0+1x20}
      - {series: 'headroom_reaction_seconds_count{cluster="ill"}', values: 0+1x20}
    alert_rule_test:
      - {alertname: HeadroomReactsSlowly, eval_time: 3m}
      - alertname: HeadroomReactsSlowly
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: ill}
            exp_annotations:
              summary: Headroom's raises and reverts take over 30 seconds to reach the kernel
              description: Look for full nodes, a slow kubelet or a slow API server.
  - name: conflicts are usual, and a kind that never succeeds is not
    interval: 1m
    input_series:
      - {series: 'headroom_writes_total{cluster="well", kind="resize"}', values: 0+5x30}
      - {series: 'headroom_write_errors_total{cluster="well", kind="resize"}', values: 0+1x30}
      - {series: 'headroom_writes_total{cluster="ill", kind="resize"}', values: 7x30}
      - {series: 'headroom_write_errors_total{cluster="ill", kind="resize"}', values: 0+1x30}
      - {series: 'headroom_write_errors_total{cluster="ill", kind="template"}', values: 1+1x30}
    alert_rule_test:
      - {alertname: HeadroomWritesFail, eval_time: 14m}
      - alertname: HeadroomWritesFail
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: ill, kind: resize}
            exp_annotations:
              summary: Most of Headroom's writes of one kind fail
              description: The controller's log says why its writes of the kind resize fail.
          - exp_labels: {severity: warning, cluster: ill, kind: template}
            exp_annotations:
              summary: Most of Headroom's writes of one kind fail
              description: The controller's log says why its writes of the kind template fail.
  - name: one failed watch passes
    interval: 1m
    input_series:
      - {series: 'headroom_watch_errors_total{cluster="well", kind="Pod"}', values: 0 1x30}
      - {series: 'headroom_watch_errors_total{cluster="ill", kind="Pod"}', values: 0+2x30}
    alert_rule_test:
      - {alertname: HeadroomWatchesFail, eval_time: 14m}
      - alertname: HeadroomWatchesFail
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, cluster: ill, kind: Pod}
            exp_annotations:
              summary: Headroom's view of the cluster may be stale
              description: The controller's log says why it cannot watch the kind Pod.
