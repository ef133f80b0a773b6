//! `promote`: lets a canary's change go to the other pods.

use anyhow::{Result, bail, ensure};
use headroom_api::{PROMOTE_ANNOTATION, WorkloadSizing, status::Conditions};
use headroom_sizing::record::{RolloutPhase, Trial};
use kube::ResourceExt;

use super::Pen;
use crate::{
    cluster::{OneCluster, OneNamespace},
    exit,
    output::Output,
    workload::{WorkloadName, label},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// NAME or KIND/NAME
    workload: WorkloadName,
    /// Promote it only if this is still the change on trial
    #[arg(long, value_name = "ID")]
    change: Option<String>,
    /// Promote it though the canaries' observation period has not passed
    #[arg(long)]
    early: bool,
    #[command(flatten)]
    pen: Pen,
    #[command(flatten)]
    namespace: OneNamespace,
    #[command(flatten)]
    cluster: OneCluster,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let cluster = options.cluster.connect(&options.namespace.scope()).await?;
    let sizing = cluster.sizing(&options.workload).await?;
    let workload = label(&sizing.spec.workload_ref);
    let Some(Trial { change, stage, observed }) = sizing.stored().record.trial else {
        bail!("{workload} has no change on trial; `kubectl headroom explain {workload}` says why");
    };
    let id = change.id.to_string();
    if let Some(meant) = &options.change {
        ensure!(*meant == id, "the change on trial is {id}, not {meant}; look at it first");
    }
    if stage == RolloutPhase::Spreading {
        return Ok(out.line(format_args!("{workload}: change {id} is going to every pod already"))?);
    }
    ensure!(
        stage == RolloutPhase::AwaitingPromotion || options.early,
        "the canaries of {workload} have been watched for only {}s; wait for the state \
         AwaitingPromotion, or pass --early",
        observed.as_secs()
    );

    let object = (&cluster.api::<WorkloadSizing>(), &*sizing.name_any());
    options.pen.annotate(&cluster, object, PROMOTE_ANNOTATION, Some(&id)).await?;
    let status = sizing.status.unwrap_or_default();
    let (tried, all) = (status.pods.on_trial, status.pods.running);
    let done = format!("{workload}: change {id}, tried on {tried} of {all} pods, promoted");
    options.pen.report(out, done)?;
    for (slot, size) in &change.sizes {
        let class = slot.class.as_ref().map(|it| format!(" on {it}")).unwrap_or_default();
        out.line(format_args!("  {}{class}: {size}", slot.container))?;
    }
    if let Some(held) = status.conditions.with_status(Conditions::RESIZING, false) {
        exit::note(format_args!("it has to wait: {}", held.message));
    }
    Ok(())
}
