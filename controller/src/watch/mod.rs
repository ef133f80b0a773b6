//! Watches every kind of object that matters. A [`Relay`] per kind reduces each object to facts as
//! it arrives, and [`Watches`] hands them to the index as [`Change`]s.

mod lean;
mod relay;

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use headroom_api::{
    ClusterSizingDefaults, SizingDefaults, SizingPolicy, WorkloadSizing,
    native::{self, ObjectKey, WorkloadObject},
};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    batch::v1::{CronJob, Job},
    core::v1::{ConfigMap, LimitRange, Namespace, Node, Pod, ReplicationController, ResourceQuota},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::{
        WatchStreamExt,
        watcher::{Config, Error, Event, watcher},
    },
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::{Semaphore, mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{
    client::version,
    index::{AutoscalerKey, Change, Part},
    names,
    telemetry::metrics::Metrics,
};
use lean::Lean;
use relay::Relay;

const BACKLOG: usize = 1024;
/// Each list opens a connection. All at once, they would hold up a new leader's first renewal.
const LISTS_AT_ONCE: usize = 2;
const VERSION_CHECK_EVERY: Duration = Duration::from_mins(10);
/// The API server ends a watch after this long, and the client gives up on one that is silent for
/// five seconds more. Either way it resumes where it was, with no list.
const WATCH_SECONDS: u32 = 15;

pub(crate) struct Watches {
    messages: mpsc::Receiver<Message>,
    kinds: usize,
    /// Counts the times that every kind was asked to be listed anew.
    round: u64,
    /// When this round's lists are to begin, unless they have.
    begins: Option<Instant>,
    /// The latest round that has begun.
    begun: watch::Sender<u64>,
    /// In this round.
    unlisted: usize,
    _tasks: JoinSet<()>,
}

enum Message {
    Change(Change),
    /// One kind's first list of this round is complete.
    Listed(u64),
}

impl Watches {
    pub(crate) fn start(client: &Client, own_namespace: &str, metrics: &Arc<Metrics>) -> Self {
        let (sender, messages) = mpsc::channel(BACKLOG);
        let begun = watch::Sender::new(0);
        let turns = Arc::new(Semaphore::new(LISTS_AT_ONCE));
        let mut kinds =
            Kinds { client, metrics, sender, round: &begun, turns, tasks: JoinSet::new() };
        kinds.follow_where(
            Api::<ConfigMap>::namespaced(client.clone(), own_namespace),
            config().fields(&format!("metadata.name={}", names::PAUSE)),
            |_, marker| Change::Pause(marker.is_some()),
        );
        let own_namespace = own_namespace.to_owned();
        kinds.follow_where(
            Api::all(client.clone()),
            config().fields("spec.nodeName!="),
            move |key, pod: Option<Lean<Pod>>| {
                Change::Pod(
                    key,
                    pod.and_then(|pod| native::pod(&pod.0, &own_namespace)).map(Box::new),
                )
            },
        );
        kinds.follow(|key, node: Option<Node>| {
            Change::Node(key.name.as_ref().into(), node.as_ref().map(native::node))
        });
        kinds.follow(|key, namespace: Option<Namespace>| {
            let facts =
                namespace.map(|object| (native::namespace(&object), object.labels().clone()));
            Change::Namespace(key.name.as_ref().into(), facts.map(Box::new))
        });
        kinds.follow(|ObjectKey { namespace, name }, range: Option<LimitRange>| {
            Change::Bound(
                namespace,
                Part::LimitRange(name),
                range.as_ref().map(native::limit_range).map(Box::new),
            )
        });
        kinds.follow(|ObjectKey { namespace, name }, quota: Option<ResourceQuota>| {
            Change::Bound(
                namespace,
                Part::Quota(name),
                quota.as_ref().map(native::quota).map(Box::new),
            )
        });
        kinds.follow(|ObjectKey { namespace, name }, budget: Option<PodDisruptionBudget>| {
            let facts = budget.as_ref().map(native::disruption_budget);
            Change::Bound(namespace, Part::DisruptionBudget(name), facts.map(Box::new))
        });
        kinds.follow(|key, object: Option<HorizontalPodAutoscaler>| {
            Change::Autoscaler(
                AutoscalerKey::Horizontal(key),
                object.as_ref().and_then(native::horizontal),
            )
        });
        kinds.follow_if_installed(&vertical_autoscalers(), |key, object| {
            Change::Autoscaler(
                AutoscalerKey::Vertical(key),
                object.as_ref().and_then(native::vertical),
            )
        });
        kinds.follow(workload::<Deployment>);
        kinds.follow(workload::<StatefulSet>);
        kinds.follow(workload::<DaemonSet>);
        kinds.follow(workload::<ReplicaSet>);
        kinds.follow(workload::<ReplicationController>);
        kinds.follow(workload::<Job>);
        kinds.follow(workload::<CronJob>);
        kinds.follow(|key, policy: Option<SizingPolicy>| Change::Policy(key, policy.map(Box::new)));
        kinds.follow(|key, defaults: Option<SizingDefaults>| {
            Change::Defaults(key, defaults.map(Box::new))
        });
        kinds.follow(|key, defaults: Option<ClusterSizingDefaults>| {
            Change::ClusterDefaults(key.name, defaults.map(Box::new))
        });
        // Its managed fields say when it was last written.
        kinds.follow_where(
            Api::all(client.clone()),
            config(),
            |key, sizing: Option<WorkloadSizing>| {
                Change::Sizing(key, sizing.map(|sizing| Box::new(sizing.into())))
            },
        );

        let Kinds { sender, mut tasks, .. } = kinds;
        let unlisted = tasks.len();
        tasks.spawn(follow_version(client.clone(), sender));
        Self { messages, kinds: unlisted, round: 0, begins: None, begun, unlisted, _tasks: tasks }
    }

    /// Lists every kind anew `after` this long, and goes on watching until then. A watch cannot
    /// tell how far behind it is, but a list is never behind the moment it was asked for.
    pub(crate) fn relist(&mut self, after: Duration) {
        self.round += 1;
        self.begins = Some(Instant::now() + after);
        self.unlisted = self.kinds;
    }

    /// Whether every kind has been listed in full, since the start or the last [`Self::relist`].
    pub(crate) const fn is_listed(&self) -> bool {
        self.unlisted == 0
    }

    /// The next change, or `None` when such a list has ended. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Change> {
        match self.receive().await {
            Some(Message::Change(change)) => return Some(change),
            Some(Message::Listed(round)) => self.unlisted -= usize::from(round == self.round),
            None => std::future::pending().await,
        }
        None
    }

    async fn receive(&mut self) -> Option<Message> {
        if let Some(begins) = self.begins {
            tokio::select! {
                biased;
                () = sleep_until(begins) => self.begins = None,
                message = self.messages.recv() => return message,
            }
            self.begun.send_replace(self.round);
        }
        self.messages.recv().await
    }
}

