//! The sizes that belong in a workload's pod template, and when Headroom writes them there.

use headroom_model::{
    Allotment, Amount, Bytes, ContainerName, Millicores, Size, SmallMap, Timestamp,
};

use crate::{
    facts::WorkloadKind,
    outcome::Edit,
    plan::{Constraints, Planner},
    record::{Change, Slot},
    settings::Mode,
    state::{Cluster, Container, Node, Pod, Workload},
};

/// Returns `baselines`, but with the original size for each resource that an HPA scales on.
pub(crate) fn sizes(workload: &Workload, pod: &Pod, baselines: &[Size]) -> Vec<Size> {
    let size = |(container, baseline): (&Container, &Size)| {
        let of = |is_scaled| if is_scaled { &container.record.original } else { baseline };
        Size {
            cpu: of(workload.facts.is_scaled_on::<Millicores>(&container.facts.name)).cpu,
            memory: of(workload.facts.is_scaled_on::<Bytes>(&container.facts.name)).memory,
        }
    };
    let sizes: Vec<_> = pod.containers.iter().zip(baselines).map(size).collect();
    if pod.qos_class(&sizes) == pod.qos_class(baselines) { sizes } else { pod.originals() }
}

/// Returns the edit that writes the latest change into the template, or takes Headroom's sizes out
/// of it. It returns `None` if no size would differ, since any edit starts a rollout.
pub(crate) fn edit(cluster: &Cluster, workload: &Workload, now: Timestamp) -> Option<Edit> {
    let constraints = Constraints::on_workload(cluster, workload, now);
    let Workload { id, facts, settings, record, .. } = workload;
    let may_roll = matches!(id.kind, WorkloadKind::Deployment | WorkloadKind::StatefulSet)
        && constraints.may_edit
        && !facts.has_operator
        && !facts.rolling_out
        && settings.schedule.as_ref().is_none_or(|schedule| schedule.is_open(now));
    let persisted = facts.persisted.as_ref();
    let is_contested = !facts.scaling.is_empty() || facts.conflicting_vpa.is_some();
    let change = match settings.mode {
        _ if !may_roll => return None,
        Mode::Restore => None,
        Mode::Auto | Mode::Canary(_) if is_contested => None,
        Mode::Auto | Mode::Canary(_) if settings.template_persistence => {
            let is_calm = record.trial.is_none() && constraints.reduction.is_none();
            let passed = record.accepted.as_ref().filter(|_| is_calm)?;
            // Write a change once, or a GitOps tool that undoes it would roll pods for ever.
            if persisted.is_some_and(|persisted| persisted.change == passed.id.to_string()) {
                return None;
            }
            Some(passed)
        }
        _ => return None,
    };

    let planned = change.map(|change| (change, for_a_new_pod(cluster, workload, change, now)));
    let lasting = facts.template.iter().filter(|(_, container)| container.role.lasts());
    let wanted = lasting.map(|(name, container)| {
        let (slot, original) = (Slot::all(name.clone()), container.size);
        let size = planned.as_ref().and_then(|(change, planned)| {
            let (passed, planned) = (change.sizes.get(&slot)?, planned[name]);
            let cpu = same_shape(original.cpu, passed.cpu, planned.cpu);
            Some(Size { cpu, memory: same_shape(original.memory, passed.memory, planned.memory) })
        });
        (name.clone(), size.unwrap_or(original))
    });
    let sizes: SmallMap<_, _> = wanted.collect();
    let differs = sizes.iter().any(|(name, size)| {
        let written = persisted.and_then(|persisted| persisted.sizes.get(name));
        size != written.unwrap_or(&facts.template[name].size)
    });
    differs.then(|| Edit::Template { change: change.map(|change| change.id), sizes })
}

/// Returns as much of `change` as a new pod can safely start with. Any more, and the namespace or
/// the scheduler might take no pod from the template.
fn for_a_new_pod(
    cluster: &Cluster,
    workload: &Workload,
    change: &Change,
    now: Timestamp,
) -> SmallMap<ContainerName, Size> {
    let pod = Pod::from_template(workload, cluster.namespaces.get(&workload.id.namespace), now);
    let wanted = workload.baselines_for(&pod, &Node::default(), &change.sizes);
    let constraints = Constraints::on_new_pod(cluster, &pod, workload, now);
    let plan = Planner::new(&pod, None, workload, &constraints, now).plan(&wanted);
    pod.containers.iter().map(|container| container.facts.name.clone()).zip(plan.sizes).collect()
}

/// Returns `planned` only if the size that passed sets the same values as `original`. A value that
/// the template lacks is added at admission, and might not suit the new other one.
fn same_shape<A: Amount>(
    original: Allotment<A>,
    passed: Allotment<A>,
    planned: Allotment<A>,
) -> Allotment<A> {
    let shape = |size: Allotment<A>| (size.request.is_some(), size.limit.is_some());
    if [passed, planned].map(shape) == [shape(original); 2] { planned } else { original }
}
