//! What Auto would free, and what that is worth.

use std::{cmp::Reverse, collections::BTreeMap};

use anyhow::Result;
use headroom_api::{
    WorkloadRef, WorkloadSizing,
    status::{Money, OutOfReach, Savings},
};
use itertools::Itertools;
use kube::ResourceExt;
use serde::Serialize;

use super::{Located, recommendations::of_containers};
use crate::cluster::{Cluster, Selection, label};

/// What tells the sums of one namespace apart.
#[derive(Clone, Copy)]
pub(crate) struct Grouping {
    pub(crate) by_workload: bool,
    pub(crate) by_policy: bool,
}

#[derive(Serialize)]
pub(crate) struct SavingsRow {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) workload: Option<WorkloadRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) policy: Option<String>,
    #[serde(flatten)]
    pub(crate) savings: Savings,
    #[serde(skip)]
    out_of_reach: Vec<OutOfReach>,
}

/// The rows of all clusters, the largest first, with their totals.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SavingsSummary {
    pub(crate) items: Vec<Located<SavingsRow>>,
    pub(crate) total: Savings,
    pub(crate) out_of_reach: Vec<BlockedSavings>,
}

/// The savings that one set of reasons keeps out of reach.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BlockedSavings {
    pub(crate) resource: String,
    pub(crate) reasons: Vec<String>,
    pub(crate) settings: Vec<String>,
    pub(crate) containers: usize,
    pub(crate) estimated_monthly_savings: Money,
}

pub(crate) async fn read(
    cluster: &Cluster,
    selection: &Selection,
    grouping: Grouping,
) -> Result<Vec<Located<SavingsRow>>> {
    Ok(rows(cluster, &selection.read(cluster).await?, grouping))
}

pub(super) fn rows(
    cluster: &Cluster,
    sizings: &[WorkloadSizing],
    grouping: Grouping,
) -> Vec<Located<SavingsRow>> {
    let mut groups = BTreeMap::new();
    for sizing in sizings {
        let Some(savings) = sizing.status.as_ref().and_then(|status| status.savings) else {
            continue;
        };
        let workload = grouping.by_workload.then(|| sizing.spec.workload_ref.clone());
        let policy =
            (grouping.by_workload || grouping.by_policy).then(|| sizing.spec.policy.clone());
        let key = (sizing.namespace(), workload.as_ref().map(label), policy.clone());
        let empty = SavingsRow { workload, policy, savings: <_>::default(), out_of_reach: vec![] };
        let row = groups.entry(key).or_insert(empty);
        row.savings = [row.savings, savings].into_iter().sum();
        row.out_of_reach
            .extend(of_containers(sizing).flat_map(|advice| advice.out_of_reach.clone()));
    }
    groups.into_iter().map(|((namespace, ..), row)| Located::new(cluster, namespace, row)).collect()
}

impl SavingsSummary {
    pub(crate) fn new(mut items: Vec<Located<SavingsRow>>) -> Self {
        items.sort_by_key(|row| Reverse(row.item.savings.estimated_monthly_savings.cents));
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for rest in items.iter().flat_map(|row| row.item.out_of_reach.clone()) {
            if let cents @ 1.. = rest.estimated_monthly_savings.cents {
                groups.entry((rest.resource, rest.reasons, rest.settings)).or_default().push(cents);
            }
        }
        let blocked = groups.into_iter().map(|((resource, reasons, settings), amounts)| {
            let (containers, cents) =
                (amounts.len(), amounts.into_iter().fold(0, i64::saturating_add));
            let estimated_monthly_savings = Money { cents };
            BlockedSavings { resource, reasons, settings, containers, estimated_monthly_savings }
        });
        let blocked = blocked.sorted_by_key(|rest| Reverse(rest.estimated_monthly_savings.cents));
        let total = items.iter().map(|row| row.item.savings).sum();
        Self { items, total, out_of_reach: blocked.collect() }
    }
}
