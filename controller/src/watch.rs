//! Follows every kind of object that matters, and reduces each as it arrives.

use std::{collections::HashSet, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use futures::{Stream, StreamExt, stream};
use headroom_api::{ClusterSizingDefaults, SizingDefaults, SizingPolicy, WorkloadSizing};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
    autoscaling::v2::HorizontalPodAutoscaler,
    batch::v1::{CronJob, Job},
    core::v1::{ConfigMap, LimitRange, Namespace, Node, Pod, ReplicationController, ResourceQuota},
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
use tokio::{sync::mpsc, task::JoinSet};
use tracing::warn;

use crate::{
    facts::{self, ObjectKey, WorkloadObject},
    index::{AutoscalerKey, Change, Part},
    metrics::Metrics,
    names, version,
};

const BACKLOG: usize = 1024;
const VERSION_CHECK_EVERY: Duration = Duration::from_mins(10);

pub(crate) struct Watches {
    messages: mpsc::Receiver<Message>,
    unlisted: usize,
    _tasks: JoinSet<()>,
}

enum Message {
    Change(Change),
    /// One kind's first list is complete.
    Listed,
}

impl Watches {
    pub(crate) fn start(client: &Client, own_namespace: &str, metrics: &Arc<Metrics>) -> Self {
        let (sender, messages) = mpsc::channel(BACKLOG);
        let mut kinds = Kinds { client, metrics, sender, tasks: JoinSet::new() };
        kinds.follow_where(
            Api::<ConfigMap>::namespaced(client.clone(), own_namespace),
            Config::default().fields(&format!("metadata.name={}", names::PAUSE)),
            |_, marker| Change::Pause(marker.is_some()),
        );
        let own_namespace = own_namespace.to_owned();
        kinds.follow_where(
            Api::all(client.clone()),
            Config::default().fields("spec.nodeName!="),
            move |key, pod: Option<Pod>| {
                Change::Pod(key, pod.and_then(|pod| facts::pod(&pod, &own_namespace)).map(Box::new))
            },
        );
        kinds.follow(|key, node: Option<Node>| {
            Change::Node(key.name.as_ref().into(), node.as_ref().map(facts::node))
        });
        kinds.follow(|key, namespace: Option<Namespace>| {
            let facts = namespace.map(|it| (facts::namespace(&it), it.labels().clone()));
            Change::Namespace(key.name.as_ref().into(), facts.map(Box::new))
        });
        kinds.follow(|ObjectKey { namespace, name }, range: Option<LimitRange>| {
            Change::Bound(
                namespace,
                Part::LimitRange(name),
                range.as_ref().map(facts::limit_range).map(Box::new),
            )
        });
        kinds.follow(|ObjectKey { namespace, name }, quota: Option<ResourceQuota>| {
            Change::Bound(
                namespace,
                Part::Quota(name),
                quota.as_ref().map(facts::quota).map(Box::new),
            )
        });
        kinds.follow(|key, object: Option<HorizontalPodAutoscaler>| {
            Change::Autoscaler(
                AutoscalerKey::Horizontal(key),
                object.as_ref().and_then(facts::horizontal),
            )
        });
        kinds.follow_if_installed(&vertical_autoscalers(), |key, object| {
            Change::Autoscaler(
                AutoscalerKey::Vertical(key),
                object.as_ref().and_then(facts::vertical),
            )
        });
        kinds.follow(workload::<Deployment>);
        kinds.follow(workload::<StatefulSet>);
        kinds.follow(workload::<DaemonSet>);
        kinds.follow(workload::<ReplicaSet>);
        kinds.follow(workload::<ReplicationController>);
        kinds.follow(workload::<Job>);
        kinds.follow(workload::<CronJob>);
        kinds.follow(|key, policy: Option<SizingPolicy>| {
            Change::Policy(key, policy.map(trimmed).map(Box::new))
        });
        kinds.follow(|key, defaults: Option<SizingDefaults>| {
            Change::Defaults(key, defaults.map(trimmed).map(Box::new))
        });
        kinds.follow(|key, defaults: Option<ClusterSizingDefaults>| {
            Change::ClusterDefaults(key.name, defaults.map(trimmed).map(Box::new))
        });
        kinds.follow(|key, sizing: Option<WorkloadSizing>| {
            Change::Sizing(key, sizing.map(|sizing| Box::new(sizing.into())))
        });

        let Kinds { sender, mut tasks, .. } = kinds;
        let unlisted = tasks.len();
        tasks.spawn(follow_version(client.clone(), sender));
        Self { messages, unlisted, _tasks: tasks }
    }

    /// Whether every kind has been listed in full at least once.
    pub(crate) const fn is_listed(&self) -> bool {
        self.unlisted == 0
    }

    /// The next change, or `None` when a first list has ended. Safe to cancel.
    pub(crate) async fn next(&mut self) -> Option<Change> {
        match self.messages.recv().await {
            Some(Message::Change(change)) => return Some(change),
            Some(Message::Listed) => self.unlisted -= 1,
            None => std::future::pending().await,
        }
        None
    }
}

fn workload<K: WorkloadObject>(key: ObjectKey, object: Option<K>) -> Change {
    Change::Workload(key.workload(K::KIND), object.map(|object| facts::workload(&object).into()))
}

pub(crate) fn vertical_autoscalers() -> ApiResource {
    let kind = GroupVersionKind::gvk("autoscaling.k8s.io", "v1", "VerticalPodAutoscaler");
    ApiResource::from_gvk(&kind)
}

fn trimmed<K: Resource>(mut object: K) -> K {
    object.meta_mut().managed_fields = None;
    object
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
    tasks: JoinSet<()>,
}

impl Kinds<'_> {
    /// `reduce` gets `None` for an object that is gone.
    fn follow<K: Watchable>(
        &mut self,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) {
        self.follow_where(Api::all(self.client.clone()), Config::default(), reduce);
    }

    /// A kind that is not installed has no objects, and is looked for again with a back-off.
    fn follow_if_installed(
        &mut self,
        resource: &ApiResource,
        reduce: impl Fn(ObjectKey, Option<DynamicObject>) -> Change + Send + 'static,
    ) {
        let events = watcher(Api::all_with(self.client.clone(), resource), Config::default());
        let events = events.default_backoff().flat_map(|event| {
            stream::iter(match event {
                Err(Error::InitialListFailed(kube::Error::Api(status)))
                    if status.is_not_found() =>
                {
                    vec![Ok(Event::Init), Ok(Event::InitDone)]
                }
                event => vec![event],
            })
        });
        self.relay(resource.kind.clone(), events, reduce);
    }

    fn follow_where<K: Watchable>(
        &mut self,
        api: Api<K>,
        config: Config,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) {
        self.relay(K::kind(&()).into(), watcher(api, config).default_backoff(), reduce);
    }

    fn relay<K: Resource + Send>(
        &mut self,
        kind: String,
        events: impl Stream<Item = Result<Event<K>, Error>> + Send + 'static,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change + Send + 'static,
    ) {
        let (sender, metrics) = (self.sender.clone(), self.metrics.clone());
        self.tasks.spawn(async move {
            let mut events = pin!(events);
            let mut roll = Roll::default();
            while let Some(event) = events.next().await {
                let messages = match event {
                    Ok(event) => roll.call(event, &reduce),
                    Err(error) => {
                        warn!(%kind, %error, "cannot watch; if this lasts, check RBAC and the CRDs");
                        metrics.watch_errors.add(kind.clone());
                        continue;
                    }
                };
                for message in messages {
                    if sender.send(message).await.is_err() {
                        return;
                    }
                }
            }
        });
    }
}

