//! Kubernetes' own objects, read in one way by the controller and the plugin.

mod runtime;

use std::{collections::BTreeMap, sync::Arc};

use headroom_model::{Allotment, Amount, Bytes, Capacity, Resource, Size, Timestamp};
use headroom_sizing::facts::{Exemption, InitContainer, ResizeCondition, WorkloadId, WorkloadKind};
use k8s_openapi::{
    api::core::v1::{
        Container, ContainerStatus, Node, Pod, PodCondition, PodSpec, ResourceRequirements,
    },
    apimachinery::pkg::api::resource::Quantity,
};
use kube::{ResourceExt, core::ObjectMeta};

pub use self::runtime::claims;
use crate::{SKIP_ANNOTATION, is_switched_on};

/// The first minor version with `pods/resize` switched on.
pub const OLDEST_MINOR: u32 = 33;

type ResourceList = BTreeMap<String, Quantity>;

/// The 34 of `v1.34.2-eks-1a2b3c`.
pub fn minor(version: &str) -> Option<u32> {
    let rest = version.trim_start_matches('v').strip_prefix("1.")?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

pub fn timestamp(time: jiff::Timestamp) -> Timestamp {
    Timestamp::from_unix_millis(time.as_millisecond().try_into().unwrap_or(0))
}

pub fn size(resources: Option<&ResourceRequirements>) -> Size {
    resources.map_or_else(Size::default, |set| Size { cpu: allotment(set), memory: allotment(set) })
}

/// With requests defaulted to limits, as the API server does for pods but not for templates.
pub fn effective_size(container: &Container) -> Size {
    let mut resources = container.resources.clone().unwrap_or_default();
    for (resource, limit) in resources.limits.iter().flatten() {
        resources.requests.get_or_insert_default().entry(resource.clone()).or_insert(limit.clone());
    }
    size(Some(&resources))
}

pub fn capacity(list: Option<&ResourceList>) -> Capacity {
    Capacity { cpu: amount(list).unwrap_or_default(), memory: amount(list).unwrap_or_default() }
}

fn allotment<A: Amount>(resources: &ResourceRequirements) -> Allotment<A> {
    Allotment {
        request: amount(resources.requests.as_ref()),
        limit: amount(resources.limits.as_ref()),
    }
}

/// Kubernetes treats a zero as not set, both for the QoS class and in the cgroup.
pub fn amount<A: Amount>(list: Option<&ResourceList>) -> Option<A> {
    let Quantity(text) = list?.get(&A::RESOURCE.to_string())?;
    text.parse().ok().filter(|&amount| amount != A::default())
}

pub fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// The containers that run for the pod's whole life, and whether each is a native sidecar.
pub fn lasting_containers(spec: &PodSpec) -> impl Iterator<Item = (&Container, bool)> {
    let sidecars = spec.init_containers.iter().flatten().filter(|init| is_sidecar(init));
    let containers = spec.containers.iter().map(|container| (container, false));
    containers.chain(sidecars.map(|sidecar| (sidecar, true)))
}

pub fn init_containers(spec: &PodSpec) -> Vec<InitContainer> {
    let mut after_sidecars = 0;
    let plain = spec.init_containers.iter().flatten().filter_map(|init| {
        after_sidecars += usize::from(is_sidecar(init));
        (!is_sidecar(init)).then(|| InitContainer { size: effective_size(init), after_sidecars })
    });
    plain.collect()
}

pub fn status_of<'a>(pod: &'a Pod, container: &Container) -> Option<&'a ContainerStatus> {
    let status = pod.status.as_ref()?;
    let lists = status.container_statuses.iter().chain(&status.init_container_statuses);
    lists.flatten().find(|status| status.name == container.name)
}

/// The size that the kubelet says is in force.
pub fn actual_size(pod: &Pod, container: &Container) -> Option<Size> {
    Some(size(Some(status_of(pod, container)?.resources.as_ref()?)))
}

pub fn restarts_on_resize(container: &Container, resource: Resource) -> bool {
    let mut rules = container.resize_policy.iter().flatten();
    rules.any(|rule| {
        rule.resource_name == resource.to_string() && rule.restart_policy == "RestartContainer"
    })
}

pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some()
}

