//! Reduces a pod to [`PodFacts`]. `status` reads what the kubelet says of it, `probes` how long
//! its containers may stall, and `authors` who set their sizes.

mod authors;
mod probes;
pub(super) mod status;

use std::{net::SocketAddr, time::Duration};

use headroom_model::{ContainerId, NodeName, PodUid, Resource, Size, Timestamp};
use headroom_sizing::facts::{
    ContainerFacts, Exemption, Exit, Labels, POD_LEVEL, PodFacts, PodPhase, PodRef, PodScopes,
    Role, StoredRecord,
};
use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, Pod, PodAffinityTerm, PodSpec,
};
use kube::ResourceExt;

use super::{
    ObjectKey, is_skipped, labels, owner,
    persisted::Originals,
    resources::{capacity, size},
    version,
};
use crate::{names, native, pod_record};

const SIGKILL_EXIT_CODE: i32 = 137;

/// The facts of a pod on a node, or `None` if it is on none. `workload` is its direct owner, and
/// the controller's index follows the chain from there.
pub fn pod(pod: &Pod, own_namespace: &str) -> Option<PodFacts> {
    let spec = pod.spec.as_ref()?;
    let node = spec.node_name.as_deref().filter(|name| !name.is_empty())?.into();
    Some(describe(pod, spec, pod.metadata.uid.as_deref()?.into(), node, own_namespace))
}

/// The facts of a pod, on a node or not. It is never taken for one of Headroom's own.
pub fn any_pod(pod: &Pod) -> Option<PodFacts> {
    let spec = pod.spec.as_ref()?;
    let node = spec.node_name.as_deref().unwrap_or_default().into();
    Some(describe(pod, spec, pod.metadata.uid.as_deref()?.into(), node, ""))
}

/// The facts of a pod that is being admitted. It has no UID yet, and seldom a node.
pub fn draft(pod: &Pod, own_namespace: &str) -> Option<PodFacts> {
    let spec = pod.spec.as_ref()?;
    let node = spec.node_name.as_deref().or_else(|| only_node(spec)).unwrap_or_default();
    Some(describe(pod, spec, "".into(), node.into(), own_namespace))
}

/// The address of the feed in one of the controller's pods, while that is ready and stays.
pub fn feed(pod: &Pod) -> Option<SocketAddr> {
    let ip = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
    let mut ports = pod.spec.as_ref()?.containers.iter().flat_map(|it| it.ports.iter().flatten());
    let port = ports.find(|port| port.name.as_deref() == Some(names::FEED_PORT))?;
    let is_serving = native::is_ready(pod) && phase(pod) == PodPhase::Running;
    Some(SocketAddr::new(ip, port.container_port.try_into().ok()?)).filter(|_| is_serving)
}

/// The node that the pod's affinity names, which is how a DaemonSet ties each pod to its node.
fn only_node(spec: &PodSpec) -> Option<&str> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
    let mut fields = required.node_selector_terms.first()?.match_fields.iter().flatten();
    let field = fields.find(|field| field.key == "metadata.name" && field.operator == "In")?;
    field.values.as_ref()?.first().map(String::as_str)
}

fn describe(
    pod: &Pod,
    spec: &PodSpec,
    uid: PodUid,
    node: NodeName,
    own_namespace: &str,
) -> PodFacts {
    let ObjectKey { namespace, name } = ObjectKey::of(pod);
    let mut containers: Vec<_> =
        native::containers(spec).map(|(spec, role)| container(pod, spec, role)).collect();
    containers.extend(native::pod_level(spec).map(|size| pod_level(size, &containers)));
    // A collected Vec has room for at least four, in every pod of the cluster.
    containers.shrink_to_fit();
    let may_restart = containers.iter().any(ContainerFacts::may_restart);
    let account = spec.service_account_name.as_deref();
    let is_own = namespace.as_str() == own_namespace
        && matches!(account, Some(names::CONTROLLER | names::AGENT_ACCOUNT));
    PodFacts {
        record: record(pod, &uid, &containers),
        version: version(pod),
        node,
        workload: owner(&pod.metadata),
        phase: phase(pod),
        ready: native::is_ready(pod),
        exempt: is_own.then_some(Exemption::Headroom).or_else(|| exemption(pod)),
        resize: native::resize_condition(pod),
        overhead: capacity(spec.overhead.as_ref()),
        scopes: scopes(spec),
        labels: if may_restart { labels(&pod.metadata) } else { Labels::default() },
        do_not_disrupt_until: do_not_disrupt_until(pod),
        unstarted_since: unstarted_since(pod),
        containers,
        id: PodRef { uid, namespace, name },
    }
}

