//! The stream from an agent to the leader, and the ways in which it breaks.

use std::time::Duration;

use headroom_model::Report;
use headroom_sizing::engine::Input;

use super::World;

const SILENCE: Duration = Duration::from_secs(20);

impl World {
    pub(crate) fn report(&mut self, node: usize, report: Report) -> usize {
        let node = &mut self.nodes[node];
        if node.connected && !node.mute {
            node.heard = self.now;
            let input = Input::Report(node.name.clone(), report);
            return self.send(input);
        }
        if let (Some(outbox), Report::Event(_) | Report::Summary(_)) = (&mut node.outbox, &report) {
            outbox.push((self.now, report));
        }
        0
    }

    /// Breaks the stream. The agent lives on, and keeps its reports to send later.
    pub(crate) fn cut(&mut self, node: usize) {
        self.nodes[node].outbox.get_or_insert_default();
        self.disconnect(node);
    }

    /// As [`Self::cut`], but the leader is not told.
    pub(crate) fn leave_half_open(&mut self, node: usize) {
        self.nodes[node].outbox.get_or_insert_default();
        (self.nodes[node].mute, self.nodes[node].was_mute) = (true, true);
    }

    /// Kills the agent, and with it the reports that it had not sent.
    pub(crate) fn kill_agent(&mut self, node: usize) {
        (self.nodes[node].outbox, self.nodes[node].mute) = (None, false);
        self.disconnect(node);
    }

    /// Sends what was kept, each with its age.
    pub(super) fn replay(&mut self, node: usize) {
        let Some(outbox) = self.nodes[node].outbox.take() else { return };
        self.nodes[node].mute = false;
        for (at, mut report) in outbox {
            match &mut report {
                Report::Event(event) => event.age += self.now.since(at),
                Report::Summary(summary) => summary.age += self.now.since(at),
                _ => {}
            }
            self.report(node, report);
        }
    }

    pub(super) fn is_heard(&self, node: usize) -> bool {
        self.is_connected(node) && self.now.since(self.nodes[node].heard) < SILENCE
    }
}