/// What the kubelet says of the pod's latest resize, until that is done.
pub fn resize_condition(pod: &Pod) -> Option<ResizeCondition> {
    // Kubernetes 1.33 stamps no generation. There, a condition is known to be stale only when
    // the spec asks for nothing new, as after a withdrawal.
    let is_settled = || {
        let mut containers = pod.spec.iter().flat_map(lasting_containers);
        containers.all(|(it, _)| actual_size(pod, it) == Some(size(it.resources.as_ref())))
    };
    let current = |name| {
        condition(pod, name).filter(|condition| match condition.observed_generation {
            Some(observed) => Some(observed) >= pod.metadata.generation,
            None => !is_settled(),
        })
    };
    let message = |condition: &PodCondition| condition.message.clone().unwrap_or_default();
    if let Some(pending) = current("PodResizePending") {
        return Some(match pending.reason.as_deref() {
            Some("Infeasible") => ResizeCondition::Infeasible(message(pending)),
            _ => ResizeCondition::Deferred(message(pending)),
        });
    }
    current("PodResizeInProgress").map(|progress| match progress.reason.as_deref() {
        Some("Error") => ResizeCondition::Error(message(progress)),
        _ => ResizeCondition::InProgress,
    })
}

fn condition<'a>(pod: &'a Pod, name: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == name && condition.status == "True")
}

/// Why the pod is never resized, as far as the pod itself tells.
pub fn exemption(pod: &Pod) -> Option<Exemption> {
    let spec = pod.spec.as_ref()?;
    let selected = spec.node_selector.as_ref().and_then(|it| it.get("kubernetes.io/os"));
    let mut systems = spec.os.as_ref().map(|os| &os.name).into_iter().chain(selected);
    if is_switched_on(&pod.metadata, SKIP_ANNOTATION) {
        Some(Exemption::SkipAnnotation)
    } else if pod.annotations().contains_key("kubernetes.io/config.mirror") {
        Some(Exemption::StaticPod)
    } else if systems.any(|name| name == "windows") {
        Some(Exemption::Windows)
    } else if size(spec.resources.as_ref()) != Size::default() {
        Some(Exemption::PodLevelResources)
    } else {
        None
    }
}

/// The instance type, or else the node's shape. Like machines report slightly different memory,
/// so it is rounded up to a power of two.
pub fn node_class(node: &Node) -> Option<Arc<str>> {
    let labels = node.metadata.labels.as_ref();
    if let Some(name) = labels.and_then(|it| it.get("node.kubernetes.io/instance-type")) {
        return Some(name.as_str().into());
    }
    let capacity = capacity(node.status.as_ref()?.capacity.as_ref());
    let gibibytes = capacity.memory.0.div_ceil(Bytes::gib(1).0).next_power_of_two();
    let cores = capacity.cpu.0.div_ceil(1000);
    (capacity != Capacity::default()).then(|| format!("{cores}cpu-{gibibytes}gi").into())
}

/// The object's direct controller.
pub fn owner(metadata: &ObjectMeta) -> Option<WorkloadId> {
    let mut owners = metadata.owner_references.iter().flatten();
    let owner = owners.find(|owner| owner.controller == Some(true))?;
    let namespace = metadata.namespace.as_deref()?.into();
    let kind = kind(&owner.api_version, &owner.kind)?;
    Some(WorkloadId { namespace, kind, name: owner.name.as_str().into() })
}

/// `None` for a static pod's node, and for another project's kind that has a built-in one's name.
pub fn kind(api_version: &str, name: &str) -> Option<WorkloadKind> {
    let (home, kind) = match name {
        "Deployment" => ("apps", WorkloadKind::Deployment),
        "StatefulSet" => ("apps", WorkloadKind::StatefulSet),
        "DaemonSet" => ("apps", WorkloadKind::DaemonSet),
        "ReplicaSet" => ("apps", WorkloadKind::ReplicaSet),
        "ReplicationController" => ("", WorkloadKind::ReplicationController),
        "Job" => ("batch", WorkloadKind::Job),
        "CronJob" => ("batch", WorkloadKind::CronJob),
        "Node" => return None,
        other => return Some(WorkloadKind::Other(other.into())),
    };
    (api_version.split_once('/').map_or("", |(group, _)| group) == home).then_some(kind)
}
