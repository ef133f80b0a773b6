//! The PromQL for one workload.

use std::{collections::BTreeSet, ops::RangeInclusive, time::Duration};

use headroom_api::{SourceProblem, spec::LabelMatchers};
use headroom_model::{ContainerName, Timestamp};
use headroom_sizing::facts::{WorkloadId, WorkloadKind};

use crate::NoData;

pub(crate) const CPU: &str = "container_cpu_usage_seconds_total";
pub(crate) const WORKING_SET: &str = "container_memory_working_set_bytes";
pub(crate) const RSS: &str = "container_memory_rss";
pub(crate) const PERIODS: &str = "container_cpu_cfs_periods_total";
pub(crate) const THROTTLED_PERIODS: &str = "container_cpu_cfs_throttled_periods_total";
pub(crate) const RESTARTS: &str = "kube_pod_container_status_restarts_total";
const LAST_REASON: &str = "kube_pod_container_status_last_terminated_reason";
const REASON: &str = "kube_pod_container_status_terminated_reason";
const LIMITS: &str = "kube_pod_container_resource_limits";

/// A week of five-minute steps, and well under the 11,000 that Prometheus allows.
const MOST_POINTS: u64 = 2016;
const HOUR: Duration = Duration::from_hours(1);

/// The API server cuts a `generateName` to this length, and adds five random characters.
const LONGEST_BASE: usize = 58;
const RANDOM: &str = "[bcdfghjklmnpqrstvwxz2456789]{5}";

/// Points at `start`, and at each `step` from there to `end`. Each stands for the step before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub(crate) start: Timestamp,
    pub(crate) end: Timestamp,
    pub(crate) step: Duration,
}

impl Range {
    pub fn before(now: Timestamp, span: Duration, finest: Duration) -> Self {
        let step = finest.as_secs().max(span.as_secs().div_ceil(MOST_POINTS)).max(1);
        let points = span.as_secs().div_ceil(step).max(1);
        // On multiples of the step, since query front ends move other ranges there anyway.
        let end = Timestamp::from_unix_seconds(now.unix_seconds() / step * step);
        let start = end - Duration::from_secs(step * (points - 1));
        Self { start, end, step: Duration::from_secs(step) }
    }

    /// The same time in steps of an hour, for figures that are only summed.
    pub(crate) fn hourly(self) -> Self {
        let step = HOUR.max(self.step);
        let steps = self.end.since(self.start).as_secs() / step.as_secs();
        Self { start: self.end - step * steps as u32, step, ..self }
    }
}

/// Writes the queries about one workload. Each gives one series for each container, and keeps the
/// usual label that shows whether the store has the workload in several clusters.
pub(crate) struct Queries {
    /// Without its braces.
    selector: String,
    is_batch: bool,
}

impl Queries {
    pub(crate) fn new(
        id: &WorkloadId,
        containers: &[ContainerName],
        matchers: &LabelMatchers,
    ) -> Result<Self, NoData> {
        // An empty pattern would match each pod's own cgroup, whose series name no container.
        if containers.is_empty() {
            let message = "this workload shows no pod template, so only agents can measure it";
            return Err(NoData(SourceProblem::NotFound, message.into()));
        }
        let containers: Vec<_> = containers.iter().map(|name| literal(name.as_str())).collect();
        let selector = format!(
            "{matchers}namespace={},pod=~{},container=~{}",
            quoted(id.namespace.as_str()),
            quoted(&pod_names(id)?),
            quoted(&containers.join("|")),
        );
        Ok(Self { selector, is_batch: id.kind.is_batch() })
    }

    /// The most CPU that any pod used in a step, as a mean over the window.
    pub(crate) fn cpu(&self, step: Duration, window: Duration) -> String {
        let (step, window) = (step.as_secs(), window.as_secs().max(1));
        let mut rate = format!("rate({CPU}{{{}}}[{window}s])", self.selector);
        if step > window {
            rate = format!("max_over_time({rate}[{step}s:{window}s])");
        }
        format!("max by (container, cluster) ({rate})")
    }

