# Tries each change on a tenth of the pods, in office hours, and then waits for your word.
apiVersion: headroom.dev/v1alpha1
kind: SizingPolicy
metadata:
  name: checkout
spec:
  targetRef: {kind: Deployment, name: checkout}
  cpu: {controlledValues: RequestsAndLimits}
  updateStrategy:
    type: Canary
    canary: {percentage: 10, observationPeriod: 30m}
    cooldown: 24h
    schedule:
      windows: [{start: "09:00", end: "16:00"}]
      daysOfWeek: [Monday, Tuesday, Wednesday, Thursday]
      timezone: Europe/Berlin
