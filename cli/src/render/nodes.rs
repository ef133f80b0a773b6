//! The two tables of `nodes`.

use std::io;

use super::{Cell, Output, Table, Tone, note};
use crate::view::{
    nodes::{Counts, Keeper, Nodes},
    report::amounts::counted,
};

pub(crate) fn write(nodes: &Nodes, out: &mut Output) -> io::Result<()> {
    if nodes.pools.is_empty() {
        note("The cluster has no nodes.");
        return Ok(());
    }
    let mut table = Table::new([
        "POOL",
        "NODES",
        "COULD-GO",
        "BY-REPACKING",
        "BY-HEADROOM",
        "BINDS",
        "CPU",
        "MEMORY",
    ]);
    for pool in &nodes.pools {
        let percent = |percent| pool.binds.as_ref().map(|_| format!("{percent}%"));
        let rest = [pool.binds.clone(), percent(pool.cpu_percent), percent(pool.memory_percent)];
        table.push(row((&pool.name).into(), pool.counts).chain(rest.map(Cell::or_dash)));
    }
    if nodes.pools.len() > 1 {
        table.push(row(Tone::Heading.on("TOTAL"), nodes.total));
    }
    out.table(&mut table)?;

    if !nodes.keepers.is_empty() {
        let mut table = Table::new(["POOL", "NAMESPACE", "WORKLOAD", "KEEPS", "WHY"]);
        for Keeper { pool, namespace, workload, nodes, reason } in &nodes.keepers {
            table.push([pool, namespace, workload, &nodes.to_string(), &reason.message]);
        }
        out.line("")?;
        out.table(&mut table)?;
    }
    if nodes.unplaced_pods > 0 {
        note(format!("{} could not be placed.", counted(nodes.unplaced_pods, "pending pod")));
    }
    Ok(())
}

fn row(name: Cell, counts: Counts) -> impl Iterator<Item = Cell> {
    let Counts { nodes, could_go, by_repacking, by_headroom } = counts;
    let counts = [nodes, could_go, by_repacking, by_headroom].map(|it| it.to_string().into());
    [name].into_iter().chain(counts)
}