    /// The highest value that any pod had in a span.
    pub(crate) fn peak(&self, metric: &str, span: Duration) -> String {
        self.peak_where(metric, "", span)
    }

    pub(crate) fn memory_limit(&self, span: Duration) -> String {
        self.peak_where(LIMITS, r#",resource="memory""#, span)
    }

    fn peak_where(&self, metric: &str, more: &str, span: Duration) -> String {
        let (selector, span) = (&self.selector, span.as_secs());
        format!(
            "max by (container, cluster) (max_over_time({metric}{{{selector}{more}}}[{span}s]))"
        )
    }

    /// The rise of a counter in a step, over all pods.
    pub(crate) fn rise(&self, metric: &str, step: Duration) -> String {
        let (selector, step) = (&self.selector, step.as_secs());
        format!("sum by (container, cluster) (increase({metric}{{{selector}}}[{step}s]))")
    }

    /// The restarts in a step that followed an OOM kill, and the runs of a Job that ended in one.
    /// cAdvisor's own count goes away with the container that it is about.
    pub(crate) fn kills(&self, step: Duration) -> String {
        const OOM: &str = r#",reason="OOMKilled""#;
        let (selector, ago) = (&self.selector, format!("offset {}s", step.as_secs()));
        // kube-state-metrics may run twice.
        let of = |metric: &str, more: &str, when: &str| {
            format!("max by (pod, container, cluster) ({metric}{{{selector}{more}}} {when})")
        };
        let (now, before) = (of(RESTARTS, "", ""), of(RESTARTS, "", &ago));
        let restarts = format!("(({now} - {before}) or clamp_max({now}, 1)) > 0");
        let mut kills = format!("({restarts}) and ({} == 1)", of(LAST_REASON, OOM, ""));
        if self.is_batch {
            let (now, before) = (of(REASON, OOM, ""), of(REASON, OOM, &ago));
            kills = format!("({kills}) or (({now} == 1) unless ({before} == 1))");
        }
        format!("sum by (container, cluster) ({kills})")
    }
}

/// A regular expression for the whole of the names that this kind of workload gives its pods, past
/// ones too. `api-.*` would also catch the pods of `api-gateway`.
fn pod_names(id: &WorkloadId) -> Result<String, NoData> {
    let name = literal(&id.name);
    let base = match (&id.kind, LONGEST_BASE.checked_sub(id.name.len() + 1)) {
        (WorkloadKind::StatefulSet, _) => return Ok(format!("{name}-[0-9]+")),
        (_, None) => {
            let message = format!(
                "the names of this workload's pods hold only the first {LONGEST_BASE} characters \
                 of its own, so Prometheus cannot tell them from another's"
            );
            return Err(NoData(SourceProblem::NotFound, message));
        }
        (WorkloadKind::Deployment, Some(room)) => template_hash(room),
        // An Argo Rollout hashes as a Deployment does. Other controllers own their pods directly.
        (WorkloadKind::Other(_), Some(room)) => template_hash(room) + "?",
        // The scheduled time, in minutes since the epoch.
        (WorkloadKind::CronJob, Some(room)) => infix("[0-9]", 8..=8, room),
        _ => String::new(),
    };
    Ok(format!("{name}-{base}{RANDOM}"))
}

/// Matches a pod template's hash, which is a 32-bit number with its digits spelled in these
/// characters.
fn template_hash(room: usize) -> String {
    infix("[4-9bcdf]", 6..=10, room)
}

/// Characters of a class and then a dash, as far as there is room for them.
fn infix(class: &str, lengths: RangeInclusive<usize>, room: usize) -> String {
    let spellings = lengths.map(|length| {
        format!("{class}{{{}}}{}", length.min(room), if length < room { "-" } else { "" })
    });
    format!("({})", Vec::from_iter(spellings.collect::<BTreeSet<_>>()).join("|"))
}

/// A regular expression that matches only `text`.
fn literal(text: &str) -> String {
    let escape = |c: char| (c.is_ascii_punctuation() && c != '-').then_some('\\');
    text.chars().flat_map(|c| escape(c).into_iter().chain([c])).collect()
}

/// Quotes a PromQL string, which takes every escape that JSON writes.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
