//! The raises that a workload's new pods start with, so that a deploy does not repeat the harm.

use std::{collections::BTreeMap, time::Duration};

use headroom_model::{Allotment, Amount, MemoryUsage, Size, Timestamp, Usage};

use super::{FLOOR_LIFETIME, Workload, raise_floor};
use crate::{
    record::{Floor, Slot},
    state::{Container, Node, Pod},
};

/// How often an inherited raise is renewed. It is long, since each renewal is a write.
const RENEW_AFTER: Duration = Duration::from_hours(12);
/// The share of the planned limit above which usage would in time be harmed without a raise.
const NEAR_LIMIT: f64 = 0.8;

impl Workload {
    pub(crate) fn remember_raise(&mut self, slot: &Slot, raise: Size, now: Timestamp) {
        raise_floor(&mut self.record.raises, slot, raise, now + FLOOR_LIFETIME);
    }

    /// Returns the pods' current raises, for each slot that is due for renewal and still needs one.
    pub(crate) fn raises_to_renew<'a>(
        &self,
        pods: impl Iterator<Item = (&'a Pod, &'a Node)>,
        now: Timestamp,
    ) -> BTreeMap<Slot, Floor> {
        let until = now + FLOOR_LIFETIME;
        let is_due = |slot: &Slot| {
            self.record.raises.get(slot).is_some_and(|raise| raise.until + RENEW_AFTER <= until)
        };
        let is_raised = |container: &&Container| container.record.raise != Size::default();
        let mut due = BTreeMap::<_, (Size, bool)>::new();
        for (pod, node) in pods {
            for container in pod.containers.iter().filter(is_raised) {
                let slot = self.shared_slot(container, node);
                if is_due(&slot) {
                    let (size, is_needed) = due.entry(slot).or_default();
                    *size = size.union(container.lasting_raise());
                    // An init container runs too seldom to show that it still needs its raise.
                    *is_needed |= container.facts.role.is_init()
                        || container.needed_raise_at.is_some_and(|at| now.since(at) < RENEW_AFTER);
                }
            }
        }
        let needed = due.into_iter().filter(|(_, (_, is_needed))| *is_needed);
        needed.map(|(slot, (size, _))| (slot, Floor { size, until })).collect()
    }

    /// Gives a pod the raises that its workload had by the time that the pod `started`.
    pub(crate) fn pass_on_raises(
        &self,
        pod: &mut Pod,
        node: &Node,
        started: Option<Timestamp>,
        now: Timestamp,
    ) {
        // The API rounds a start time down to the second.
        let latest = started.map(|at| at + Duration::from_secs(1) + FLOOR_LIFETIME);
        let is_owed = |until| now < until && latest.is_none_or(|latest| until < latest);
        for container in &mut pod.containers {
            let raise = self.record.raises.get(&self.shared_slot(container, node));
            if let Some(raise) = raise
                && is_owed(raise.until)
                && container.facts.spec.is_below(raise.size)
            {
                container.record.raise = container.record.raise.union(raise.size);
            }
        }
    }
}

impl Container {
    pub(crate) fn needs_its_raise(&self, usage: &Usage) -> bool {
        fn needs<A: Amount>(container: &Container, used: Option<A>) -> bool {
            let planned = A::of(&container.record.baseline).limit;
            A::of(&container.record.raise).limit > planned
                && used > planned.map(|limit| limit.scale(NEAR_LIMIT))
        }
        needs(self, usage.cpu.as_ref().map(|cpu| cpu.peak))
            || needs(self, usage.memory.map(MemoryUsage::in_use))
    }

    /// Returns the raise without the part for contention, which depends on the node.
    fn lasting_raise(&self) -> Size {
        let raise = self.record.raise;
        let request = raise.cpu.limit.filter(|_| self.guaranteed);
        Size { cpu: Allotment { request, ..raise.cpu }, ..raise }
    }
}
