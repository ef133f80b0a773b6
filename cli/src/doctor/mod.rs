//! `doctor`: looks at everything that Headroom depends on, and names the fix for each fault.

mod autoscalers;
mod controller;
mod finding;
mod karpenter;
mod nodes;
mod platform;
mod policies;
mod rights;
mod unseen;
mod webhook;

use anyhow::Result;
use finding::{Check, Finding, Verdict};

use crate::{
    cluster::{Cluster, ManyClusters, Scope, object_name},
    exit,
    installation::Installation,
    output::{Items, Output, Table, TextFormat, Tone},
};

/// How many requests one check has under way.
const AT_ONCE: usize = 8;
const INSTALL_AGAIN: &str = "apply the chart or daemonset.yaml again, and brake.yaml if you use it";

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Look at the policies, the HPAs and your rights in this namespace only
    #[arg(short, long, value_name = "NAME", value_parser = object_name)]
    namespace: Option<String>,
    /// How to print the findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: TextFormat,
    #[command(flatten)]
    clusters: ManyClusters,
    #[command(flatten)]
    installation: Installation,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let scope = options.namespace.clone().map_or(Scope::All, Scope::Named);
    let fleet = options.clusters.connect(&scope).await?;
    let reports =
        fleet.each(async |cluster| Box::pin(examine(cluster, &options.installation)).await).await;

    let all: Vec<_> = reports.iter().flat_map(|(_, findings)| findings).collect();
    let count = |verdict| all.iter().filter(|it| it.verdict == verdict).count();
    match (count(Verdict::Fault), count(Verdict::Unchecked)) {
        (0, 0) => {}
        (0, _) => exit::fail("some checks could not be made, so not all is known to be well"),
        _ => exit::found(),
    }
    if let Some(encoding) = options.output.encoding() {
        return out.encoded(encoding, &Items { items: &all });
    }
    for (cluster, findings) in &reports {
        if fleet.places().context {
            out.line(Tone::Heading.on(format_args!("context {}", cluster.context)))?;
        }
        let mut table = Table::default();
        for Finding { verdict, check, message, fix, .. } in findings {
            table.push([verdict.cell(), check.into(), message.into()]);
            if let Some(fix) = fix {
                table.push([String::new(), String::new(), format!("fix: {fix}")]);
            }
        }
        out.table(&mut table)?;
    }
    Ok(())
}

async fn examine(cluster: &Cluster, installation: &Installation) -> Result<Vec<Finding>> {
    // Without this answer, every other check would only repeat why there is none.
    let version = cluster.ask(cluster.client.apiserver_version()).await?;
    let home = installation.home(cluster).await;
    let deployment = controller::Deployed::read(&home).await;
    let deployed = deployment.as_ref().ok();
    let checks = tokio::join!(
        async { platform::version(&cluster.context, &version.git_version) },
        Check::run("pods/resize", cluster, async |it| platform::resize(it, cluster).await),
        Check::run("crds", cluster, async |it| platform::kinds(it, cluster).await),
        Check::run("controller", cluster, async |it| controller::check(it, &home, &deployment)
            .await),
        Check::run("rbac", cluster, async |it| rights::of_controller(it, &home, deployed).await),
        Check::run("your rights", cluster, async |it| rights::of_user(it, cluster, &home).await),
        Check::run("webhook", cluster, async |it| webhook::check(it, &home, deployed).await),
        nodes::check(cluster, &home),
        Check::run("policies", cluster, async |it| policies::settings(it, cluster).await),
        Check::run("workloads", cluster, async |it| policies::workloads(it, cluster).await),
        Check::run("prometheus", cluster, async |it| policies::sources(it, cluster).await),
        Check::run("hpa", cluster, async |it| autoscalers::check(it, cluster, deployed).await),
    );
    let karpenter =
        Check::run("karpenter", cluster, async |it| karpenter::check(it, cluster, deployed).await);
    Ok([<[_; 12]>::from(checks).concat(), karpenter.await].concat())
}
