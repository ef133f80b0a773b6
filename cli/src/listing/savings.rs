//! `kubectl headroom savings`.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use headroom_api::{
    WorkloadRef,
    status::{Money, OutOfReach, Savings},
};
use headroom_model::Amount;
use kube::ResourceExt;
use serde::Serialize;

use super::{Selection, say_empty};
use crate::{
    cluster::{Cluster, ManyClusters, Namespaces},
    output::{Cell, Format, Output, Placed, Places, Table, Tone, shift},
    workload::label,
};

/// Show what Auto would free, and what that is worth
///
/// CPU and MEMORY are the requests of all replicas as nodes count them, from the sizes that you gave
/// to those that Auto would reach, whether or not it is on. The prices are those of costPricing, and
/// a negative amount is a cost. A second table has the savings that are out of reach, with the
/// reasons and the settings that would change that.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    selection: Selection,
    /// What each row sums
    #[arg(long, value_name = "GROUP", default_value = "workload")]
    by: Group,
    #[command(flatten)]
    namespaces: Namespaces,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    clusters: ManyClusters,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Group {
    Workload,
    Policy,
    Namespace,
}

#[derive(Serialize)]
struct Sum {
    #[serde(skip_serializing_if = "Option::is_none")]
    workload: Option<WorkloadRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    policy: Option<String>,
    #[serde(flatten)]
    savings: Savings,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    items: Vec<Placed<Sum>>,
    total: Savings,
    out_of_reach: Vec<Rest>,
}

/// The savings that one set of reasons keeps out of reach.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rest {
    resource: String,
    reasons: Vec<String>,
    settings: Vec<String>,
    containers: u32,
    estimated_monthly_savings: Money,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let fleet = options.clusters.connect(&options.namespaces.scope()).await?;
    let answers = fleet.each(async |cluster| sums(options, cluster).await).await;
    if answers.is_empty() {
        return Ok(());
    }
    let (items, rest): (Vec<_>, Vec<_>) = answers.into_iter().map(|(_, answer)| answer).unzip();
    let mut items: Vec<_> = items.into_iter().flatten().collect();
    items.sort_by_key(|it| Reverse(it.item.savings.estimated_monthly_savings.cents));
    let total = items.iter().map(|it| it.item.savings).sum();
    let statement = Statement { items, total, out_of_reach: by_reason(rest.into_iter().flatten()) };
    match options.output.encoding() {
        Some(encoding) => out.encoded(encoding, &statement)?,
        None if statement.items.is_empty() => {
            say_empty(&fleet, "No recommendations {}. `kubectl headroom status` says why.");
        }
        None => {
            out.table(&mut table(options, fleet.places(), &statement))?;
            if !statement.out_of_reach.is_empty() {
                out.line("")?;
                out.table(&mut out_of_reach_table(&statement.out_of_reach))?;
            }
        }
    }
    Ok(())
}

async fn sums(options: &Options, cluster: &Cluster) -> Result<(Vec<Placed<Sum>>, Vec<OutOfReach>)> {
    let (mut groups, mut rest) = (BTreeMap::new(), Vec::new());
    for mut sizing in options.selection.read(cluster).await? {
        let Some(status) = sizing.status.take() else { continue };
        let Some(savings) = status.savings else { continue };
        rest.extend(status.recommendations.into_iter().flat_map(|it| it.out_of_reach));
        let namespace = sizing.namespace().unwrap_or_default();
        let workload = (options.by == Group::Workload).then_some(sizing.spec.workload_ref);
        let policy = (options.by != Group::Namespace).then_some(sizing.spec.policy);
        let key = (namespace.clone(), workload.as_ref().map(label), policy.clone());
        let empty = Sum { workload, policy, savings: Savings::default() };
        let sum = &mut groups.entry(key).or_insert(cluster.placed(namespace, empty)).item;
        sum.savings = [sum.savings, savings].into_iter().sum();
    }
    Ok((groups.into_values().collect(), rest))
}