fn record(pod: &Pod, uid: &PodUid, containers: &[ContainerFacts]) -> StoredRecord {
    match pod_record::read(uid, pod.annotations()) {
        StoredRecord::Absent => Originals::read(Some(&pod.metadata))
            .map(|persisted| StoredRecord::Found(persisted.record(containers).into()))
            .unwrap_or_default(),
        stored => stored,
    }
}

fn phase(pod: &Pod) -> PodPhase {
    match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
        Some("Succeeded" | "Failed") => PodPhase::Finished,
        _ if pod.metadata.deletion_timestamp.is_some() => PodPhase::Terminating,
        Some("Running") => PodPhase::Running,
        _ => PodPhase::Pending,
    }
}

/// Why the pod is never resized, as far as the pod itself tells.
pub fn exemption(pod: &Pod) -> Option<Exemption> {
    let spec = pod.spec.as_ref()?;
    let selected = spec.node_selector.as_ref().and_then(|labels| labels.get("kubernetes.io/os"));
    let mut systems = spec.os.as_ref().map(|os| &os.name).into_iter().chain(selected);
    if is_skipped(&pod.metadata) {
        Some(Exemption::SkipAnnotation)
    } else if pod.annotations().contains_key("kubernetes.io/config.mirror") {
        Some(Exemption::StaticPod)
    } else if systems.any(|name| name == "windows") {
        Some(Exemption::Windows)
    } else {
        None
    }
}

fn restarts_on_resize(container: &Container, resource: Resource) -> bool {
    let mut rules = container.resize_policy.iter().flatten();
    rules.any(|rule| {
        rule.resource_name == resource.to_string() && rule.restart_policy == "RestartContainer"
    })
}

/// Describes pod-level resources as a container that runs while any other does. A resize of them
/// restarts each container that has no limit of its own, and that asks to be restarted.
fn pod_level(spec: Size, containers: &[ContainerFacts]) -> ContainerFacts {
    let lasting = || containers.iter().filter(|container| container.role.lasts());
    ContainerFacts {
        role: Role::Pod,
        restart_on_cpu_resize: lasting()
            .any(|it| it.restart_on_cpu_resize && it.spec.cpu.limit.is_none()),
        restart_on_memory_resize: lasting()
            .any(|it| it.restart_on_memory_resize && it.spec.memory.limit.is_none()),
        id: lasting().any(|container| container.id.is_some()).then(|| POD_LEVEL.into()),
        running_since: lasting().filter_map(|container| container.running_since).min(),
        ..ContainerFacts::new(POD_LEVEL.into(), spec)
    }
}

