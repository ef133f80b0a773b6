//! Renders findings and containers as text and JSON, for `watch` and the debug port.

use std::time::Instant;

use headroom_model::{
    Amount, Bytes, Enforced, Evidence, Limit, Limits, Millicores, Phase, QuotaLevel, Ratio,
    Resource,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{ContainerSnapshot, Finding, Subject};

fn kind(finding: &Finding) -> String {
    let suffix = if finding.phase == Phase::Ended { "_ended" } else { "" };
    format!("{}{suffix}", finding.evidence.harm())
}

fn time(finding: &Finding) -> Timestamp {
    let now = Timestamp::now();
    now.checked_sub(finding.age(Instant::now())).unwrap_or(now)
}

pub(crate) fn finding_text(finding: &Finding) -> String {
    let limit = match finding.evidence.harm().resource() {
        Resource::Cpu => finding.limits.tightest::<Millicores>().map(|limit| limit.to_string()),
        Resource::Memory => finding.limits.tightest::<Bytes>().map(|limit| limit.to_string()),
    };
    let is_pod = finding.subject.pod.is_some() && finding.subject.container.is_none();
    let whose = if is_pod { "the pod's " } else { "" };
    let limit = limit.map(|limit| format!("; {whose}limit {limit}")).unwrap_or_default();
    let what = match finding.phase {
        Phase::Began => format!(": {}{limit}", finding.evidence),
        Phase::Ended => String::new(),
    };
    let (time, who) = (time(finding).strftime("%T%.3fZ"), subject_text(&finding.subject));
    format!("{time}  {:<23}  {who}{what}", kind(finding))
}

fn subject_text(subject: &Subject) -> String {
    let container = subject.container.as_ref().map(|id| format!("container {id:.12}"));
    match (&subject.pod, container) {
        (Some(pod), Some(container)) => format!("pod {pod} {container}"),
        (Some(pod), None) => format!("pod {pod}"),
        (None, Some(container)) => container,
        (None, None) => subject.cgroup.replace(char::is_control, "?"),
    }
}

pub(crate) fn finding_json(finding: &Finding) -> Value {
    let fields = json!({
        "time": format!("{:.3}", time(finding)),
        "kind": kind(finding),
        "evidence": evidence(finding.evidence),
    });
    about(&finding.subject, finding.limits, fields)
}

pub(crate) fn container_json(snapshot: &ContainerSnapshot) -> Value {
    let fields = json!({
        "cpu_millicores": snapshot.cpu.map(Amount::get),
        "memory_current_bytes": snapshot.memory_current.map(Amount::get),
        "working_set_bytes": snapshot.working_set.map(Amount::get),
        "unreclaimable_bytes": snapshot.split.map(|split| split.unreclaimable.get()),
        "needed_cache_bytes": snapshot.split.map(|split| split.needed_cache.get()),
        "other_cache_bytes": snapshot.split.map(|split| split.other_cache.get()),
        "cache_is_cold": snapshot.split.map(|split| split.cache_is_cold),
        "throttled": snapshot.throttled.map(Ratio::fraction),
        "cpu_waiting": snapshot.cpu_waiting.map(Ratio::fraction),
        "memory_stalled": snapshot.memory_stalled.map(Ratio::fraction),
        "brake": snapshot.brake.map(<&str>::from),
        "episodes": snapshot.harms.iter().map(|harm| harm.name()).collect::<Vec<_>>(),
    });
    about(&snapshot.subject, snapshot.limits, fields)
}

fn about(subject: &Subject, enforced: Enforced, mut fields: Value) -> Value {
    fields["cgroup"] = json!(subject.cgroup);
    fields["pod_uid"] = json!(subject.pod);
    fields["container_id"] = json!(subject.container);
    fields["limits"] =
        json!({"container": limits(enforced.container), "pod": limits(enforced.pod)});
    if let Some(pod) = &subject.directive {
        fields["namespace"] = json!(pod.namespace);
        fields["pod"] = json!(pod.name);
        fields["container"] = json!(subject.container_name());
    }
    fields
}

fn limits(limits: Limits) -> Value {
    fn limit<A: Amount>(limit: Limit<A>) -> Value {
        limit.amount().map_or_else(|| json!("max"), |amount| json!(amount.get()))
    }
    json!({"cpu_millicores": limits.cpu.map(limit), "memory_bytes": limits.memory.map(limit)})
}

fn evidence(evidence: Evidence) -> Value {
    match evidence {
        Evidence::Throttled { level, periods, stalled, usage } => json!({
            "level": if level == QuotaLevel::Pod { "pod" } else { "container" },
            "periods": periods.fraction(),
            "stalled": stalled.fraction(),
            "usage_millicores": usage.get(),
        }),
        Evidence::CpuPressure { waiting, usage } => {
            json!({"waiting": waiting.fraction(), "usage_millicores": usage.get()})
        }
        Evidence::MemoryPressure { stalled, refaulted, unreclaimable, .. } => json!({
            "stalled": stalled.fraction(),
            "refaulted_bytes_per_second": refaulted.get(),
            "unreclaimable_bytes": unreclaimable.get(),
        }),
        Evidence::MemoryNearLimit { unreclaimable, growth }
        | Evidence::MemoryHeld { unreclaimable, growth } => {
            json!({"unreclaimable_bytes": unreclaimable.get(), "growth_bytes_per_second": growth.get()})
        }
        Evidence::OomKill { scope, processes } => {
            json!({"level": <&str>::from(scope), "processes": processes})
        }
    }
}