fn by_reason(all: impl Iterator<Item = OutOfReach>) -> Vec<Rest> {
    let mut groups = BTreeMap::new();
    for OutOfReach { resource, reasons, settings, estimated_monthly_savings: money, .. } in all {
        if money.cents > 0 {
            let (containers, cents) = groups.entry((resource, reasons, settings)).or_insert((0, 0));
            (*containers, *cents) = (*containers + 1, money.cents.saturating_add(*cents));
        }
    }
    let rest = groups.into_iter().map(|((resource, reasons, settings), (containers, cents))| {
        Rest { resource, reasons, settings, containers, estimated_monthly_savings: Money { cents } }
    });
    let mut rest: Vec<_> = rest.collect();
    rest.sort_by_key(|it| Reverse(it.estimated_monthly_savings.cents));
    rest
}

fn out_of_reach_table(rest: &[Rest]) -> Table {
    let mut table = Table::new(["OUT-OF-REACH", "CONTAINERS", "SAVINGS/MO", "REASON", "NEEDS"]);
    for Rest { resource, reasons, settings, containers, estimated_monthly_savings } in rest {
        table.push([
            resource.into(),
            (*containers).into(),
            String::from(*estimated_monthly_savings).into(),
            reasons.join(",").into(),
            Cell::or_dash((!settings.is_empty()).then(|| settings.join(","))),
        ]);
    }
    table
}

fn table(options: &Options, places: Places, statement: &Statement) -> Table {
    let in_use = [
        places.context,
        places.namespace || options.by == Group::Namespace,
        options.by == Group::Workload,
        options.by == Group::Policy,
    ];
    let names =
        |all: [Cell; 4]| all.into_iter().zip(in_use).filter_map(|(it, on)| on.then_some(it));
    let shown = if options.output == Format::Wide { FIGURES.len() } else { 3 };

    let header = names(["CONTEXT", "NAMESPACE", "WORKLOAD", "POLICY"].map(Cell::from));
    let mut table = Table::new(header.chain(FIGURES.iter().take(shown).map(Cell::from)));
    for Placed { context, namespace, item } in &statement.items {
        let (workload, policy) = (item.workload.as_ref().map(label), item.policy.as_ref());
        let all =
            [context.into(), namespace.into(), Cell::or_dash(workload), Cell::or_dash(policy)];
        table.push(names(all).chain(figures(&item.savings).into_iter().take(shown)));
    }
    if statement.items.len() > 1 {
        let blanks = names(["", "", "", ""].map(Cell::from)).skip(1);
        let total = figures(&statement.total).into_iter().take(shown);
        table.push([Tone::Heading.on("TOTAL")].into_iter().chain(blanks).chain(total));
    }
    table
}

const FIGURES: [&str; 7] =
    ["CPU", "MEMORY", "SAVINGS/MO", "CPU-FREED", "CPU-ADDED", "MEMORY-FREED", "MEMORY-ADDED"];

fn figures(it: &Savings) -> [Cell; FIGURES.len()] {
    /// A sum of sizes in `M` and in `Mi` would be written in bytes.
    fn rounded<A: Amount>(amount: A) -> A {
        amount.round_up_to(A::UNIT)
    }
    fn outcome<A: Amount>(total: A, freed: A, added: A) -> Cell {
        shift(Some(rounded(total)), Some(rounded(total + added - freed))).into()
    }
    let money = it.estimated_monthly_savings;
    [
        outcome(it.cpu_request_total, it.cpu_request_reduction, it.cpu_request_increase),
        outcome(it.memory_request_total, it.memory_request_reduction, it.memory_request_increase),
        if money.cents < 0 { Tone::Warning } else { Tone::Good }.on(String::from(money)),
        it.cpu_request_reduction.into(),
        it.cpu_request_increase.into(),
        rounded(it.memory_request_reduction).into(),
        rounded(it.memory_request_increase).into(),
    ]
}
