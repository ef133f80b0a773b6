//! A workload's latest incidents.

use std::{fmt, sync::Arc, vec};

use derive_more::Display;
use headroom_model::{Allotment, Amount, ContainerName, Harm, Size, Timestamp};
use serde::{Deserialize, Serialize};

use super::WorkloadRecord;

/// The latest incidents, oldest first. They are most of a record and are seldom read, so they are
/// kept encoded, which halves them, and clones share them.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct History(Arc<[u8]>);

impl History {
    pub fn entries(&self) -> vec::IntoIter<HistoryEntry> {
        let (mut entries, mut rest) = (Vec::new(), &*self.0);
        while let Ok((entry, after)) = postcard::take_from_bytes(rest) {
            entries.push(entry);
            rest = after;
        }
        entries.into_iter()
    }

    /// Adds an incident, once however many pods it touches, and drops the oldest beyond
    /// [`WorkloadRecord::HISTORY_LENGTH`].
    pub(crate) fn log(&mut self, mut entry: HistoryEntry, is_rolling_out: bool) {
        let mut all: Vec<_> = self.entries().collect();
        let last = all.iter().rposition(|last| last.container == entry.container);
        let same = |&at: &usize| (all[at].action, all[at].to) == (entry.action, entry.to);
        if let Some(index) = last.filter(same) {
            if entry.action != Action::Resized || !is_rolling_out {
                return;
            }
            // A revert by time must find a canary that was promoted long after it began.
            entry.from = all.remove(index).from;
        }
        all.push(entry);
        let excess = all.len().saturating_sub(WorkloadRecord::HISTORY_LENGTH);
        *self = all.into_iter().skip(excess).collect();
    }
}

impl FromIterator<HistoryEntry> for History {
    fn from_iter<I: IntoIterator<Item = HistoryEntry>>(entries: I) -> Self {
        // Encoding fails only for a sequence of unknown length, and an entry has none.
        let append = |bytes, entry| postcard::to_extend(&entry, bytes).unwrap_or_default();
        Self(entries.into_iter().fold(Vec::new(), append).into())
    }
}

impl<const N: usize> From<[HistoryEntry; N]> for History {
    fn from(entries: [HistoryEntry; N]) -> Self {
        entries.into_iter().collect()
    }
}

impl fmt::Debug for History {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("History").field(&self.entries().as_slice()).finish()
    }
}

/// One incident, however many pods it touched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HistoryEntry {
    /// When it happened or, for a planned change, when the rollout last reached a pod.
    pub at: Timestamp,
    pub container: ContainerName,
    pub action: Action,
    #[serde(with = "Numbers")]
    pub from: Size,
    #[serde(with = "Numbers")]
    pub to: Size,
}

/// Encodes a size as numbers. Its amounts by themselves are encoded as text.
struct Numbers;

impl Numbers {
    fn serialize<S: serde::Serializer>(size: &Size, serializer: S) -> Result<S::Ok, S::Error> {
        fn raw<A: Amount>(Allotment { request, limit }: Allotment<A>) -> [Option<u64>; 2] {
            [request.map(A::get), limit.map(A::get)]
        }
        [raw(size.cpu), raw(size.memory)].serialize(serializer)
    }

    fn deserialize<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
        fn typed<A: Amount>([request, limit]: [Option<u64>; 2]) -> Allotment<A> {
            Allotment { request: request.map(A::new), limit: limit.map(A::new) }
        }
        let [cpu, memory] = <[_; 2]>::deserialize(deserializer)?;
        Ok(Size { cpu: typed(cpu), memory: typed(memory) })
    }
}

/// Why a size changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Resized,
    Raised(Harm),
    Reverted(Symptom),
    SteppedBack,
}

/// The reason for which a change is reverted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[display(rename_all = "snake_case")]
pub enum Symptom {
    Harm(Harm),
    Restarts,
    NotReady,
    /// An SLO guardrail was breached.
    Guardrail,
    /// A user asked for the revert.
    Requested,
}

#[cfg(test)]
mod tests {
    use headroom_model::{Bytes, Millicores};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_entries_read_back_the_same(all: Vec<(u64, String, [Option<u64>; 2])>) {
            let entry = |(at, name, [cpu, memory]): (u64, String, [Option<u64>; 2])| {
                let cpu = Allotment { request: cpu.map(Millicores), limit: None };
                let memory = Allotment { request: None, limit: memory.map(Bytes) };
                HistoryEntry {
                    at: at.into(),
                    container: name.into(),
                    action: Action::Reverted(Symptom::Harm(Harm::OomKill)),
                    from: Size { cpu, memory },
                    to: Size { cpu, ..Size::default() },
                }
            };
            let all: Vec<_> = all.into_iter().map(entry).collect();
            let history: History = all.iter().cloned().collect();
            prop_assert_eq!(history.entries().collect::<Vec<_>>(), all);
        }
    }
}
