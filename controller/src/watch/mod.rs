//! Watches every kind of object that matters. A [`Relay`] per kind reduces each object to facts as
//! it arrives, and [`Watches`] hands them to the index as [`Change`]s.

mod census;
mod lean;
mod names;
mod relay;

use std::{fmt::Debug, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, stream};
use headroom_api::{
    ClusterSizingDefaults, SizingDefaults, SizingPolicy, WorkloadSizing,
    names::{CONTROLLER, PAUSE},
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
};

use crate::{
    client::version,
    index::{AutoscalerKey, Change, Part},
    telemetry::metrics::Metrics,
};
use census::Census;
use lean::Lean;
use relay::{Relay, TakeCensus};

const BACKLOG: usize = 1024;
/// Each list opens a connection, and holds a page in memory.
const LISTS_AT_ONCE: usize = 2;
/// A parsed page takes several times what its JSON does, and the allocator keeps that.
const PAGE_LENGTH: u32 = 200;
const VERSION_CHECK_EVERY: Duration = Duration::from_mins(10);
/// The API server ends a watch after this long, and the client gives up on one that is silent for
/// five seconds more. Either way it resumes where it was, with no list.
const WATCH_SECONDS: u32 = 15;

pub(crate) struct Watches {
    messages: mpsc::Receiver<Message>,
    /// Counts the times that [`Self::catch_up`] was called.
    round: watch::Sender<u64>,
    /// How many kinds that concerns.
    checked: usize,
    /// The kinds that are not yet known to be current in this round.
    behind: usize,
    /// The turn to list `WorkloadSizing`s, which is given once.
    sizings_turn: Arc<Semaphore>,
    _tasks: JoinSet<()>,
}

enum Message {
    Change(Change),
    /// One kind has shown all that happened before this round began.
    Current(u64),
}

impl Watches {
    pub(crate) fn start(client: &Client, own_namespace: &str, metrics: &Arc<Metrics>) -> Self {
        let (sender, messages) = mpsc::channel(BACKLOG);
        let round = watch::Sender::new(0);
        let turns = Arc::new(Semaphore::new(LISTS_AT_ONCE));
        let (tasks, checked) = (JoinSet::new(), 0);
        let mut kinds = Kinds { client, metrics, sender, round: &round, turns, tasks, checked };
        kinds.follow_what_permits_changes(own_namespace);
        kinds.follow_where(
            Api::namespaced(client.clone(), own_namespace),
            config().fields(&format!("spec.serviceAccountName={CONTROLLER}")),
            |key, pod: Option<Pod>| Change::Replica(key.name, pod.as_ref().and_then(native::feed)),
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
            Change::Node(key.name.as_str().into(), node.as_ref().map(native::node))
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
        let behind = kinds.tasks.len();
        kinds.turns = Arc::new(Semaphore::new(0));
        kinds.follow_and_check(
            Api::all(client.clone()),
            config(),
            |key, sizing: Option<WorkloadSizing>| {
                Change::Sizing(key, sizing.map(|sizing| Box::new(sizing.into())))
            },
        );

        let Kinds { sender, mut tasks, checked, turns: sizings_turn, .. } = kinds;
        tasks.spawn(follow_version(client.clone(), sender));
        Self { messages, round, checked, behind, sizings_turn, _tasks: tasks }
    }

    /// Adds the `WorkloadSizing`s, which [`Self::start`] leaves out. Listed after all else, each
    /// one's history can go straight to the engine, and is never held twice.
    pub(crate) fn list_sizings(&mut self) {
        self.sizings_turn.add_permits(1);
        self.behind += 1;
    }

    /// Makes sure that the kinds on which a planned change depends are not behind. Pods may be,
    /// since every write to one names the version that it was planned for.
    pub(crate) fn catch_up(&mut self) {
        self.round.send_modify(|round| *round += 1);
        self.behind = self.checked;
    }

    /// Whether every kind has been listed, and the last [`Self::catch_up`] is done.
    pub(crate) const fn is_current(&self) -> bool {
        self.behind == 0
    }

    /// The next change, or `None` when one more kind is current. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Change> {
        match self.messages.recv().await {
            Some(Message::Change(change)) => return Some(change),
            Some(Message::Current(round)) => {
                self.behind -= usize::from(round == *self.round.borrow());
            }
            None => std::future::pending().await,
        }
        None
    }
}

