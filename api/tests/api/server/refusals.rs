//! Each line of a table is `spec fields | the field that the error names | part of the fix`.

use super::{connect, dry_run};
use crate::fixtures::{TARGET, object};

const TARGETS: &str = "
    cpu: {} | spec.targetRef | Required
    targetRef: {kind: Deployment} | spec.targetRef | set either name or selector
    targetRef: {kind: Job, name: a, selector: {matchLabels: {a: b}}} | spec.targetRef | set either name or selector
    targetRef: {kind: Pod, name: a} | spec.targetRef.kind | ReplicationController, Job
    targetRef: {kind: Statefulset, name: a} | spec.targetRef.kind | StatefulSet
    targetRef: {kind: rollout, name: a} | spec.targetRef.kind | the kind that owns the pods
    targetRef: {kind: Rollout, selector: {matchLabels: {a: b}}} | spec.targetRef | give a name
    targetRef: {kind: Job, selector: {matchLabels: {}}} | spec.targetRef.selector | add matchLabels
    targetRef: {kind: Job, selector: {matchExpressions: [{key: a, operator: In}]}} | matchExpressions[0] | give values
    targetRef: {kind: Job, selector: {matchExpressions: [{key: a, operator: Has}]}} | matchExpressions[0].operator | \"Exists\"";

const POLICIES: &str = "
    weight: 0 | spec.weight | greater than or equal to 1
    runtimeProfile: cobol | spec.runtimeProfile | \"java\"
    containers: [{name: a}, {name: a}] | spec.containers | duplicate entries
    containers: [{name: a}], excludedContainers: [a] | spec | remove it from one
    containers: [{name: a, memory: {maxAllowed: 2GB}}] | spec.containers[0].memory.maxAllowed | such as 512Mi
    containers: [{name: a, guard: {thresholds: {throttlingPercent: 5}}}] | guard.thresholds | move it to spec.guard";

const INHERITED: &str = "
    cpu: {percentile: 49} | spec.cpu.percentile | from 50 to 100
    cpu: {overhead: '20%'} | spec.cpu.overhead | from 0 to 900, with no unit
    cpu: {overhead: 'NaN'} | spec.cpu.overhead | from 0 to 900
    cpu: {overhead: -1} | spec.cpu.overhead | from 0 to 900
    cpu: {burstSensitivity: '1.5'} | spec.cpu.burstSensitivity | from 0 to 1
    cpu: {maxAllowed: 4000} | spec.cpu.maxAllowed | such as 250m or 2
    cpu: {maxAllowed: 2Gi} | spec.cpu.maxAllowed | such as 250m or 2
    cpu: {minAllowed: '-1'} | spec.cpu.minAllowed | such as 250m or 2
    cpu: {minAllowed: 2, maxAllowed: 1500m} | spec.cpu | minAllowed must not be above maxAllowed
    cpu: {minAllowed: 2500m, maxAllowed: 2} | spec.cpu | minAllowed must not be above maxAllowed
    cpu: {controlledValues: LimitsOnly} | spec.cpu.controlledValues | \"RequestsAndLimits\"
    cpu: {maxDecreasePercent: 101} | spec.cpu.maxDecreasePercent | less than or equal to 100
    cpu: {startupBoost: {multiplier: 11, duration: 1m}} | startupBoost.multiplier | from 1 to 10
    cpu: {startupBoost: {multiplier: 2}} | startupBoost.duration | Required
    updateStrategy: {maxTotalMemoryIncrease: 512m} | maxTotalMemoryIncrease | such as 512Mi
    updateStrategy: {sloGuardrails: [{name: a, query: up, threshold: 'NaN'}]} | sloGuardrails[0].threshold | write a number
    memory: {maxAllowed: 512m} | spec.memory.maxAllowed | such as 512Mi
    memory: {maxAllowed: 512} | spec.memory.maxAllowed | such as 512Mi
    memory: {maxAllowed: 2GB} | spec.memory.maxAllowed | such as 512Mi
    memory: {memoryFromCpuRatio: '0'} | spec.memory.memoryFromCpuRatio | from 0.001 to 1000
    guard: {oomKill: Ignore} | spec.guard.oomKill | \"Report\"
    guard: {thresholds: {throttlingPercent: 0}} | thresholds.throttlingPercent | greater than or equal to 1
    updateStrategy: {type: auto} | spec.updateStrategy.type | \"Auto\"
    updateStrategy: {cooldown: 1d} | spec.updateStrategy.cooldown | such as 90s or 1h
    updateStrategy: {cooldown: 500ms} | spec.updateStrategy.cooldown | from 1s to 720h
    updateStrategy: {canary: {observationPeriod: 5m}} | canary.percentage | Required
    updateStrategy: {maxConcurrentResizes: 0} | maxConcurrentResizes | greater than or equal to 1
    updateStrategy: {schedule: {windows: [{start: '9:00', end: '17:00'}]}} | windows[0].start | from \"00:00\"
    updateStrategy: {schedule: {daysOfWeek: [Mon]}} | daysOfWeek[0] | \"Monday\"
    updateStrategy: {schedule: {timezone: Mars/Olympus}} | schedule.timezone | IANA
    metricsSource: {historyWindow: 721h} | spec.metricsSource.historyWindow | from 1s to 720h
    metricsSource: {prometheus: {}, vpa: {}} | spec.metricsSource | not both
    metricsSource: {prometheus: {address: 'prometheus:9090'}} | prometheus.address | write a URL
    metricsSource: {prometheus: {address: 'http://a:b@c.test'}} | prometheus.address | no user
    metricsSource: {prometheus: {headers: {Authorization: a}}} | prometheus.headers | bearerTokenSecret
    metricsSource: {prometheus: {queryParameters: {query: up}}} | prometheus.queryParameters | which Headroom sets
    metricsSource: {prometheus: {bearerTokenSecret: {name: a/b, key: c}}} | bearerTokenSecret.name | policy's namespace
    metricsSource: {prometheus: {tls: {ca: LS0tLS1CRUdJTg==}}} | tls.ca | in PEM";

