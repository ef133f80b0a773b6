//! The floors that a language runtime puts under a container's memory. They never cause a rise.

use headroom_model::{Amount, Bytes, Runtime, RuntimeKind};

use super::Rule;

/// The memory for code, stacks and the collector's tables, as a share of a large heap.
const OUTSIDE_SHARE: f64 = 0.25;
/// Beside a small heap that share is too little, so all usage up to this may be non-heap memory.
const OUTSIDE_MOST: Bytes = Bytes::mib(256);
/// Go's limit as a multiple of its peak. With the default `GOGC`, the heap doubles between GCs.
const GO_ROOM: f64 = 2.0;
/// Python's limit as a multiple of its peak. Python neither bounds its heap nor collects harder
/// near a limit, and forked workers come to copy the pages that they share.
const PYTHON_ROOM: f64 = 1.5;

/// Memory that a container may fill at any time, whatever it has used so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    pub runtime: Runtime,
    /// The sum of the `sizeLimit`s of the memory-backed volumes that the container can write to.
    pub volumes: Bytes,
}

impl Claims {
    /// Adds the runtime that the agent has `seen` to the template's. The policy overrides the kind.
    pub(crate) fn with(self, seen: Runtime, overridden: Option<RuntimeKind>) -> Self {
        let runtime = self.runtime.join(seen);
        Self { runtime: Runtime { kind: overridden.or(runtime.kind), ..runtime }, ..self }
    }

    /// Returns the heap plus the volumes. With no limit at start, a heap share is of the node.
    pub(super) fn claimed(self, started_with: Option<Bytes>) -> Bytes {
        let share = |share: headroom_model::Ratio| {
            started_with.map_or(Bytes(u64::MAX), |limit| limit.scale(share.fraction()))
        };
        let heap = self.runtime.heap.max(self.runtime.heap_share.map(share));
        heap.unwrap_or_default() + self.volumes
    }

    /// The least limit for a process that started under `started_with` and has used `peak`.
    pub(crate) fn least_limit(self, started_with: Bytes, peak: Bytes) -> Option<(Rule, Bytes)> {
        let claimed = self.claimed(Some(started_with));
        let outside = claimed.scale(OUTSIDE_SHARE).max(peak.min(OUTSIDE_MOST));
        let running = (claimed > Bytes(0)).then(|| (Rule::FixedMemory, claimed + outside));
        // All the usage may have been heap, so the next start's heap must hold it.
        let next_start = self.runtime.heap_share.map(|share| {
            (Rule::NextHeap(share), peak.scale(share.fraction().max(f64::EPSILON).recip()))
        });
        let unbounded = self.runtime.kind.filter(|_| !self.runtime.has_known_heap());
        let unbounded = unbounded.and_then(|kind| match kind {
            RuntimeKind::Java | RuntimeKind::Nodejs | RuntimeKind::Dotnet => {
                Some((Rule::UnknownHeap(kind), started_with))
            }
            RuntimeKind::Go => Some((Rule::RoomToGrow(kind, GO_ROOM), peak.scale(GO_ROOM))),
            RuntimeKind::Python => {
                Some((Rule::RoomToGrow(kind, PYTHON_ROOM), peak.scale(PYTHON_ROOM)))
            }
            RuntimeKind::Generic => None,
        });
        let floors = [running, next_start, unbounded].into_iter().flatten();
        // The limit that the process started under is known to be enough for a start.
        floors.max_by_key(|&(_, least)| least).map(|(rule, least)| (rule, least.min(started_with)))
    }
}
