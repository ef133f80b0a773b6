//! `kubectl headroom preview`.

use anyhow::Result;
use headroom_api::{WorkloadRef, status::Resources};
use headroom_model::Size;
use kube::ResourceExt;
use serde::Serialize;

use crate::{
    cluster::{Cluster, ManyClusters, Namespaces},
    listing::{Selection, say_empty},
    outlook::{ContainerOutlook, Reason, Survey},
    output::{Cell, Format, Output, Placed, Row, change},
    workload::label,
};

/// Show what the next planned change would do to each pod
///
/// Sizes are request/limit, as now -> next. In Recommend mode it is the change that Auto would
/// make. A full node or a silent agent can still hold back some or all of it.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    namespaces: Namespaces,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    clusters: ManyClusters,
}

#[derive(Serialize)]
struct Prospect {
    workload: WorkloadRef,
    pod: String,
    node: Option<String>,
    container: String,
    current: Resources,
    next: Resources,
    #[serde(flatten)]
    reason: Reason,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let fleet = options.clusters.connect(&options.namespaces.scope()).await?;
    let answers = fleet.each(async |cluster| prospects(&options.selection, cluster).await).await;
    if answers.is_empty() {
        return Ok(());
    }
    let rows: Vec<_> = answers.into_iter().flat_map(|(_, rows)| rows).collect();
    if rows.is_empty() && options.output.encoding().is_none() {
        say_empty(&fleet, "Headroom manages no pods {}. `kubectl headroom status` says why.");
    }
    out.rows(options.output, fleet.places(), &rows)
}

async fn prospects(selection: &Selection, cluster: &Cluster) -> Result<Vec<Placed<Prospect>>> {
    let sizings = selection.read(cluster).await?;
    let survey = Survey::take(cluster, &sizings).await?;
    let mut rows = Vec::new();
    for sizing in &sizings {
        for pod in survey.outlook(sizing).await?.pods {
            for ContainerOutlook { container, current, next } in pod.containers {
                let prospect = Prospect {
                    workload: sizing.spec.workload_ref.clone(),
                    pod: pod.pod.clone(),
                    node: pod.node.clone(),
                    container,
                    current,
                    next,
                    reason: pod.reason.clone(),
                };
                rows.push(cluster.placed(sizing.namespace().unwrap_or_default(), prospect));
            }
        }
    }
    Ok(rows)
}

impl Row for Prospect {
    const COLUMNS: &[&str] = &["POD", "CONTAINER", "CPU", "MEMORY", "STATUS"];
    const WIDE: &[&str] = &["WORKLOAD", "NODE", "MESSAGE"];

    fn cells(&self) -> Vec<Cell> {
        let (current, next) = (Size::from(self.current), Size::from(self.next));
        vec![
            (&self.pod).into(),
            (&self.container).into(),
            change(current.cpu, next.cpu).into(),
            change(current.memory, next.memory).into(),
            self.reason.cell(),
            label(&self.workload).into(),
            Cell::or_dash(self.node.as_ref()),
            (&self.reason.message).into(),
        ]
    }
}