fn scopes(spec: &PodSpec) -> PodScopes {
    let affinity = spec.affinity.as_ref();
    let towards = affinity.and_then(|rules| rules.pod_affinity.as_ref()).map(|rules| {
        (
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let away = affinity.and_then(|rules| rules.pod_anti_affinity.as_ref()).map(|rules| {
        (
            &rules.required_during_scheduling_ignored_during_execution,
            &rules.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let mut terms = towards.into_iter().chain(away).flat_map(|(required, preferred)| {
        let preferred = preferred.iter().flatten().map(|weighted| &weighted.pod_affinity_term);
        required.iter().flatten().chain(preferred)
    });
    let is_across = |term: &PodAffinityTerm| {
        term.namespace_selector.is_some() || term.namespaces.iter().flatten().next().is_some()
    };
    PodScopes {
        terminating: spec.active_deadline_seconds.is_some(),
        cross_namespace_affinity: terms.any(is_across),
        priority_class: spec
            .priority_class_name
            .as_deref()
            .filter(|name| !name.is_empty())
            .map(Into::into),
    }
}

/// Until when a node autoscaler's annotation forbids eviction. The Eviction API enforces neither
/// annotation. Karpenter's may be a duration from the pod's start.
fn do_not_disrupt_until(pod: &Pod) -> Option<Timestamp> {
    let annotation = |key| pod.annotations().get(key).map(String::as_str);
    let karpenter = annotation("karpenter.sh/do-not-disrupt");
    let for_ever = Timestamp::from_unix_millis(u64::MAX);
    if karpenter == Some("true")
        || annotation("cluster-autoscaler.kubernetes.io/safe-to-evict") == Some("false")
    {
        return Some(for_ever);
    }
    let duration = Duration::try_from(karpenter?.parse::<jiff::SignedDuration>().ok()?).ok()?;
    Some(start_time(pod).map_or(for_ever, |start| start + duration))
}

fn start_time(pod: &Pod) -> Option<Timestamp> {
    Some(pod.status.as_ref()?.start_time.as_ref()?.0.into())
}

fn unstarted_since(pod: &Pod) -> Option<Timestamp> {
    let status = pod.status.as_ref()?;
    let mut all = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    let has_none_started = all.all(|one| one.container_id.as_deref().is_none_or(str::is_empty));
    start_time(pod).filter(|_| has_none_started)
}

fn container(pod: &Pod, spec: &Container, role: Role) -> ContainerFacts {
    let status = native::status_of(pod, spec);
    let state = status.and_then(|status| status.state.as_ref());
    let last_state = status.and_then(|status| status.last_state.as_ref());
    let started = state.and_then(|state| state.running.as_ref()?.started_at.as_ref());
    let ended = [state, last_state].into_iter().find_map(|state| state?.terminated.as_ref());
    let actual = status.and_then(|status| status.resources.as_ref());
    ContainerFacts {
        name: spec.name.as_str().into(),
        role,
        spec: size(spec.resources.as_ref()),
        own_values: authors::own_values(pod, &spec.name, role),
        actual: actual.map(|resources| size(Some(resources))),
        restart_on_cpu_resize: restarts_on_resize(spec, Resource::Cpu),
        restart_on_memory_resize: restarts_on_resize(spec, Resource::Memory),
        probes_allow: probes::shortest_fatal_stall(spec, status),
        id: status.and_then(|status| container_id(status.container_id.as_deref()?)),
        running_since: started.map(|time| Timestamp::from(time.0)),
        restarts: status.and_then(|status| status.restart_count.try_into().ok()).unwrap_or(0),
        last_exit: ended.and_then(exit).map(Box::new),
    }
}

fn exit(ended: &ContainerStateTerminated) -> Option<Exit> {
    let out_of_memory = ended.reason.as_deref() == Some("OOMKilled");
    let killed = out_of_memory || ended.exit_code == SIGKILL_EXIT_CODE;
    let [started, at] = [&ended.started_at, &ended.finished_at]
        .map(|time| time.as_ref().map(|time| Timestamp::from(time.0)).unwrap_or_default());
    // One that the runtime could not start is said to have started at the epoch.
    let ran = if started == Timestamp::default() { Duration::ZERO } else { at.since(started) };
    let id = container_id(ended.container_id.as_deref()?)?;
    Some(Exit { id, killed, out_of_memory, failed: ended.exit_code != 0, at, ran })
}

fn container_id(url: &str) -> Option<ContainerId> {
    url.rsplit("://").next().filter(|id| !id.is_empty()).map(ContainerId::from)
}

#[cfg(test)]
mod tests;
