//! The commands that list what the controller has written, and what they have in common.

pub(crate) mod export;
pub(crate) mod history;
mod mirror;
pub(crate) mod recommendations;
pub(crate) mod savings;
pub(crate) mod status;
mod watch;

use std::cmp::Ordering;

use anyhow::{Result, ensure};
use headroom_api::{SizingPolicy, WorkloadSizing};
use kube::ResourceExt;

use crate::{
    cluster::{Cluster, Fleet, ManyClusters, Namespaces},
    exit,
    output::{Format, Output, Placed, Row},
    workload::{WorkloadName, label},
};

/// Which workloads of the namespaces a command is about.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Selection {
    /// Only this workload, as NAME or KIND/NAME
    workload: Option<WorkloadName>,
    /// Only the workloads of this policy
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
}

impl Selection {
    fn admits(&self, sizing: &WorkloadSizing) -> bool {
        sizing.workload().is_some()
            && self.workload.as_ref().is_none_or(|it| it.matches(&sizing.spec.workload_ref))
            && self.policy.as_ref().is_none_or(|it| *it == sizing.spec.policy)
    }

    /// A name that matches nothing is a slip, and must not pass for an empty list.
    pub(crate) async fn read(&self, cluster: &Cluster) -> Result<Vec<WorkloadSizing>> {
        let mut sizings = cluster.sizings_of(self.workload.as_ref()).await?;
        sizings.retain(|it| self.admits(it));
        if let Some(policy) = self.policy.as_ref().filter(|_| sizings.is_empty()) {
            ensure!(
                cluster.policies().await?.iter().any(|it| it.name_any() == *policy),
                "there is no policy {policy} {}; `kubectl get sizingpolicies -A` lists them",
                cluster.whereabouts()
            );
        }
        Ok(sizings)
    }
}

/// The flags of a listing that can be watched.
#[derive(Debug, clap::Args)]
#[group(skip)]
struct Flags {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    namespaces: Namespaces,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    /// Keep running, and print a row whenever what it shows has changed
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    clusters: ManyClusters,
}

/// Objects of one cluster, at one time. Only selected workloads are among them.
struct Snapshot<'a> {
    cluster: &'a Cluster,
    policies: Vec<&'a SizingPolicy>,
    sizings: Vec<&'a WorkloadSizing>,
}

impl Snapshot<'_> {
    fn per_workload<R, I>(&self, rows: impl Fn(&WorkloadSizing) -> I) -> Vec<Placed<R>>
    where
        I: IntoIterator<Item = R>,
    {
        let mut all = Vec::new();
        for sizing in &self.sizings {
            let place = |row| self.cluster.placed(sizing.namespace().unwrap_or_default(), row);
            all.extend(rows(sizing).into_iter().map(place));
        }
        all
    }
}

trait Listing {
    type Row: Row;
    const NEEDS_POLICIES: bool = false;

    /// What is said in place of a table with no rows.
    fn nothing(&self) -> &'static str;

    fn rows(&self, snapshot: &Snapshot<'_>) -> Vec<Placed<Self::Row>>;

    /// Rows that are equal in this stay in order of context, namespace and name.
    fn order(&self, _: &Self::Row, _: &Self::Row) -> Ordering {
        Ordering::Equal
    }

    /// Why the rows of this workload may not be the whole truth.
    fn caveats(&self, _: &WorkloadSizing) -> Vec<String> {
        Vec::new()
    }
}

async fn show<L: Listing>(listing: &L, flags: &Flags, out: &mut Output) -> Result<()> {
    let fleet = flags.clusters.connect(&flags.namespaces.scope()).await?;
    let read = async |cluster: &Cluster| {
        let sizings = flags.selection.read(cluster).await?;
        let policies = if L::NEEDS_POLICIES { cluster.policies().await? } else { Vec::new() };
        sizings.iter().flat_map(|it| listing.caveats(it)).for_each(exit::note);
        let (policies, sizings) = (policies.iter().collect(), sizings.iter().collect());
        Ok(listing.rows(&Snapshot { cluster, policies, sizings }))
    };
    let (reached, rows): (Vec<_>, Vec<_>) = fleet.each(read).await.into_iter().unzip();
    if reached.is_empty() {
        return Ok(());
    }
    let mut rows: Vec<_> = rows.into_iter().flatten().collect();
    rows.sort_by(|one, other| listing.order(&one.item, &other.item));
    if rows.is_empty() && flags.output.encoding().is_none() {
        say_empty(&fleet, listing.nothing());
    }
    if flags.watch {
        watch::follow(listing, flags, &reached, fleet.places(), &rows, out).await
    } else {
        out.rows(flags.output, fleet.places(), &rows)
    }
}

/// What Auto cannot do for a workload as things are set, one line for each request.
pub(crate) fn out_of_reach(sizing: &WorkloadSizing) -> impl Iterator<Item = String> {
    let all = sizing.status.iter().flat_map(|status| &status.recommendations);
    all.flat_map(|it| it.out_of_reach.iter().map(move |rest| (it, rest))).map(|(it, rest)| {
        let (namespace, workload) =
            (sizing.namespace().unwrap_or_default(), label(&sizing.spec.workload_ref));
        let container = recommendations::slot_name(&it.container, it.node_class.as_deref());
        format!("{namespace}/{workload}, container {container}: {rest}")
    })
}

/// `sentence` has `{}` where the namespace goes.
pub(crate) fn say_empty(fleet: &Fleet, sentence: &str) {
    let mut places: Vec<_> = fleet.clusters.iter().map(Cluster::whereabouts).collect();
    places.dedup();
    exit::note(sentence.replace("{}", &places.join(" or ")));
}
