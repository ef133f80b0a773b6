//! Gives pods their turns for an undo record ahead of need.

use headroom_model::PodUid;

use super::{Reconciler, Timer};
use crate::{
    resize,
    state::{Cluster, PermitTurn},
};

impl Reconciler<'_> {
    pub(super) fn queue_for_a_permit(&mut self, uid: &PodUid) -> Option<()> {
        let context = self.context(uid)?;
        let turn = match (context.pod.resize.permit, resize::wants_a_permit(&context)) {
            (PermitTurn::NotQueued, true) => PermitTurn::Queued,
            (PermitTurn::Due, false) => PermitTurn::NotQueued,
            _ => return None,
        };
        self.cluster.pods.get_mut(uid)?.resize.permit = turn;
        if turn == PermitTurn::Queued {
            self.cluster.permits.waiting.push_back(uid.clone());
        }
        Some(())
    }

    /// Gives out the turns that are due, and returns whether that queued any pod.
    pub(super) fn grant_permits(&mut self) -> bool {
        let Cluster { permits, pods, .. } = &mut *self.cluster;
        permits.writing.retain(|uid| pods.get(uid).is_some_and(|pod| pod.resize.write.is_some()));
        while let Some(at) = self.cluster.permits.next_turn() {
            if at > self.now {
                self.timers.set(Timer::Permits, at);
                break;
            }
            let next = self.cluster.permits.waiting.pop_front();
            let pod = next.and_then(|uid| self.cluster.pods.get_mut(&uid));
            let Some(pod) = pod.filter(|pod| pod.resize.permit == PermitTurn::Queued) else {
                continue;
            };
            pod.resize.permit = PermitTurn::Due;
            // One that has had a record meanwhile uses up no turn.
            if pod.lacks_a_permit() && pod.is_live() {
                self.pods.push_back(pod.uid().clone());
                self.cluster.permits.take_turn(pod.uid().clone(), self.now);
            }
        }
        !self.pods.is_empty()
    }
}
