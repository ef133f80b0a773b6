//! What only the leader has, for one term: the means to carry out the engine's effects.

use headroom_api::status::Right;
use headroom_proto::FromController;
use headroom_sizing::{engine::Engine, outcome::Effect};
use tracing::warn;

use crate::{
    driver::Context,
    election::lease::Fence,
    feed::Agents,
    index::{Index, Update},
    sources::{self, Sources},
    telemetry::metrics::{Metrics, Shares},
    write::{Edits, Events, PodWriter, Statuses, Writer, log},
};

pub(crate) struct Leader {
    pub(crate) pods: PodWriter,
    edits: Edits,
    pub(crate) statuses: Statuses,
    pub(crate) sources: Sources,
    pub(crate) shares: Shares,
}

pub(crate) enum News {
    Updates(Vec<Update>),
    Source(sources::News),
}

impl Leader {
    pub(crate) fn new(
        Context { client, options, metrics, clock }: &Context,
        fence: &Fence,
    ) -> Self {
        let writer =
            Writer { client: client.clone(), fence: fence.clone(), metrics: metrics.clone() };
        Self {
            pods: PodWriter::new(writer.clone(), &options.namespace),
            edits: Edits::new(writer.clone()),
            statuses: Statuses::new(writer, *clock),
            sources: Sources::new(client.clone(), *clock, options.prometheus_token_file.clone()),
            shares: Shares::default(),
        }
    }

    /// Waits until a write or a source has moved on. Safe to cancel.
    pub(crate) async fn next(&mut self, index: &mut Index, engine: &Engine) -> News {
        News::Updates(tokio::select! {
            Some(written) = self.pods.next() => vec![Update::Input(written.into_input(index))],
            Some(news) = self.sources.next() => return News::Source(news),
            updates = self.statuses.advance(index, engine) => updates,
            Some(()) = self.edits.advance() => Vec::new(),
        })
    }

    /// Queues an effect without waiting. Its result comes back as an input.
    pub(crate) fn perform(
        &mut self,
        effect: Effect,
        index: &Index,
        agents: &mut Agents,
        events: &Events,
        metrics: &Metrics,
    ) {
        match effect {
            Effect::Write(write) => self.pods.start(*write),
            Effect::Evict(pod) if index.policies.withholds(Right::Eviction) => {
                self.pods.refuse_eviction(pod);
            }
            Effect::Evict(pod) => self.pods.evict(pod, index),
            Effect::Edit(id, edits) => self.edits.replace(id, edits, index),
            Effect::Notify(notice) => {
                metrics.count_notice(&notice);
                if !events.admits(&notice) {
                    return;
                }
                log(&notice);
                if !index.policies.suppresses(&notice.workload, notice.reason()) {
                    events.announce(&notice);
                }
            }
            Effect::Publish(status) => {
                if index.policies.winner(&status.id).is_some() {
                    metrics.totals.update(&mut self.shares, &status.id, Some(&status));
                }
                self.sources.observe(&status);
                self.statuses.publish(*status, index);
            }
            Effect::Direct(node, directive) => {
                agents.send(&node, FromController::Directive(directive));
            }
            Effect::Refuse(node, pod) => agents.refuse(&node, pod),
            Effect::Unplaced(node, pod) => {
                metrics.unplaced_oom_kills.inc();
                warn!(%node, pod_uid = %pod, "an OOM kill matches no container that Headroom sizes");
            }
        }
    }
}