/// The names of one kind's objects, so that a new list shows what was deleted meanwhile.
#[derive(Default)]
struct Roll {
    known: HashSet<ObjectKey>,
    /// Known, and not yet seen in the list that is being read.
    missing: HashSet<ObjectKey>,
    listed: bool,
}

impl Roll {
    fn call<K: Resource>(
        &mut self,
        event: Event<K>,
        reduce: impl Fn(ObjectKey, Option<K>) -> Change,
    ) -> Vec<Message> {
        let change = |key, object| Message::Change(reduce(key, object));
        match event {
            Event::Init => {
                self.missing.extend(self.known.drain());
                Vec::new()
            }
            Event::Apply(object) | Event::InitApply(object) => {
                let key = ObjectKey::of(&object);
                self.missing.remove(&key);
                self.known.insert(key.clone());
                vec![change(key, Some(object))]
            }
            Event::Delete(object) => {
                let key = ObjectKey::of(&object);
                self.known.remove(&key);
                vec![change(key, None)]
            }
            Event::InitDone => {
                let first = !std::mem::replace(&mut self.listed, true);
                let gone = std::mem::take(&mut self.missing).into_iter();
                gone.map(|key| change(key, None)).chain(first.then_some(Message::Listed)).collect()
            }
        }
    }
}

/// The control plane is upgraded under a running controller.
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
    use kube::api::ObjectMeta;

    use super::*;

    fn listed(name: &str) -> Event<Node> {
        let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
        Event::InitApply(Node { metadata, ..Node::default() })
    }

    fn story(roll: &mut Roll, events: impl IntoIterator<Item = Event<Node>>) -> Vec<String> {
        let reduce = |key: ObjectKey, node: Option<Node>| {
            Change::Node(key.name.as_ref().into(), node.as_ref().map(facts::node))
        };
        let told = |message| match message {
            Message::Change(Change::Node(name, Some(_))) => format!("+{name}"),
            Message::Change(Change::Node(name, None)) => format!("-{name}"),
            Message::Change(_) => panic!("only nodes are watched"),
            Message::Listed => "listed".to_owned(),
        };
        events.into_iter().flat_map(|event| roll.call(event, reduce)).map(told).collect()
    }

    #[test]
    fn a_new_list_shows_deletions_but_only_once_it_is_complete() {
        let mut roll = Roll::default();
        let first = [Event::Init, listed("a"), listed("b"), listed("c"), Event::InitDone];
        assert_eq!(story(&mut roll, first), ["+a", "+b", "+c", "listed"]);
        let broken_off = [Event::Init, listed("a"), Event::Init];
        assert_eq!(story(&mut roll, broken_off), ["+a"]);
        let whole = [listed("b"), listed("c"), Event::InitDone];
        assert_eq!(story(&mut roll, whole), ["+b", "+c", "-a"]);
    }
}