/// Boxes an object that is kept whole.
fn kept<K: Resource>(object: Option<K>) -> Option<Box<K>> {
    let mut object = Box::new(object?);
    object.meta_mut().managed_fields = None;
    Some(object)
}

fn workload<K: WorkloadObject>(key: ObjectKey, object: Option<K>) -> Change {
    Change::Workload(key.workload(K::KIND), object.map(|object| native::workload(&object).into()))
}

pub(crate) fn config() -> Config {
    Config::default().timeout(WATCH_SECONDS).page_size(PAGE_LENGTH)
}

pub(crate) fn vertical_autoscalers() -> ApiResource {
    let kind = GroupVersionKind::gvk("autoscaling.k8s.io", "v1", "VerticalPodAutoscaler");
    ApiResource::from_gvk(&kind)
}

trait Watchable:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

impl<K> Watchable for K where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static
{
}

struct Kinds<'a> {
    client: &'a Client,
    metrics: &'a Arc<Metrics>,
    sender: mpsc::Sender<Message>,
    round: &'a watch::Sender<u64>,
    turns: Arc<Semaphore>,
    tasks: JoinSet<()>,
    checked: usize,
}

impl Kinds<'_> {
    fn follow_what_permits_changes(&mut self, own_namespace: &str) {
        let client = self.client;
        self.follow_and_check(
            Api::<ConfigMap>::namespaced(client.clone(), own_namespace),
            config().fields(&format!("metadata.name={PAUSE}")),
            |_, marker| Change::Pause(marker.is_some()),
        );
        self.follow_and_check(
            Api::all(client.clone()),
            config(),
            |key, object: Option<Namespace>| {
                let facts =
                    object.map(|object| (native::namespace(&object), object.labels().clone()));
                Change::Namespace(key.name.as_str().into(), facts.map(Box::new))
            },
        );
        self.follow_and_check(Api::<SizingPolicy>::all(client.clone()), config(), |key, policy| {
            Change::Policy(key, kept(policy))
        });
        self.follow_and_check(
            Api::<SizingDefaults>::all(client.clone()),
            config(),
            |key, defaults| Change::Defaults(key, kept(defaults)),
        );
        let cluster_wide = Api::<ClusterSizingDefaults>::all(client.clone());
        self.follow_and_check(cluster_wide, config(), |key, defaults| {
            Change::ClusterDefaults(key.name, kept(defaults))
        });
    }

    /// Watches a kind in every namespace. `reduce` gets `None` for an object that is gone.
    fn follow<K: Watchable>(
        &mut self,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) {
        let reduce = move |key, object: Option<Lean<K>>| reduce(key, object.map(|lean| lean.0));
        self.follow_where(Api::all(self.client.clone()), config(), reduce);
    }

    /// Watches a kind that takes part in [`Watches::catch_up`].
    fn follow_and_check<K: Watchable>(
        &mut self,
        api: Api<K>,
        chosen: Config,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) {
        let (listed, fields) = (api.clone(), chosen.field_selector.clone());
        let take_census = move || Census::take(listed.clone(), fields.clone()).boxed();
        let watch = move || watcher(api.clone(), chosen.clone()).default_backoff();
        self.checked += 1;
        self.relay(K::kind(&()).into(), Some(Box::new(take_census)), watch, reduce);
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
        self.relay(resource.kind.clone(), None, watch, reduce);
    }

    fn follow_where<K: Watchable>(
        &mut self,
        api: Api<K>,
        chosen: Config,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) {
        let watch = move || watcher(api.clone(), chosen.clone()).default_backoff();
        self.relay(K::kind(&()).into(), None, watch, reduce);
    }

    fn relay<K, S>(
        &mut self,
        kind: String,
        take_census: Option<TakeCensus>,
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
            take_census,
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
