//! Containers, and their requests and limits.

use std::collections::BTreeMap;

use headroom_model::{Allotment, Amount, Bytes, Capacity, Millicores, Size};
use headroom_sizing::facts::Role;
use k8s_openapi::{
    api::core::v1::{Container, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity,
};
use serde_json::Value;

type ResourceList = BTreeMap<String, Quantity>;

pub fn size(resources: Option<&ResourceRequirements>) -> Size {
    resources.map_or_else(Size::default, |set| Size { cpu: allotment(set), memory: allotment(set) })
}

/// A container's size with missing requests set to the limits, as the API server does for pods but
/// not for templates.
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

/// One resource's amount. A zero is `None`, as it is for the QoS class and the cgroup.
pub fn amount<A: Amount>(list: Option<&ResourceList>) -> Option<A> {
    let Quantity(text) = list?.get(&A::RESOURCE.to_string())?;
    text.parse().ok().filter(|&amount| amount != A::default())
}

pub fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

/// Lists the pod's containers in the order of their roles.
pub fn containers(spec: &PodSpec) -> impl Iterator<Item = (&Container, Role)> {
    let listed = || spec.init_containers.iter().flatten();
    let sidecars = listed().filter(|init| is_sidecar(init)).map(|sidecar| (sidecar, Role::Sidecar));
    let mut after_sidecars = 0_u8;
    let inits = listed().filter_map(move |init| {
        after_sidecars = after_sidecars.saturating_add(is_sidecar(init).into());
        (!is_sidecar(init)).then_some((init, Role::Init { after_sidecars }))
    });
    spec.containers.iter().map(|app| (app, Role::App)).chain(sidecars).chain(inits)
}

/// Lists the containers that run for the pod's whole life.
pub fn lasting_containers(spec: &PodSpec) -> impl Iterator<Item = (&Container, Role)> {
    containers(spec).filter(|(_, role)| role.lasts())
}

/// The pod's own requests and limits, if it sets any. As for a container, the API server takes a
/// missing request to be the limit, but only if no container has one.
pub fn pod_level(spec: &PodSpec) -> Option<Size> {
    fn effective<A: Amount>(spec: &PodSpec) -> Allotment<A> {
        let Allotment { request, limit } = A::of(&size(spec.resources.as_ref()));
        let lacks_one = |(it, _)| A::of(&effective_size(it)).request.is_none();
        let implied = || limit.filter(|_| containers(spec).all(lacks_one));
        Allotment { request: request.or_else(implied), limit }
    }
    spec.resources.as_ref()?;
    Some(Size { cpu: effective(spec), memory: effective(spec) }).filter(|&it| it != Size::default())
}

/// Sets only the values that change, so that the others keep their spelling and their owner.
pub fn write_changes(resources: &mut Value, from: &Size, to: &Size) {
    fn set<A: Amount>(resources: &mut Value, from: Allotment<A>, to: Allotment<A>) {
        let values = [("requests", from.request, to.request), ("limits", from.limit, to.limit)];
        for (list, from, to) in values {
            if let Some(amount) = to.filter(|_| to != from) {
                resources[list][A::RESOURCE.to_string()] = amount.to_string().into();
            }
        }
    }
    set::<Millicores>(resources, from.cpu, to.cpu);
    set::<Bytes>(resources, from.memory, to.memory);
}
