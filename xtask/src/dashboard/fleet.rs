//! The made-up cluster.

use headroom_model::{Allotment, Amount, Bytes, Millicores, Size};
use headroom_testkit::made_up::Workload;

use Story::{Canary, CrashLoop, Killed, New, NodeFull, Recommended, Reverted, Settled};

/// A name, a number of nodes, and the cores and GiB of each.
pub(super) const POOLS: [(&str, u32, u32, u32); 2] = [("general", 10, 8, 32), ("memory", 4, 8, 64)];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Story {
    /// Its policy only recommends.
    Recommended,
    /// The same, with too little history.
    New,
    /// Its pods have been at their reachable size for days, as have those of the next three.
    Settled,
    /// A cut was reverted, its CPU was cut again, and it leaks memory.
    Killed,
    Reverted,
    NodeFull,
    Canary,
    CrashLoop,
}

/// A namespace and name, replicas, millicores and MiB as each requested and used, and a story.
type Row = (&'static str, usize, [u64; 2], [u64; 2], Story);

const WORKLOADS: [Row; 22] = [
    ("shop/checkout", 6, [1000, 430], [768, 560], Killed),
    ("shop/storefront", 10, [2000, 610], [2048, 900], Recommended),
    ("shop/cart", 4, [500, 140], [512, 210], Settled),
    ("shop/catalog", 6, [1500, 380], [3072, 1400], Recommended),
    ("shop/reviews", 3, [500, 45], [1024, 180], Settled),
    ("shop/thumbnails", 4, [1000, 520], [1024, 330], Reverted),
    ("payments/gateway", 4, [2000, 350], [2048, 640], Canary),
    ("payments/ledger", 3, [2000, 900], [8192, 5200], Recommended),
    ("payments/fraud-score", 4, [1000, 820], [2048, 1100], NodeFull),
    ("payments/invoices", 2, [500, 30], [1024, 150], Settled),
    ("search/query", 6, [2000, 1150], [4096, 2300], Recommended),
    ("search/indexer", 3, [3000, 700], [8192, 2900], Recommended),
    ("search/suggest", 3, [500, 160], [512, 240], Settled),
    ("search/ranker", 2, [1000, 300], [2048, 800], New),
    ("data/ingest", 5, [1000, 640], [2048, 1250], Settled),
    ("data/exporter", 2, [500, 110], [512, 300], CrashLoop),
    ("data/reports", 2, [2000, 120], [4096, 700], Recommended),
    ("data/scheduler", 1, [500, 25], [512, 90], Settled),
    ("platform/ingress", 4, [1000, 280], [1024, 260], Recommended),
    ("platform/auth", 3, [1000, 90], [1024, 310], Settled),
    ("platform/mailer", 2, [250, 15], [256, 70], Settled),
    ("platform/flags", 2, [100, 130], [128, 85], Recommended),
];

pub(super) fn workloads() -> impl Iterator<Item = (Workload, Story)> {
    WORKLOADS.into_iter().map(|(name, replicas, cpu, memory, story)| {
        let (namespace, name) = name.split_once('/').unwrap_or_default();
        let ([requested, cpu], [reserved, memory]) = (cpu.map(Millicores), memory.map(Bytes::mib));
        let size = Size {
            cpu: Allotment::new(requested, requested.scale(2.0)),
            memory: Allotment::new(reserved, reserved.scale(1.25)),
        };
        (
            Workload {
                replicas,
                size,
                cpu,
                memory,
                ..Workload::new(&format!("demo-{namespace}"), name)
            },
            story,
        )
    })
}
