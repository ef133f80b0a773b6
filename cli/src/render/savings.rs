//! The two tables of `savings`.

use std::{io, iter};

use headroom_api::status::Savings;
use headroom_model::Amount;
use itertools::Itertools;

use super::{Cell, LocationColumns, Output, Table, Tone, rows::shift};
use crate::{
    cluster::label,
    view::{
        Located,
        savings::{BlockedSavings, Grouping, SavingsSummary},
    },
};

const FIGURES: [&str; 7] =
    ["CPU", "MEMORY", "SAVINGS/MO", "CPU-FREED", "CPU-ADDED", "MEMORY-FREED", "MEMORY-ADDED"];

pub(crate) fn write(
    summary: &SavingsSummary,
    grouping: Grouping,
    mut location: LocationColumns,
    wide: bool,
    out: &mut Output,
) -> io::Result<()> {
    let name = [("WORKLOAD", grouping.by_workload), ("POLICY", grouping.by_policy)];
    let name = name.into_iter().find_map(|(name, is_shown)| is_shown.then(|| Cell::from(name)));
    location.namespace |= name.is_none();
    let names = location.cells("CONTEXT", "NAMESPACE").chain(name).collect_vec();
    let (blanks, shown) = (names.len() - 1, if wide { FIGURES.len() } else { 3 });

    let mut table = Table::new(names.into_iter().chain(FIGURES.iter().take(shown).map(Cell::from)));
    for Located { context, namespace, item } in &summary.items {
        let own = item.workload.as_ref().map(label).or(item.policy.clone()).map(Cell::from);
        let names = location.cells(context, namespace).chain(own);
        table.push(names.chain(figures(&item.savings).into_iter().take(shown)));
    }
    if summary.items.len() > 1 {
        let names = iter::once(Tone::Heading.on("TOTAL")).chain(iter::repeat_n("".into(), blanks));
        table.push(names.chain(figures(&summary.total).into_iter().take(shown)));
    }
    out.table(&mut table)?;
    out_of_reach(&summary.out_of_reach, out)
}

pub(super) fn out_of_reach(blocked: &[BlockedSavings], out: &mut Output) -> io::Result<()> {
    if blocked.is_empty() {
        return Ok(());
    }

    let mut table = Table::new(["OUT-OF-REACH", "CONTAINERS", "SAVINGS/MO", "REASON", "NEEDS"]);
    for rest in blocked {
        table.push([
            (&rest.resource).into(),
            rest.containers.into(),
            String::from(rest.estimated_monthly_savings).into(),
            rest.reasons.join(",").into(),
            Cell::or_dash((!rest.settings.is_empty()).then(|| rest.settings.join(","))),
        ]);
    }
    out.line("")?;
    out.table(&mut table)
}

fn figures(sum: &Savings) -> [Cell; FIGURES.len()] {
    /// A sum of sizes in `M` and in `Mi` would be written in bytes.
    fn rounded<A: Amount>(amount: A) -> A {
        amount.round_up_to(A::UNIT)
    }
    fn outcome<A: Amount>(total: A, freed: A, added: A) -> Cell {
        shift(Some(rounded(total)), Some(rounded(total + added - freed))).into()
    }
    let money = sum.estimated_monthly_savings;
    [
        outcome(sum.cpu_request_total, sum.cpu_request_reduction, sum.cpu_request_increase),
        outcome(
            sum.memory_request_total,
            sum.memory_request_reduction,
            sum.memory_request_increase,
        ),
        if money.cents < 0 { Tone::Warning } else { Tone::Good }.on(String::from(money)),
        sum.cpu_request_reduction.into(),
        sum.cpu_request_increase.into(),
        rounded(sum.memory_request_reduction).into(),
        rounded(sum.memory_request_increase).into(),
    ]
}
