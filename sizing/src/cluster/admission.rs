//! Sizes a pod as it is created, through the same planner as a resize.
//!
//! A new pod that is refused, or fits no node, is an outage. A pod that starts too small can grow in
//! place. So it starts larger than the user wrote only where that is known to be safe.

use headroom_model::{Bytes, Millicores, Size, Timestamp};

use super::Cluster;
use crate::{
    ContainerResize, SmallMap,
    facts::{Capacity, PodFacts, StoredRecord, WorkloadId, WorkloadKind},
    node::Node,
    plan::{Permit, Planner, QuotaRoom},
    pod::Pod,
    record::PodRecord,
    resource::Sizable,
    settings::{Allowance, Mode},
    workload::Workload,
};

/// The stored room of a node is this share of the real one, and stays while it is above the lower
/// share. Otherwise each resize of a daemon would rewrite every workload's record.
const ROOM_SHARES: (f64, f64) = (0.9, 0.8);

#[derive(Clone, Debug, PartialEq)]
pub struct Admission {
    pub resize: Vec<ContainerResize>,
    pub record: PodRecord,
}

impl Cluster {
    /// The sizes and the record that a new pod should start with, if they differ from its own. It
    /// changes nothing, since the pod may never be created.
    ///
    /// It is asked again if another webhook changes the pod afterwards, and then starts over.
    pub fn admit(&self, draft: PodFacts, now: Timestamp) -> Option<Admission> {
        let workload = self.workloads.get(draft.workload.as_ref()?).filter(|_| self.synced)?;
        let unplaced = Node::default();
        let node = self.nodes.get(&draft.node).unwrap_or(&unplaced);
        let settings = &workload.settings;
        let (mut pod, draft) = (Pod::new(draft.clone(), now), Pod::new(draft, now));
        pod.check_hearsay(workload);
        let mut pod = pod.before_admission(workload);
        let permit = self.permit_for_new(&pod, workload, now);
        let sizes_pods = settings.initial_sizing && settings.mode.sizes_pods();
        if !sizes_pods || permit.growth.is_some() || draft.off_limits().is_some() {
            return None;
        }

        workload.pass_on_raises(&mut pod, node, None, now);
        if let Some(accepted) =
            workload.record.accepted.as_ref().filter(|_| settings.mode != Mode::OneShot)
        {
            let wanted = workload.baselines_for(&pod, node, &accepted.sizes);
            let granted = Planner::new(&pod, None, workload, &permit, now).plan(&wanted).sizes;
            for ((container, wanted), granted) in pod.containers.iter_mut().zip(wanted).zip(granted)
            {
                container.set_baseline(wanted, granted);
                // No rollout would give a Job's pod the rest.
                if workload.id.kind.is_batch() {
                    container.record.baseline = container.record.baseline.at_least(wanted);
                }
            }
            pod.change = (pod.baselines() != pod.specs()).then_some((accepted.id, now));
        }
        for container in &mut pod.containers {
            container.boosted = workload.is_boost_due(container, now);
        }

        let sizes = Planner::new(&pod, None, workload, &permit, now).plan(&pod.baselines()).sizes;
        let resize = draft.resizes(&sizes);
        let mut record = pod.record(&sizes);
        // The pod never has the template's size, so a spec like it would be the user's edit.
        record.containers.values_mut().for_each(|container| container.before = container.after);
        let is_news = pod.change.is_some() && draft.facts.record == StoredRecord::Absent;
        (!resize.is_empty() || is_news).then_some(Admission { resize, record })
    }

    /// Whether a pod made in place of this one would start with more than it has.
    pub(super) fn would_enlarge(&self, pod: &Pod, wanted: &[Size], now: Timestamp) -> Option<bool> {
        let workload = self.workloads.get(pod.facts.workload.as_ref()?)?;
        let mut successor = pod.unstarted(pod.originals());
        successor.facts.node = "".into();
        let permit = self.permit_for_new(&successor, workload, now);
        let plan = Planner::new(&successor, None, workload, &permit, now).plan(wanted);
        Some(pod.specs().into_iter().zip(plan.sizes).any(|(has, gets)| has.is_below(gets)))
    }

    fn permit_for_new(&self, pod: &Pod, workload: &Workload, now: Timestamp) -> Permit {
        let permit = self.permit_for(pod, workload, now);
        // Other new pods, and sidecars that are yet to be injected, may need all that is left.
        let none = permit.quota.left.less(permit.quota.left);
        let is_offered =
            |room: &Capacity| self.nodes.values().any(|node| node.ledger.allocatable.holds(*room));
        // A pod that is tied to one node must fit what is free there, which a resize can check.
        let is_free = pod.facts.node.as_str().is_empty();
        let node_room = workload.record.node_room.filter(|room| is_free && is_offered(room));
        Permit {
            // Keeping the size that the workload has is no change, so a rollout or a schedule is no bar.
            reduction: self.storm(workload, now),
            quota: QuotaRoom { left: none, spare: none },
            // The scheduler paces new pods.
            budget: Allowance::default(),
            node_room: node_room.unwrap_or_default(),
            ..permit
        }
    }

    /// Notes what a node of this workload can hold, if its new pods may have to start larger.
    pub(super) fn note_node_room(&mut self, id: &WorkloadId) -> Option<()> {
        fn stored<A: Sizable>(old: Option<Capacity>, room: Capacity) -> A {
            let [most, least] =
                [ROOM_SHARES.0, ROOM_SHARES.1].map(|it| A::capacity(room).scale(it));
            let old = old.map(A::capacity).filter(|old| (least..=A::capacity(room)).contains(old));
            old.unwrap_or(most.round_down_to(A::UNIT))
        }
        let workload = self.workloads.get(id).filter(|it| may_start_larger(it))?;
        let nodes = self.live_pods(id).map(|(_, node)| node).filter(|it| it.facts.is_some());
        let node =
            nodes.max_by_key(|it| (it.ledger.allocatable.memory, it.ledger.allocatable.cpu))?;
        let daemons =
            node.pods.iter().filter_map(|uid| self.pods.get(uid)).filter(|it| it.is_daemon());
        let room = daemons.fold(node.ledger.allocatable, |room, daemon| Capacity {
            cpu: room.cpu - daemon.booked.cpu.requests,
            memory: room.memory - daemon.booked.memory.requests,
        });
        let old = workload.record.node_room;
        let room =
            Capacity { cpu: stored::<Millicores>(old, room), memory: stored::<Bytes>(old, room) };
        self.workloads.get_mut(id)?.record.node_room = Some(room);
        Some(())
    }
}

fn may_start_larger(workload: &Workload) -> bool {
    let Workload { id, facts, settings, record, .. } = workload;
    let accepted = record.accepted.iter().flat_map(|it| SmallMap::iter(&it.sizes));
    let mut enlarged = accepted.filter(|(slot, size)| {
        facts.template.get(&slot.container).is_none_or(|it| it.size.is_below(**size))
    });
    id.kind != WorkloadKind::DaemonSet
        && (id.kind.is_batch()
            || settings.recreate
            || !record.raises.is_empty()
            || enlarged.next().is_some()
            || facts.template.keys().any(|name| settings.container(name).boost.is_some()))
}
