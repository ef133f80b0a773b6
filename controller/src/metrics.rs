//! Prometheus metrics. Every label comes from a fixed set, so none grows with the cluster.

use std::{borrow::Cow, fmt, sync::atomic::AtomicU64};

use headroom_sizing::{
    notice::{Cause, Notice, Outcome},
    status::WorkloadStatus,
};
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};

type Label = [(&'static str, Cow<'static, str>); 1];

/// A counter with one label.
pub(crate) struct Tally {
    label: &'static str,
    counters: Family<Label, Counter>,
}

impl Tally {
    pub(crate) fn add(&self, value: impl Into<Cow<'static, str>>) {
        self.add_many(value, 1);
    }

    pub(crate) fn add_many(&self, value: impl Into<Cow<'static, str>>, count: u64) {
        self.counters.get_or_create(&[(self.label, value.into())]).inc_by(count);
    }
}

pub(crate) struct Metrics {
    pub(crate) leader: Gauge,
    pub(crate) agents: Gauge,
    pub(crate) workloads: Gauge,
    pub(crate) feed_events: Tally,
    pub(crate) feed_summaries: Counter,
    pub(crate) feed_duplicates: Counter,
    pub(crate) feed_dropped: Tally,
    pub(crate) feed_refusals: Tally,
    pub(crate) writes: Tally,
    pub(crate) write_errors: Tally,
    pub(crate) watch_errors: Tally,
    pub(crate) steps: Tally,
    pub(crate) admissions: Tally,
    resizes: Tally,
    reverts: Tally,
    holds: Tally,
    reaction: Histogram,
    pods: Gauge,
    unguarded_pods: Gauge,
    degraded_workloads: Gauge,
    monthly_savings: Gauge<f64, AtomicU64>,
    registry: Registry,
}

struct Builder(Registry);

impl Builder {
    fn add<M: Metric + Clone>(&mut self, name: &str, help: &str, metric: M) -> M {
        self.0.register(name, help, metric.clone());
        metric
    }

    fn plain<M: Metric + Clone + Default>(&mut self, name: &str, help: &str) -> M {
        self.add(name, help, M::default())
    }

    fn tally(&mut self, name: &str, label: &'static str, help: &str) -> Tally {
        Tally { label, counters: self.plain(name, help) }
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Builder(Registry::with_prefix("headroom"));
        Self {
            leader: all.plain("leader", "1 on the replica that leads"),
            agents: all.plain("feed_agents", "Agents with an open stream"),
            workloads: all.plain("workloads", "Workloads that a policy covers"),
            feed_events: all.tally("feed_events", "kind", "Starts and ends of harm taken in"),
            feed_summaries: all.plain("feed_summaries", "Usage summaries taken in"),
            feed_duplicates: all
                .plain("feed_duplicates", "Events that were sent again and passed over"),
            feed_dropped: all.tally(
                "feed_dropped",
                "kind",
                "Messages that agents' full buffers lost",
            ),
            feed_refusals: all.tally("feed_refusals", "reason", "Streams and reports refused"),
            writes: all.tally("writes", "kind", "Writes that the API server accepted"),
            write_errors: all.tally("write_errors", "kind", "Writes that failed or were dropped"),
            watch_errors: all.tally("watch_errors", "kind", "Lists and watches that failed"),
            steps: all.tally("steps", "input", "Inputs that the state machine has taken"),
            admissions: all.tally("admissions", "outcome", "New pods that the webhook was shown"),
            resizes: all.tally(
                "resizes",
                "reason",
                "Container resizes that the API server accepted",
            ),
            reverts: all.tally("reverts", "symptom", "Containers put back to their last good size"),
            holds: all.tally("holds", "reason", "Changes that were held or withdrawn"),
            reaction: all.add(
                "reaction_seconds",
                "From the wish to raise or revert until the node shows the new size",
                Histogram::new(exponential_buckets(0.125, 2.0, 12)),
            ),
            pods: all.plain("pods", "Running pods of covered workloads"),
            unguarded_pods: all
                .plain("unguarded_pods", "Covered pods whose node's agent is silent"),
            degraded_workloads: all
                .plain("degraded_workloads", "Workloads whose changes keep failing"),
            monthly_savings: all
                .plain("monthly_savings", "Estimated, were every recommendation applied"),
            registry: all.0,
        }
    }
}

impl Metrics {
    pub(crate) fn count_notice(&self, notice: &Notice) {
        match (&notice.outcome, notice.cause) {
            (Outcome::Requested, cause) => {
                self.resizes.add(notice.reason());
                if let Cause::Revert(symptom, _) = cause {
                    self.reverts.add(symptom.to_string());
                }
            }
            (Outcome::Confirmed { after }, Cause::Harm(_) | Cause::Revert(..)) => {
                self.reaction.observe(after.as_secs_f64());
            }
            (Outcome::Held(hold) | Outcome::Withdrawn(hold), _) => self.holds.add(hold.reason()),
            (Outcome::Confirmed { .. } | Outcome::Evicted | Outcome::Reported, _) => {}
        }
    }

    /// Moves the totals from one workload's old share to its new one.
    pub(crate) fn replace_share(&self, old: Share, new: Share) {
        self.pods.inc_by(new.pods - old.pods);
        self.unguarded_pods.inc_by(new.unguarded - old.unguarded);
        self.degraded_workloads.inc_by(new.degraded - old.degraded);
        self.monthly_savings.inc_by(new.savings - old.savings);
    }

    /// A standby reports zeros, so that a sum over replicas is right.
    pub(crate) fn clear_leadership(&self) {
        let Self { leader, agents, workloads, pods, unguarded_pods, degraded_workloads, .. } = self;
        for gauge in [leader, agents, workloads, pods, unguarded_pods, degraded_workloads] {
            gauge.set(0);
        }
        self.monthly_savings.set(0.0);
    }

    pub(crate) fn encode(&self) -> Result<String, fmt::Error> {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).map(|()| page)
    }
}

/// What one workload adds to the totals.
#[derive(Clone, Copy, Default)]
pub(crate) struct Share {
    pods: i64,
    unguarded: i64,
    degraded: i64,
    savings: f64,
}

impl From<&WorkloadStatus> for Share {
    fn from(status: &WorkloadStatus) -> Self {
        let savings = status.advice.values().map(|advice| advice.monthly_savings);
        Self {
            pods: status.pods.running.into(),
            unguarded: status.pods.unguarded.into(),
            degraded: status.degraded.into(),
            savings: savings.filter(|amount| amount.is_finite()).sum(),
        }
    }
}
