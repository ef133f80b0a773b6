//! The tables of `scan`.

use std::io;

use headroom_model::{Amount, Ratio};

use super::{
    Cell, LocationColumns, Output, Table, Tone, nodes,
    rows::{grade, shift},
    savings,
};
use crate::{
    cluster::label,
    view::{
        Located,
        report::amounts::{counted, money, rounded},
        scan::{Container, Scan},
    },
};

const COLUMNS: [&str; 7] =
    ["WORKLOAD", "CONTAINER", "CPU", "MEMORY", "THROTTLED", "KILLS", "GRADE"];
const WIDE: [&str; 6] =
    ["WORST-HOUR", "CPU-LIMIT", "MEMORY-LIMIT", "REPLICAS", "CONFIDENCE", "SAVINGS/MO"];

pub(crate) fn write(
    scan: &Scan,
    location: LocationColumns,
    wide: bool,
    out: &mut Output,
) -> io::Result<()> {
    let shown = COLUMNS.len() + if wide { WIDE.len() } else { 0 };
    let names = COLUMNS.iter().chain(&WIDE).take(shown).map(Cell::from);
    let mut table = Table::new(location.cells("CONTEXT", "NAMESPACE").chain(names));
    for Located { context, namespace, item } in &scan.workloads {
        for container in &item.containers {
            let own = [label(&item.reference).into()].into_iter().chain(cells(container));
            table.push(location.cells(context, namespace).chain(own.take(shown)));
        }
    }
    out.table(&mut table)?;

    let (total, reachable) = (scan.total, scan.total.reachable());
    let sized = scan.workloads.iter().filter(|row| row.item.no_size.is_none()).count();
    out.line("")?;
    out.line(Tone::Heading.on(format!(
        "{}: CPU requests {}, memory requests {}, which saves {} a month.",
        counted(sized, "workload"),
        change(total.cpu_request_total, reachable.cpu),
        change(total.memory_request_total, reachable.memory),
        money(total.estimated_monthly_savings).replace('\u{2212}', "-"),
    )))?;
    savings::out_of_reach(&scan.out_of_reach, out)?;
    if let Some(packed) = &scan.nodes {
        out.line("")?;
        nodes::write(packed, out)?;
    }
    Ok(())
}

fn change<A: Amount>(from: A, to: A) -> String {
    format!("{} -> {}", rounded(from), rounded(to))
}

fn cells(container: &Container) -> [Cell; 12] {
    let advice = &container.advice;
    let (from, to) = (advice.current, advice.reachable.unwrap_or(advice.current));
    let throttled = |share: Option<Ratio>| match share {
        Some(share) if share >= Container::THROTTLED => Tone::Warning.on(share),
        other => Cell::or_dash(other),
    };
    [
        (&advice.container).into(),
        shift(from.requests.cpu, to.requests.cpu).into(),
        shift(from.requests.memory, to.requests.memory).into(),
        throttled(container.throttled_periods),
        match container.oom_kills {
            Some(count @ 1..) => Tone::Bad.on(count),
            other => Cell::or_dash(other),
        },
        grade(&advice.grade),
        throttled(container.throttled_periods_in_worst_hour),
        shift(from.limits.cpu, to.limits.cpu).into(),
        shift(from.limits.memory, to.limits.memory).into(),
        advice.replicas.into(),
        format!("{}%", advice.confidence_percent).into(),
        String::from(advice.estimated_monthly_savings).into(),
    ]
}
