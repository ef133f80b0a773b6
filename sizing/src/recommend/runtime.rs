//! What a runtime lets a container's memory fall to. None of this ever causes a rise.

use headroom_model::{Amount, Bytes, Runtime, RuntimeKind};

use super::Rule;

/// Outside a heap lie code, stacks and the collector's tables. They take this share of a large one.
const OUTSIDE_SHARE: f64 = 0.25;
/// Beside a small heap they take more than that. All that was used may be theirs, up to this.
const OUTSIDE_MOST: Bytes = Bytes::mib(256);
/// With the default `GOGC`, the heap doubles from one collection to the next.
const GO_ROOM: f64 = 2.0;
/// Python neither bounds its heap nor collects harder near a limit, and forked workers come to
/// copy the pages that they share.
const PYTHON_ROOM: f64 = 1.5;

/// Memory that a container may fill at any time, whatever it has used so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Claims {
    pub runtime: Runtime,
    /// The `sizeLimit`s of the volumes in memory that it can write to.
    pub volumes: Bytes,
}

impl Claims {
    /// Adds what the node has seen to what the template says. A policy's word on the kind wins.
    pub(crate) fn with(self, seen: Runtime, overridden: Option<RuntimeKind>) -> Self {
        let runtime = self.runtime.join(seen);
        Self { runtime: Runtime { kind: overridden.or(runtime.kind), ..runtime }, ..self }
    }

    /// For a process that started under this limit. With none, a share is one of the whole node.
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
        // All that was used may have been heap, and the next start's must hold it.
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
        // What it started with was enough to start with.
        floors.max_by_key(|&(_, least)| least).map(|(rule, least)| (rule, least.min(started_with)))
    }
}
