//! Finds the OOM kills that no event told of.
//!
//! A pod's count in the kernel outlives an agent. Whatever a new agent finds there beyond what the
//! last one had reported happened while none ran, or was still in that one's buffer.

use foldhash::HashMap;
use headroom_model::{Event, Evidence, PodUid};

/// How many processes the OOM killer has ended in each pod of one node.
#[derive(Default)]
pub(super) struct Victims {
    /// `None` until an agent has stated its counts to this replica.
    known: Option<HashMap<PodUid, u64>>,
    after_a_gap: bool,
}

impl Victims {
    pub(super) const fn note_gap(&mut self) {
        self.after_a_gap = true;
    }

    pub(super) fn hear(&mut self, event: &Event) {
        if let (Some(known), Evidence::OomKill { processes, .. }) =
            (&mut self.known, event.evidence)
            && (known.len() < headroom_proto::MAX_ENTRIES || known.contains_key(&event.pod))
        {
            let count = known.entry(event.pod.clone()).or_default();
            *count = count.saturating_add(processes.into());
        }
    }

    /// Takes the kernel's counts, and gives each pod's processes that were missed.
    pub(super) fn reconcile(&mut self, counts: Vec<(PodUid, u64)>) -> Vec<(PodUid, u64)> {
        let after_a_gap = std::mem::take(&mut self.after_a_gap);
        let missed = self.known.iter().filter(|_| after_a_gap).flat_map(|known| {
            let excess = |(pod, count): &(PodUid, u64)| {
                (pod.clone(), count.saturating_sub(known.get(pod).copied().unwrap_or(0)))
            };
            counts.iter().map(excess).filter(|&(_, missed)| missed > 0)
        });
        let missed = missed.collect();
        self.known = Some(counts.into_iter().collect());
        missed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_added_in_a_gap_is_missed() {
        let counts = |old, new| vec![("old".into(), old), ("new".into(), new)];
        let mut victims = Victims::default();
        victims.note_gap();
        assert_eq!(victims.reconcile(vec![("old".into(), 3)]), [], "from before this leader");
        assert_eq!(victims.reconcile(vec![("old".into(), 5)]), [], "the rest of a group");
        victims.note_gap();
        assert_eq!(victims.reconcile(counts(6, 2)), counts(1, 2));
        victims.note_gap();
        assert_eq!(victims.reconcile(counts(6, 2)), []);
    }
}
