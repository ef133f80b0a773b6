//! `kubectl headroom explain`.

mod settings;
mod text;

use anyhow::Result;
use headroom_api::status::Recommendation;
use serde::Serialize;

use crate::{
    cluster::{OneCluster, OneNamespace},
    listing::status::Standing,
    outlook::{PodOutlook, Survey},
    output::{Format, Output},
    workload::WorkloadName,
};

/// Say how a workload's sizes were worked out, and why each pod is or is not changing
///
/// It also names the layer that each setting came from. Built-in settings are listed with -o wide.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The workload, as NAME or KIND/NAME
    workload: WorkloadName,
    #[command(flatten)]
    namespace: OneNamespace,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    cluster: OneCluster,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation {
    #[serde(flatten)]
    standing: Standing,
    recommendations: Vec<Recommendation>,
    settings: Vec<settings::Setting>,
    /// Why `settings` is empty, or may be wrong.
    settings_caveat: Option<String>,
    verdicts: Vec<PodOutlook>,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let cluster = options.cluster.connect(&options.namespace.scope()).await?;
    let namespace = cluster.namespace.clone().unwrap_or_default();
    let sizing = cluster.sizing(&options.workload).await?;
    let survey = Survey::take(&cluster, std::slice::from_ref(&sizing)).await?;
    let outlook = survey.outlook(&sizing).await?;

    let (settings, fault) = match outlook.policy.as_ref().zip(outlook.resolved) {
        None => (Vec::new(), Some("no policy that covers the workload was found".into())),
        Some((_, Err(error))) => (Vec::new(), Some(error.to_string())),
        Some((policy, Ok(resolved))) => {
            (settings::settings(policy, &survey.layers.defaults(&namespace), &resolved), None)
        }
    };
    let blind =
        "you may not read all defaults, so settings from them are missing or shown as built in";
    let settings_caveat = if survey.layers.complete { fault } else { Some(blind.into()) };
    let mut standing = Standing::of_workload(&sizing, outlook.policy.as_ref());
    standing.mode = outlook.mode;
    let explanation = Explanation {
        standing,
        recommendations: sizing.status.map(|it| it.recommendations).unwrap_or_default(),
        settings,
        settings_caveat,
        verdicts: outlook.pods,
    };
    let explanation = cluster.placed(namespace, explanation);
    match options.output.encoding() {
        Some(encoding) => out.encoded(encoding, &explanation),
        None => Ok(text::write(&explanation, options.output == Format::Wide, out)?),
    }
}