fn workload<K: WorkloadObject>(key: ObjectKey, object: Option<K>) -> Change {
    Change::Workload(key.workload(K::KIND), object.map(|object| native::workload(&object).into()))
}

pub(crate) fn config() -> Config {
    Config::default().timeout(WATCH_SECONDS)
}

pub(crate) fn vertical_autoscalers() -> ApiResource {
    let kind = GroupVersionKind::gvk("autoscaling.k8s.io", "v1", "VerticalPodAutoscaler");
    ApiResource::from_gvk(&kind)
}

trait Watchable:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static
{
}

impl<K> Watchable for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static
{
}

struct Kinds<'a> {
    client: &'a Client,
    metrics: &'a Arc<Metrics>,
    sender: mpsc::Sender<Message>,
    round: &'a watch::Sender<u64>,
    turns: Arc<Semaphore>,
    tasks: JoinSet<()>,
}

impl Kinds<'_> {
    /// Watches a kind in every namespace. `reduce` gets `None` for an object that is gone.
    fn follow<K: Watchable>(
        &mut self,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) {
        let reduce = move |key, object: Option<Lean<K>>| reduce(key, object.map(|lean| lean.0));
        self.follow_where(Api::all(self.client.clone()), config(), reduce);
    }

    /// Watches a kind that may not be installed. It then has no objects, and is tried with a back-
    /// off.
    fn follow_if_installed(
        &mut self,
        resource: &ApiResource,
        reduce: impl Fn(ObjectKey, Option<DynamicObject>) -> Change + Send + 'static,
    ) {
        let api = Api::all_with(self.client.clone(), resource);
        let or_none = |event| {
            stream::iter(match event {
                Err(Error::InitialListFailed(kube::Error::Api(status)))
                    if status.is_not_found() =>
                {
                    vec![Ok(Event::Init), Ok(Event::InitDone)]
                }
                event => vec![event],
            })
        };
        let watch = move || watcher(api.clone(), config()).default_backoff().flat_map(or_none);
        self.relay(resource.kind.clone(), watch, reduce);
    }

    fn follow_where<K: Watchable>(
        &mut self,
        api: Api<K>,
        chosen: Config,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) {
        let watch = move || watcher(api.clone(), chosen.clone()).default_backoff();
        self.relay(K::kind(&()).into(), watch, reduce);
    }

    fn relay<K, S>(
        &mut self,
        kind: String,
        watch: impl Fn() -> S + Send + 'static,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) where
        K: Resource + Send + 'static,
        S: Stream<Item = Result<Event<K>, Error>> + Send + 'static,
    {
        let (sender, metrics) = (self.sender.clone(), self.metrics.clone());
        let relay = Relay {
            kind,
            sender,
            metrics,
            round: self.round.subscribe(),
            turns: self.turns.clone(),
        };
        self.tasks.spawn(relay.run(watch, reduce));
    }
}

/// Polls the API server's version, since it may be upgraded under a running controller.
async fn follow_version(client: Client, sender: mpsc::Sender<Message>) {
    loop {
        tokio::time::sleep(VERSION_CHECK_EVERY).await;
        if let Ok(minor) = version::of_server(&client).await
            && sender.send(Message::Change(Change::ServerVersion(minor))).await.is_err()
        {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn changes_pass_while_a_round_waits_to_begin_and_only_its_own_lists_end_it() {
        let (sender, messages) = mpsc::channel(BACKLOG);
        let (begun, mut round) = watch::channel(0);
        let mut relay = JoinSet::new();
        relay.spawn(async move {
            sender.send(Message::Listed(0)).await.unwrap();
            sender.send(Message::Change(Change::Pause(true))).await.unwrap();
            round.changed().await.unwrap();
            let listed = Message::Listed(*round.borrow());
            sender.send(listed).await.unwrap();
        });
        let mut watches = Watches {
            messages,
            kinds: 1,
            round: 0,
            begins: None,
            begun,
            unlisted: 1,
            _tasks: relay,
        };
        let (asked, wait) = (Instant::now(), Duration::from_secs(25));
        watches.relist(wait);

        assert!(watches.next().await.is_none());
        assert!(matches!(watches.next().await, Some(Change::Pause(true))));
        assert_eq!((watches.is_listed(), asked.elapsed()), (false, Duration::ZERO));
        assert!(watches.next().await.is_none());
        assert_eq!((watches.is_listed(), asked.elapsed()), (true, wait));
    }
}
