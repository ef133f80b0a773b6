//! Converts the memory usage in a summary.

use headroom_model::{Bytes, MemorySplit, MemoryUsage, Ratio, Runtime, RuntimeKind};

use crate::v1;

/// The runtimes that an agent can report. Go is missing, since a command line does not reveal it.
const KINDS: [(RuntimeKind, v1::RuntimeKind); 4] = [
    (RuntimeKind::Java, v1::RuntimeKind::Java),
    (RuntimeKind::Nodejs, v1::RuntimeKind::Nodejs),
    (RuntimeKind::Dotnet, v1::RuntimeKind::Dotnet),
    (RuntimeKind::Python, v1::RuntimeKind::Python),
];

impl From<MemoryUsage> for v1::MemoryUsage {
    fn from(MemoryUsage { working_set, split, current, stalled, runtime }: MemoryUsage) -> Self {
        let kind = KINDS.into_iter().find(|&(ours, _)| Some(ours) == runtime.kind);
        Self {
            peak_bytes: working_set.0,
            current_bytes: current.map(|bytes| bytes.0),
            stalled: stalled.map(Ratio::basis_points),
            split: split.map(|split| v1::MemorySplit {
                unreclaimable_kib: kib(split.unreclaimable),
                needed_cache_kib: kib(split.needed_cache),
                other_cache_kib: kib(split.other_cache),
                cache_is_cold: split.cache_is_cold,
                warm_cache_kib: split.warm_cache.map(kib),
            }),
            runtime: kind.map(|(_, kind)| v1::Runtime {
                kind: kind.into(),
                heap_kib: runtime.heap.map(kib),
                heap_share: runtime.heap_share.map(Ratio::basis_points),
            }),
        }
    }
}

impl From<v1::MemoryUsage> for MemoryUsage {
    fn from(wire: v1::MemoryUsage) -> Self {
        let runtime = wire.runtime.unwrap_or_default();
        let kind = KINDS.into_iter().find(|&(_, theirs)| runtime.kind == i32::from(theirs));
        Self {
            working_set: Bytes(wire.peak_bytes),
            split: wire.split.map(|split| MemorySplit {
                unreclaimable: bytes(split.unreclaimable_kib),
                needed_cache: bytes(split.needed_cache_kib),
                other_cache: bytes(split.other_cache_kib),
                cache_is_cold: split.cache_is_cold,
                warm_cache: split.warm_cache_kib.map(bytes),
            }),
            current: wire.current_bytes.map(Bytes),
            stalled: wire.stalled.map(Ratio::from_basis_points),
            runtime: Runtime {
                kind: kind.map(|(ours, _)| ours),
                heap: runtime.heap_kib.map(bytes),
                heap_share: runtime.heap_share.map(Ratio::from_basis_points),
            },
        }
    }
}

/// Rounds up to KiB, which saves a byte or two per amount. Summaries are most of the feed.
fn kib(amount: Bytes) -> u64 {
    amount.0.div_ceil(1024)
}

fn bytes(kib: u64) -> Bytes {
    Bytes(kib.saturating_mul(1024))
}
