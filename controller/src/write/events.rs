//! Turns each notice into a log line and an Event on its pod.

use std::{num::NonZero, sync::Arc};

use backon::{ExponentialBuilder, Retryable};
use futures::StreamExt;
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use headroom_api::{HOLD_ANNOTATION, native::ObjectKey};
use headroom_sizing::outcome::{Cause, Notice, Outcome};
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
};
use kube::{Api, Client, api::ObjectMeta};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_stream::wrappers::ReceiverStream;
use tracing::{info, warn};

use super::post_params;
use crate::{CallError, client::call, names, telemetry::metrics::Metrics};

const BACKLOG: usize = 4096;
const AT_ONCE: usize = 4;
/// The waits double from a second, and add up to two minutes.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new().with_max_times(7);
/// The API server's limit, in bytes.
const LONGEST_MESSAGE: usize = 1024;
/// For planned changes that are held. An HPA holds them on every pod, and the status says so too.
const HELD_RATE: Quota =
    Quota::per_second(NonZero::<u32>::MIN).allow_burst(NonZero::new(500).unwrap());
const KIND: &str = "event";

/// Writes Events in the background. They are best effort, as everywhere in Kubernetes. An Event only
/// reports what was done, so it is not fenced, and is still written after its term has ended.
pub(crate) struct Events {
    /// `None` once it has been flushed.
    queue: Option<mpsc::Sender<Event>>,
    sending: JoinSet<()>,
    metrics: Arc<Metrics>,
    instance: String,
    held: DefaultDirectRateLimiter,
}

impl Events {
    pub(crate) fn start(client: Client, metrics: Arc<Metrics>, instance: &str) -> Self {
        let (queue, queued) = mpsc::channel(BACKLOG);
        let (counts, mut sending) = (metrics.clone(), JoinSet::new());
        sending.spawn(async move {
            let events = ReceiverStream::new(queued);
            events.for_each_concurrent(AT_ONCE, |event| send(&client, &counts, event)).await;
        });
        let held = RateLimiter::direct(HELD_RATE);
        Self { queue: Some(queue), sending, metrics, instance: instance.to_owned(), held }
    }

    /// Whether the notice is to be logged and announced. All are, but for a flood of planned holds.
    pub(crate) fn admits(&self, notice: &Notice) -> bool {
        !matches!((&notice.outcome, notice.cause), (Outcome::Held(_), Cause::Planned))
            || self.held.check().is_ok()
    }

    pub(crate) fn announce(&self, notice: &Notice) {
        let event = event(notice, &self.instance);
        if self.queue.as_ref().is_none_or(|queue| queue.try_send(event).is_err()) {
            self.metrics.write_errors.add(KIND);
        }
    }

    /// Sends the Events that wait, and takes no more.
    pub(crate) async fn flush(&mut self) {
        self.queue = None;
        self.sending.join_next().await;
    }
}

pub(crate) fn log(notice: &Notice) {
    info!(
        reason = notice.reason(),
        namespace = %notice.pod.namespace,
        pod = %notice.pod.name,
        container = %notice.container,
        workload = %notice.workload,
        from = %notice.from,
        to = %notice.to,
        "{notice}"
    );
}

async fn send(client: &Client, metrics: &Metrics, event: Event) {
    let events = Api::namespaced(client.clone(), ObjectKey::of(&event).namespace.as_str());
    let params = post_params();
    let create = || call::with_deadline(events.create(&params, &event));
    match create.retry(RETRIES).when(CallError::may_pass).await {
        // A conflict shows that an earlier try has arrived after all.
        Err(error) if !error.is_conflict() => {
            metrics.write_errors.add(KIND);
            warn!(%error, "cannot record an Event");
        }
        _ => metrics.writes.add(KIND),
    }
}

fn event(notice: &Notice, instance: &str) -> Event {
    let Notice { pod, container, .. } = notice;
    let now = jiff::Timestamp::now();
    let mut message = notice.to_string();
    message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
    // Named as the kubelet names its own, so that a pod's Events list in order.
    let stem = pod.name[..pod.name.floor_char_boundary(200)].trim_end_matches(['-', '.']);
    let annotations = match &notice.outcome {
        Outcome::Held(hold) => Some([(HOLD_ANNOTATION.into(), hold.reason().into())].into()),
        _ => None,
    };
    Event {
        metadata: ObjectMeta {
            name: Some(format!("{stem}.{:x}", now.as_nanosecond())),
            namespace: Some(pod.namespace.to_string()),
            annotations,
            ..ObjectMeta::default()
        },
        // `kubectl describe` finds Events by kind, name and UID.
        involved_object: ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Pod".into()),
            namespace: Some(pod.namespace.to_string()),
            name: Some(pod.name.to_string()),
            uid: Some(pod.uid.to_string()),
            field_path: notice.role.list().map(|list| format!("spec.{list}{{{container}}}")),
            ..ObjectReference::default()
        },
        type_: Some(if notice.is_warning() { "Warning" } else { "Normal" }.into()),
        reason: Some(notice.reason().into()),
        action: Some("Resize".into()),
        message: Some(message),
        count: Some(1),
        event_time: Some(MicroTime(now)),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        source: Some(EventSource { component: Some(names::CONTROLLER.into()), host: None }),
        reporting_component: Some(names::CONTROLLER.into()),
        reporting_instance: Some(instance.into()),
        ..Event::default()
    }
}

#[cfg(test)]
mod tests {
    use headroom_model::Size;
    use headroom_sizing::{
        facts::{PodRef, Role, WorkloadKind},
        outcome::Hold,
    };

    use super::*;

    #[tokio::test]
    async fn a_flood_of_planned_holds_is_cut_short_and_keeps_out_no_other_notice() {
        let client = kube::Config::new("http://127.0.0.1:0".parse().unwrap()).try_into().unwrap();
        let events = Events::start(client, Arc::default(), "a");
        let key = ObjectKey { namespace: "shop".into(), name: "api".into() };
        let held = Notice {
            pod: PodRef::default(),
            workload: key.workload(WorkloadKind::Deployment),
            container: "app".into(),
            role: Role::App,
            from: Size::default(),
            to: Size::default(),
            cause: Cause::Planned,
            outcome: Outcome::Held(Hold::QosClass),
        };
        let admitted = (0..5000).filter(|_| events.admits(&held)).count();
        assert!((500..1000).contains(&admitted), "{admitted}");
        assert!(events.admits(&Notice { cause: Cause::Restore, ..held.clone() }));
        assert!(events.admits(&Notice { outcome: Outcome::Requested, ..held }));
    }
}
