//! One leader gives way to the next.

use std::time::Duration;

use headroom_model::Timestamp;
use headroom_sizing::{
    engine::{Engine, Input},
    facts::WorkloadId,
};

use super::{Workload, World, api::Half};

#[derive(Clone, Copy)]
pub(super) enum Leader {
    Absent,
    /// A controller's clock never jumps while it runs, but the next one's may be set otherwise.
    Present {
        seconds_ahead: i64,
    },
}

impl Default for Leader {
    fn default() -> Self {
        Self::Present { seconds_ahead: 0 }
    }
}

/// A second replica, which hears the same watches and agents.
pub(super) struct Standby {
    engine: Engine,
    seconds_ahead: i64,
    last_led: Timestamp,
}

fn skewed(now: Timestamp, seconds_ahead: i64) -> Timestamp {
    let error = Duration::from_secs(seconds_ahead.unsigned_abs());
    if seconds_ahead < 0 { now - error } else { now + error }
}

impl World {
    /// A new controller, with only what was stored. Writes in flight die with the old one.
    pub(crate) fn restart_controller(&mut self) {
        self.controller = Engine::default();
        self.forget_writes();
        self.list_all();
    }

    fn forget_writes(&mut self) {
        self.pending.clear();
        self.pending_edits.clear();
        self.pods.iter_mut().for_each(|pod| pod.in_doubt.clear());
        self.outage.iter_mut().for_each(Vec::clear);
    }

    fn list_all(&mut self) {
        self.change_namespace(|_| {});
        self.publish_rules();
        self.send(Input::Cluster(self.facts.clone()));
        for index in self.live() {
            self.send_pod(index);
        }
        for index in 0..self.workloads.len() {
            self.change_workload(index, |_| {});
            self.send_tunable(index);
            let Workload { id, stored, .. } = &self.workloads[index];
            if let Some(until) = stored.record.storm_until {
                self.send(Input::RevertStorm(id.namespace.clone(), until));
            }
        }
        for index in 0..self.nodes.len() {
            self.change_node(index, |_| {});
        }
        self.send(Input::Synced);
        for node in 0..self.nodes.len() {
            if self.nodes[node].connected {
                self.connect(node);
            }
        }
    }

    /// Stores all history, as a leader does when it is told to stop. Returns the workloads in turn.
    pub(crate) fn save_history(&mut self) -> Vec<usize> {
        let unsaved = self.controller.unsaved();
        let save = |id: WorkloadId| {
            self.send(Input::Checkpoint(id.clone()));
            self.workloads.iter().position(|workload| workload.id == id).unwrap()
        };
        unsaved.into_iter().map(save).collect()
    }

    /// Starts a second replica, with only what is stored.
    pub(crate) fn add_standby(&mut self, seconds_ahead: i64) {
        let engine = Engine::default();
        self.standby = Some(Standby { engine, seconds_ahead, last_led: self.now });
        self.tell_standby(&Input::StandBy);
        self.list_all();
    }

    pub(crate) const fn has_standby(&self) -> bool {
        self.standby.is_some()
    }

    pub(super) fn tell_standby(&mut self, input: &Input) {
        let is_for_the_leader = matches!(
            input,
            Input::Written(..)
                | Input::Evicted(..)
                | Input::Guardrails(..)
                | Input::Imported(..)
                | Input::Checkpoint(_)
                | Input::Wake
        );
        if let Some(standby) = self.standby.as_mut().filter(|_| !is_for_the_leader) {
            let now = skewed(self.now, standby.seconds_ahead);
            assert!(standby.engine.step(input.clone(), now).is_empty(), "a standby acts");
        }
    }

    pub(super) fn wake_standby(&mut self) {
        let Some(standby) = &mut self.standby else { return };
        let now = skewed(self.now, standby.seconds_ahead);
        if let Leader::Present { .. } = self.leader {
            standby.last_led = self.now;
        }
        for wakes in 0.. {
            if standby.engine.next_wake().is_none_or(|at| at > now) {
                break;
            }
            assert!(wakes <= self.pods.len(), "the standby's timers spin");
            assert!(standby.engine.step(Input::Wake, now).is_empty(), "a standby acts");
        }
    }

    /// Makes the standby the leader. Its agents' streams stay open.
    pub(crate) fn promote_standby(&mut self) {
        let Standby { engine, seconds_ahead, last_led } = self.standby.take().unwrap();
        (self.controller, self.leader) = (engine, Leader::Present { seconds_ahead });
        self.forget_writes();
        (0..self.nodes.len()).for_each(|node| self.revoke_permits(node));
        self.change_cluster(|cluster| cluster.catching_up = true);
        self.send(Input::TakeOver { vacant_for: self.now.since(last_led) });
        self.change_cluster(|cluster| cluster.catching_up = false);
    }

    /// The leader cannot renew its Lease for so long, and is then the first to take it.
    pub(crate) fn lapse_lease(&mut self, seconds: u64) {
        let (standby, leader) = (self.standby.take(), self.leader);
        let Leader::Present { seconds_ahead } = leader else { return };
        self.freeze_writes(seconds / 2);
        self.send(Input::StandBy);
        let (engine, last_led) = (std::mem::take(&mut self.controller), self.now);
        (self.standby, self.leader) =
            (Some(Standby { engine, seconds_ahead, last_led }), Leader::Absent);
        self.run(seconds);
        self.standby.iter_mut().for_each(|standby| standby.last_led = self.now);
        self.promote_standby();
        if let Some(standby) = standby {
            self.add_standby(standby.seconds_ahead);
        }
    }

    /// Returns the first workload's history as the leader has it, and as the standby does.
    pub(crate) fn histories(&self) -> [impl PartialEq + std::fmt::Debug + use<>; 2] {
        let engines = [&self.controller, &self.standby.as_ref().unwrap().engine];
        engines.map(|engine| engine.checkpoints(&self.workloads[0].id).unwrap())
    }

    /// Kills the leader, and with it the writes in flight.
    pub(crate) fn kill_leader(&mut self) {
        self.leader = Leader::Absent;
        self.pending.clear();
        for node in 0..self.nodes.len() {
            if self.has_standby() {
                self.revoke_permits(node);
            } else if self.is_connected(node) {
                self.cut(node);
            }
        }
    }

    /// Freezes the leader. It wakes up after this long, and sends the writes that it had in hand.
    pub(crate) fn freeze_leader(&mut self, seconds: u64) {
        self.freeze_writes(seconds);
        self.kill_leader();
    }

    fn freeze_writes(&mut self, seconds: u64) {
        for write in std::mem::take(&mut self.pending) {
            let half = if write.record.is_some() { Half::Record } else { Half::Resize };
            self.delay(write, half, seconds);
        }
    }

    /// Starts a new leader, to which the agents have yet to connect.
    pub(crate) fn elect(&mut self, seconds_ahead: i64) {
        self.leader = Leader::Present { seconds_ahead };
        self.restart_controller();
    }

    pub(crate) fn has_write_in_flight(&self, pod: usize) -> bool {
        self.pending.iter().any(|write| write.pod.uid == self.pods[pod].facts.id.uid)
    }

    pub(super) fn leaders_time(&self) -> Option<Timestamp> {
        let Leader::Present { seconds_ahead } = self.leader else { return None };
        Some(skewed(self.now, seconds_ahead))
    }

    pub(super) fn is_due_to_wake(&self) -> bool {
        self.controller.next_wake().zip(self.leaders_time()).is_some_and(|(at, now)| at <= now)
    }
}
