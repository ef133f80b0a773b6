//! What the kubelet says of a pod.

use headroom_model::Size;
use headroom_sizing::facts::ResizeCondition;
use k8s_openapi::api::core::v1::{Container, ContainerStatus, Pod, PodCondition};

use crate::native::{lasting_containers, size};

pub fn status_of<'a>(pod: &'a Pod, container: &Container) -> Option<&'a ContainerStatus> {
    let status = pod.status.as_ref()?;
    let lists = status.container_statuses.iter().chain(&status.init_container_statuses);
    lists.flatten().find(|status| status.name == container.name)
}

/// The size that the kubelet says is in force.
pub fn actual_size(pod: &Pod, container: &Container) -> Option<Size> {
    Some(size(Some(status_of(pod, container)?.resources.as_ref()?)))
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
        containers.all(|(spec, _)| actual_size(pod, spec) == Some(size(spec.resources.as_ref())))
    };
    let current = |name| {
        condition(pod, name).filter(|condition| match condition.observed_generation {
            Some(observed) => Some(observed) >= pod.metadata.generation,
            None => !is_settled(),
        })
    };
    let message =
        |condition: &PodCondition| condition.message.as_deref().unwrap_or_default().into();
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
