//! `explain`.

use anyhow::Result;

use super::flags::{OneCluster, OneNamespace};
use crate::{
    cluster::WorkloadName,
    render::{self, Format, Output},
    view::explain,
};

/// Say how a workload's sizes were worked out, and why each pod is or is not changing
///
/// It also names the layer that each setting came from, and draws the minute before the latest kill
/// or other harm. With -o wide, it lists the built-in settings and draws every recording.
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

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let cluster = options.cluster.connect(&options.namespace.scope(), out)?;
    let view =
        out.load(&[cluster], async |cluster| explain::read(cluster, &options.workload).await).await;
    view.items.iter().try_for_each(|explanation| match options.output {
        Format::Json | Format::Yaml => out.encoded(options.output, explanation),
        format => Ok(render::explain::write(explanation, format == Format::Wide, out)?),
    })
}
