# Every field that Attune and Headroom share, spelled as for Attune.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata: {name: ledger, namespace: default}
spec:
  targetRef:
    kind: StatefulSet
    selector:
      matchLabels: {team: money}
      matchExpressions: [{key: tier, operator: NotIn, values: [batch]}]
  weight: 250
  paused: true
  runtimeProfile: golang
  excludedContainers: [backup]
  excludeKnownSidecars: false
  metricsSource:
    prometheus:
      address: https://thanos.example.com/
      headers: {X-Scope-OrgID: money}
      queryParameters: {dedup: "true"}
      bearerTokenSecret: {name: thanos, key: token}
      tls: {insecureSkipVerify: true}
    historyWindow: 72h
    minimumDataPoints: 24
    queryStep: 10m
    rateWindow: 2m30s
    podAggregation: Max
  cpu:
    percentile: 90
    overhead: "12.5"
    minAllowed: 50m
    maxAllowed: 3
    controlledValues: RequestsAndLimits
    burstSensitivity: "0"
    allowDecrease: false
    maxChangePercent: 40
    maxDecreasePercent: 15
    startupBoost: {multiplier: "1.5", duration: 2m}
  memory:
    percentile: 0
    overhead: "250"
    minAllowed: 64Mi
    maxAllowed: "1.5Gi"
    controlledValues: RequestsOnly
    burstSensitivity: "0.75"
    allowDecrease: true
    maxIncreasePercent: 60
    decreaseUsageMarginPercent: 25
    memoryFromCpuRatio: "0.5"
  updateStrategy:
    type: Canary
    canary: {percentage: 20, observationPeriod: 15m, autoPromote: true}
    cooldown: 1h30m
    autoRevert: false
    safetyObservationPeriod: 7m
    resizeMethod: InPlaceOrRecreate
    maxTotalCpuIncrease: 2
    maxTotalMemoryIncrease: 4Gi
    sloGuardrails:
      - {name: errors, query: 'errors:ratio{namespace="{{ .Namespace }}"}', threshold: "0.01"}
      - {name: traffic, query: sum(up), threshold: 3, comparison: below, evaluationWindow: 10m}
    templatePersistence: {enabled: true, when: AfterSuccessfulResize}
    export: {configMap: true}
    initialSizing: false
    includeExplanationsInStatus: true
    maxConcurrentResizes: 4
    schedule:
      windows: [{start: "22:00", end: "04:30"}]
      daysOfWeek: [Monday, Sunday]
      timezone: America/Chicago
