//! The rows that follow from `WorkloadSizing`s and policies alone, and so can be listed or watched.

use std::{collections::HashMap, future::ready};

use anyhow::Result;
use futures::{Stream, StreamExt, stream};
use headroom_api::{SizingPolicy, WorkloadSizing};
use kube::ResourceExt;

use super::Located;
use crate::cluster::{Changed, Cluster, Selection, objects_in};

pub(crate) trait Listed: Sized {
    /// Without this, policies are not read, and the user needs no right to them.
    const NEEDS_POLICIES: bool = false;

    fn of_workload(sizing: &WorkloadSizing, policy: Option<&SizingPolicy>) -> Vec<Self>;

    fn of_policy(_: &SizingPolicy) -> Option<Self> {
        None
    }

    /// Why the rows of this workload may not be the whole truth.
    fn caveats(_: &WorkloadSizing) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) async fn read<R: Listed>(
    cluster: &Cluster,
    selection: &Selection,
) -> Result<Vec<Located<R>>> {
    let sizings = selection.read(cluster).await?;
    let policies = if R::NEEDS_POLICIES { cluster.list().await? } else { Vec::new() };
    sizings.iter().flat_map(R::caveats).for_each(|caveat| cluster.reporter.note(caveat));
    Ok(rows(cluster, selection, &sizings, &policies))
}

/// The rows that hold after a change in a cluster.
pub(crate) struct Refresh<R> {
    pub(crate) context: String,
    /// The rows are all that this namespace has now. `None` is all that the cluster has.
    pub(crate) namespace: Option<String>,
    pub(crate) rows: Vec<Located<R>>,
}

/// Follows a cluster until it refuses for good, which is reported.
pub(crate) fn watch<R: Listed>(
    cluster: &Cluster,
    selection: &Selection,
) -> impl Stream<Item = Refresh<R>> + Unpin {
    let (sizings, sizing_changes) = cluster.watch();
    let (policies, policy_changes) = R::NEEDS_POLICIES.then(|| cluster.watch()).unzip();
    let refresh = move |changed| {
        let namespace = match changed {
            Changed::Nothing => return None,
            Changed::Namespace(name) => Some(name),
            Changed::Everything => None,
        };
        let policies = policies.as_ref().map(|store| objects_in(store, namespace.as_deref()));
        let (sizings, policies) =
            (objects_in(&sizings, namespace.as_deref())?, policies.unwrap_or(Some(Vec::new()))?);
        let rows = rows(cluster, selection, &sizings, &policies);
        Some(Refresh { context: cluster.context.clone(), namespace, rows })
    };
    stream::select_all([sizing_changes].into_iter().chain(policy_changes))
        .scan((), |(), changed| ready(changed.map_err(|refusal| cluster.fail(refusal)).ok()))
        .filter_map(move |changed| ready(refresh(changed)))
}

/// Makes the rows in order of namespace, with those of workloads before those of policies.
fn rows<R: Listed>(
    cluster: &Cluster,
    selection: &Selection,
    sizings: &[WorkloadSizing],
    policies: &[SizingPolicy],
) -> Vec<Located<R>> {
    let by_name: HashMap<_, _> =
        policies.iter().map(|policy| ((policy.namespace(), policy.name_any()), policy)).collect();
    let mut rows = Vec::new();
    for sizing in sizings.iter().filter(|sizing| selection.admits(sizing)) {
        let policy = by_name.get(&(sizing.namespace(), sizing.spec.policy.clone()));
        let own = R::of_workload(sizing, policy.copied()).into_iter();
        rows.extend(own.map(|row| Located::new(cluster, sizing.namespace(), row)));
    }
    for policy in policies.iter().filter(|_| selection.workload.is_none()) {
        if selection.policy.as_ref().is_none_or(|name| *name == policy.name_any()) {
            rows.extend(
                R::of_policy(policy).map(|row| Located::new(cluster, policy.namespace(), row)),
            );
        }
    }
    rows.sort_by(|one, other| one.namespace.cmp(&other.namespace));
    rows
}
