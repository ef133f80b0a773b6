//! `revert --since`: takes back recent reductions.

use std::time::Duration;

use anyhow::{Result, ensure};
use headroom_api::{REVERT_ANNOTATION, WorkloadSizing, status::Conditions};
use headroom_model::Timestamp;
use headroom_sizing::{outcome::Difference, record::Revert};
use kube::ResourceExt;

use super::{Pen, duration};
use crate::{
    cluster::{Cluster, Namespaces, OneCluster},
    exit,
    output::Output,
    workload::{UNMANAGED, WorkloadName, label},
};

/// The reasons of the condition Ready under which the controller writes to no pod.
const HANDS_OFF: [&str; 3] = ["Observing", "Recommending", UNMANAGED];

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// NAME or KIND/NAME; without it, every workload of the namespace
    workload: Option<WorkloadName>,
    /// How far back to go, such as 1h
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Duration,
    #[command(flatten)]
    pen: Pen,
    #[command(flatten)]
    namespaces: Namespaces,
    #[command(flatten)]
    cluster: OneCluster,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let cluster = options.cluster.connect(&options.namespaces.scope()).await?;
    let now = jiff::Timestamp::now().as_millisecond().unsigned_abs();
    let since = Timestamp::from_unix_millis(now) - options.since;
    let mut found = false;
    // A closed pipe must not leave some workloads reverted and the rest not.
    let mut printed = Ok(());
    for sizing in cluster.sizings_of(options.workload.as_ref()).await? {
        let record = sizing.stored().record;
        let namespace = sizing.namespace().unwrap_or_default();
        let workload = format!("{} in {namespace}", label(&sizing.spec.workload_ref));
        if Revert::outreaches(&record, since) {
            exit::note(format_args!(
                "{workload}: its history does not reach back that far, so older changes stay; \
                 the type Restore undoes them all"
            ));
        }
        let Some(revert) = Revert::new(&record, since) else { continue };
        found = true;
        if let Err(error) =
            ask(&cluster.within(Some(&namespace)), options.pen, &sizing, revert).await
        {
            exit::fail(error.context(workload));
            continue;
        }
        printed = printed.and_then(|()| {
            options.pen.report(out, format_args!("{workload}: revert requested"))?;
            revert.outlook(&record).into_iter().try_for_each(|(container, (from, to))| {
                out.line(format_args!("  {container}: {}", Difference(from, to)))
            })
        });
    }
    if !found {
        exit::note(format_args!(
            "No reduction of that time is in force {}.",
            cluster.whereabouts()
        ));
    }
    Ok(printed?)
}

async fn ask(cluster: &Cluster, pen: Pen, sizing: &WorkloadSizing, revert: Revert) -> Result<()> {
    let ready = sizing.status.as_ref().and_then(|it| it.conditions.get(Conditions::READY));
    let state = ready.map_or("", |it| &it.reason);
    ensure!(
        !HANDS_OFF.contains(&state),
        "it is {state}, so Headroom changes none of its pods; give it a policy of the type Restore"
    );
    let object = (&cluster.api::<WorkloadSizing>(), &*sizing.name_any());
    let value = WorkloadSizing::revert_text(revert);
    pen.annotate(cluster, object, REVERT_ANNOTATION, Some(&value)).await?;
    Ok(())
}