const UNSUPPORTED: &str = "
    memory: {startupBoost: {multiplier: '2'}} | spec.memory.startupBoost | move it under cpu
    cpu: {memoryFromCpuRatio: '2'} | spec.cpu.memoryFromCpuRatio | move it under memory
    cpu: {decreaseUsageMarginPercent: 5} | spec.cpu.decreaseUsageMarginPercent | move it under memory
    metricsSource: {datadog: {site: a}} | metricsSource.datadog | use prometheus or vpa
    metricsSource: {cloudwatch: {region: a}} | metricsSource.cloudwatch | use prometheus or vpa
    metricsSource: {podAggregation: Avg} | metricsSource.podAggregation | write Max
    metricsSource: {cpuRecordingMetric: a} | metricsSource.cpuRecordingMetric | not supported
    metricsSource: {memoryRecordingMetric: a} | metricsSource.memoryRecordingMetric | not supported
    updateStrategy: {maxStatusRecommendations: 5} | updateStrategy.maxStatusRecommendations | WorkloadSizing
    updateStrategy: {includeExplanationsInStatus: false} | includeExplanationsInStatus | WorkloadSizing
    updateStrategy: {sloGuardrails: [{name: a, query: '{{ .PodName }}', threshold: 1}]} | sloGuardrails[0].query | remove .PodName
    updateStrategy: {templatePersistence: {when: OnRecommendation}} | templatePersistence.when | write AfterSuccessfulResize
    updateStrategy: {export: {pullRequest: {enabled: true}}} | export.pullRequest | not supported";

const CLUSTER: &str = "
    ceilings: {memory: 8} | ceilings.memory | such as 512Mi
    allowedModes: [auto] | allowedModes[0] | \"Auto\"
    excludedNamespaces: ['kube-*'] | excludedNamespaces[0] | should match
    costPricing: {cpuPerCoreHour: '$1'} | costPricing.cpuPerCoreHour | with no unit
    prometheusAccess: {allowed: [{address: '*'}]} | allowed[0].address | write a URL
    prometheusAccess: {discoveryNamespaces: [a/b]} | discoveryNamespaces[0] | should match";

async fn assert_refused(kind: &str, base: &str, tables: &[&str]) {
    let client = connect().await;
    let mut wrong = Vec::new();
    for line in tables.iter().flat_map(|table| table.trim().lines()) {
        let [fields, field, fix] = line.split(" | ").collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        match dry_run(&client, object(kind, "refused", &format!("{base}{fields}"))).await {
            Err(error) if error.contains(&format!("{field}: ")) && error.contains(fix) => {}
            other => wrong.push(format!("{line}\n        gave {other:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn an_invalid_policy_is_refused_with_the_field_and_the_fix() {
    assert_refused("SizingPolicy", "", &[TARGETS]).await;
    assert_refused("SizingPolicy", &format!("{TARGET}, "), &[POLICIES, INHERITED]).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn thirty_overrides_are_accepted_and_one_more_is_refused() {
    let client = connect().await;
    let policy = |count| {
        let bounds =
            "cpu: {minAllowed: 5m, maxAllowed: 2}, memory: {minAllowed: 8Mi, maxAllowed: 1Gi}";
        let overrides: Vec<_> = (0..count).map(|n| format!("{{name: c{n}, {bounds}}}")).collect();
        object("SizingPolicy", "many", &format!("{TARGET}, containers: [{}]", overrides.join(",")))
    };
    dry_run(&client, policy(30)).await.unwrap();
    let refusal = dry_run(&client, policy(31)).await.unwrap_err();
    assert!(refusal.contains("spec.containers") && refusal.contains("at most 30"), "{refusal}");
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn an_attune_field_that_is_not_supported_is_refused_by_name() {
    assert_refused("SizingPolicy", &format!("{TARGET}, "), &[UNSUPPORTED]).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn invalid_defaults_are_refused_in_the_same_way() {
    assert_refused("SizingDefaults", "", &[INHERITED, UNSUPPORTED]).await;
    assert_refused("ClusterSizingDefaults", "", &[INHERITED, UNSUPPORTED, CLUSTER]).await;
}
