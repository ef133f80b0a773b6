//! `report`: one HTML page that needs no network, script or other file.

mod amounts;
mod page;
mod plot;
mod readiness;
mod sheet;
mod workloads;

use std::{fs, io::Write, path::PathBuf};

use anyhow::{Context, Result};
use headroom_model::Timestamp;

use crate::{
    cluster::{Namespaces, OneCluster},
    exit,
    output::Output,
};
use sheet::Report;

/// Write one HTML page: waste, savings, usage, incidents, and what looks safe for Auto
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "FILE", default_value = "headroom-report.html")]
    output: PathBuf,
    #[command(flatten)]
    namespaces: Namespaces,
    #[command(flatten)]
    cluster: OneCluster,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let cluster = options.cluster.connect(&options.namespaces.scope()).await?;
    let (sizings, policies) = (cluster.sizings_of(None).await?, cluster.policies().await?);
    let now = Timestamp::from_unix_seconds(jiff::Timestamp::now().as_second().unsigned_abs());
    let report =
        Report::new(cluster.context.clone(), cluster.namespace.clone(), &sizings, &policies, now);
    let page = page::render(&report).into_string();

    if options.output.as_os_str() == "-" {
        return Ok(out.write_all(page.as_bytes())?);
    }
    let name = options.output.display();
    fs::write(&options.output, page).with_context(|| format!("cannot write {name}"))?;
    let count = amounts::counted(report.workloads.len(), "workload");
    exit::note(format_args!("wrote {name}, with {count} {}", cluster.whereabouts()));
    Ok(())
}
