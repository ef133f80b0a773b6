//! Prometheus metrics. Every label comes from a fixed set, so none grows with the cluster.

mod totals;

use std::{borrow::Cow, fmt};

use headroom_model::{Harm, Millicores, Resource};
use headroom_sizing::{
    outcome::{Cause, Hold, Notice, Outcome},
    record::Symptom,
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
pub(crate) use totals::Shares;
use totals::Totals;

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
    pub(crate) standby_agents: Gauge,
    pub(crate) standby_summaries: Counter,
    pub(crate) workloads: Gauge,
    pub(crate) feed_events: Tally,
    pub(crate) feed_summaries: Counter,
    pub(crate) feed_duplicates: Counter,
    pub(crate) feed_dropped: Tally,
    pub(crate) missed_oom_kills: Counter,
    pub(crate) unplaced_oom_kills: Counter,
    pub(crate) feed_refusals: Tally,
    pub(crate) writes: Tally,
    pub(crate) write_errors: Tally,
    pub(crate) watch_errors: Tally,
    pub(crate) steps: Tally,
    pub(crate) admissions: Tally,
    pub(crate) totals: Totals,
    resizes: Tally,
    reverts: Tally,
    holds: Tally,
    reaction: Histogram,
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

    /// Registers a counter. The `expected` values start at zero, since Prometheus sees no rise in a
    /// new series. Others appear as they are counted.
    fn tally(
        &mut self,
        name: &str,
        label: &'static str,
        expected: impl IntoIterator<Item: ToString>,
        help: &str,
    ) -> Tally {
        let tally = Tally { label, counters: self.plain(name, help) };
        expected.into_iter().for_each(|value| tally.add_many(value.to_string(), 0));
        tally
    }
}

impl Default for Metrics {
    fn default() -> Self {
        let mut all = Builder(Registry::with_prefix("headroom"));
        let other_symptoms =
            [Symptom::Restarts, Symptom::NotReady, Symptom::Guardrail, Symptom::Requested];
        let shortages = [
            Hold::CpuCeiling(Millicores(0)),
            Hold::ClusterCeiling(Resource::Cpu),
            Hold::AgentSilent,
            Hold::NodePressure,
        ];
        Self {
            resizes: all.tally(
                "resizes",
                "reason",
                ["Resized", "Raised", "Reverted", "SteppedBack"],
                "Container resizes that the API server accepted, by their Event's reason",
            ),
            reverts: all.tally(
                "reverts",
                "symptom",
                Harm::ALL.map(Symptom::Harm).into_iter().chain(other_symptoms),
                "Containers put back to their last good size",
            ),
            holds: all.tally(
                "holds",
                "reason",
                shortages.iter().map(Hold::reason),
                "Changes that were held or withdrawn",
            ),
            reaction: all.add(
                "reaction_seconds",
                "From the wish to raise or revert until the node shows the new size",
                Histogram::new(exponential_buckets(0.125, 2.0, 12)),
            ),
            admissions: all.tally(
                "admissions",
                "outcome",
                ["sized", "unchanged"],
                "New pods that the webhook was shown: sized, unchanged, late, unreadable",
            ),
            workloads: all.plain("workloads", "Workloads that a policy covers"),
            totals: Totals::register(&mut all),
            leader: all.plain("leader", "1 on the replica that leads"),
            agents: all.plain("feed_agents", "Agents with an open stream"),
            standby_agents: all
                .plain("standby_agents", "Agents that report to this replica while it stands by"),
            standby_summaries: all
                .plain("standby_summaries", "Usage summaries taken in while standing by"),
            feed_events: all.tally(
                "feed_events",
                "kind",
                Harm::ALL,
                "Starts and ends of harm taken in",
            ),
            feed_summaries: all.plain("feed_summaries", "Usage summaries taken in"),
            feed_duplicates: all
                .plain("feed_duplicates", "Events that were sent again and passed over"),
            missed_oom_kills: all.plain(
                "missed_oom_kills",
                "Processes killed while their node's agent was down, or whose event died with it",
            ),
            unplaced_oom_kills: all.plain(
                "unplaced_oom_kills",
                "Reported kills that matched no container in a pod's status",
            ),
            feed_dropped: all.tally(
                "feed_dropped",
                "kind",
                ["events", "reports"],
                "Messages that agents' full buffers lost",
            ),
            feed_refusals: all.tally(
                "feed_refusals",
                "reason",
                ["InvalidToken", "ForeignPod"],
                "Streams and reports refused",
            ),
            writes: all.tally("writes", "kind", ["resize"], "Writes that the API server accepted"),
            write_errors: all.tally(
                "write_errors",
                "kind",
                ["resize"],
                "Writes that failed, conflicts among them, and Events that were dropped",
            ),
            watch_errors: all.tally(
                "watch_errors",
                "kind",
                ["Pod"],
                "Lists and watches that failed",
            ),
            steps: all.tally("steps", "input", ["feed"], "Inputs that the engine has taken"),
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

    /// Sets the leader's gauges to zero, so that a sum over replicas is right.
    pub(crate) fn clear_leadership(&self) {
        for gauge in [&self.leader, &self.workloads] {
            gauge.set(0);
        }
        self.totals.clear();
    }

    pub(crate) fn encode(&self) -> Result<String, fmt::Error> {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).map(|()| page)
    }
}
