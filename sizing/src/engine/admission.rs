//! Sizes a pod as it is created, through the same planner as a resize.
//!
//! A new pod that is refused, or fits no node, is an outage. A pod that starts too small can grow
//! in place. So it starts larger than the user wrote only where that is known to be safe.

use headroom_model::{Capacity, Timestamp};

use crate::{
    boost,
    facts::{PodFacts, StoredRecord, WorkloadId, WorkloadKind},
    outcome::ContainerResize,
    plan::{Constraints, Planner, add_requests},
    record::{Health, PodRecord},
    state::{Cluster, Node, Pod, Sizable, Workload},
};

/// The share of a node's real room that is stored, and the share below which it is stored again.
/// Without that band, each resize of a daemon would rewrite every workload's record.
const ROOM_SHARES: [f64; 2] = [0.9, 0.8];

#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub resize: Vec<ContainerResize>,
    pub record: PodRecord,
}

/// Sizes a new pod. If another webhook changes it afterwards, it comes here again and starts over.
pub(super) fn admit(cluster: &Cluster, draft: PodFacts, now: Timestamp) -> Option<Admission> {
    let draft = PodFacts { version: <_>::default(), ..draft };
    let workload = cluster.workloads.get(draft.workload.as_ref()?).filter(|_| cluster.synced)?;
    let unplaced = Node::default();
    let node = cluster.nodes.get(&draft.node).unwrap_or(&unplaced);
    let settings = &workload.settings;
    let (mut pod, draft) = (Pod::new(draft.clone(), now), Pod::new(draft, now));
    pod.verify_record(workload);
    let mut pod = pod.before_admission(workload);
    let constraints = Constraints::on_new_pod(cluster, &pod, workload, now);
    let sizes_pods = settings.initial_sizing && settings.mode.sizes_pods();
    if !sizes_pods || constraints.growth.is_some() || draft.off_limits(workload).is_some() {
        return None;
    }

    if let Some(accepted) = workload.accepted_for_all() {
        (pod, _) = add_requests(cluster, workload, (pod, node), &accepted.sizes, now);
    }
    workload.pass_on_raises(&mut pod, node, None, now);
    if let Some(accepted) = workload.accepted_for_all() {
        let wanted = workload.baselines_for(&pod, node, &accepted.sizes);
        let granted = Planner::new(&pod, None, workload, &constraints, now).plan(&wanted).sizes;
        for ((container, wanted), granted) in pod.containers.iter_mut().zip(wanted).zip(granted) {
            container.record.baseline = container.baseline_for(wanted, granted);
            // No rollout would give a Job's pod the rest.
            if workload.id.kind.is_batch() {
                container.record.baseline = container.record.baseline.at_least(wanted);
            }
        }
        pod.change = (pod.baselines() != pod.specs()).then_some((accepted.id, now));
    }
    pod.verify_record(workload);
    for container in &mut pod.containers {
        container.boosted = boost::is_due(workload, container, now);
        container.record.health_before_change = pod.change.map(|_| Health::default());
    }

    let sizes = Planner::new(&pod, None, workload, &constraints, now).plan(&pod.baselines()).sizes;
    let resize = draft.resizes(&sizes);
    let mut record = pod.record(&sizes);
    // The pod never has the template's size, so a spec like it would be the user's edit.
    record.containers.values_mut().for_each(|container| container.before = container.after);
    let is_news = pod.change.is_some() && draft.facts.record == StoredRecord::Absent;
    (!resize.is_empty() || is_news).then_some(Admission { resize, record })
}

/// Records what a node of this workload can hold, if its new pods may have to start larger.
pub(super) fn note_node_room(cluster: &mut Cluster, id: &WorkloadId) -> Option<()> {
    fn stored<A: Sizable>(old: Option<Capacity>, room: Capacity) -> A {
        let [most, least] = ROOM_SHARES.map(|share| A::capacity(room).scale(share));
        let old = old.map(A::capacity).filter(|old| (least..=A::capacity(room)).contains(old));
        old.unwrap_or(most.round_down_to(A::UNIT))
    }
    let workload = cluster.workloads.get(id).filter(|workload| may_start_larger(workload))?;
    let nodes = cluster.live_pods(id).map(|(_, node)| node).filter(|node| node.facts.is_some());
    let size = |Capacity { cpu, memory }| (memory, cpu);
    let node = nodes.max_by_key(|node| size(node.ledger.allocatable))?;
    let daemons =
        node.pods.iter().filter_map(|uid| cluster.pods.get(uid)).filter(|pod| pod.is_daemon());
    let room = daemons.fold(node.ledger.allocatable, |room, daemon| Capacity {
        cpu: room.cpu - daemon.claimed.cpu.requests,
        memory: room.memory - daemon.claimed.memory.requests,
    });
    let old = workload.record.node_room;
    let room = Capacity { cpu: stored(old, room), memory: stored(old, room) };
    cluster.workloads.get_mut(id)?.record.node_room = Some(room);
    Some(())
}

fn may_start_larger(workload: &Workload) -> bool {
    let Workload { id, facts, settings, record, .. } = workload;
    let accepted = record.accepted.iter().flat_map(|change| &change.sizes);
    let mut enlarged = accepted.filter(|(slot, size)| {
        facts.template.get(&slot.container).is_none_or(|written| written.size.is_below(**size))
    });
    id.kind != WorkloadKind::DaemonSet
        && (id.kind.is_batch()
            || settings.recreate
            || settings.add_missing_requests
            || !record.raises.is_empty()
            || enlarged.next().is_some()
            || facts.template.keys().any(|name| settings.container(name).boost.is_some()))
}
