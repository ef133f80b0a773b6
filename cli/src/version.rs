//! `kubectl headroom version`.

use std::io::Write;

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kube::api::ListParams;
use serde::Serialize;

use crate::{
    cluster::{Cluster, ManyClusters, Scope},
    exit,
    installation::Installation,
    output::{Cell, Format, Output, Placed, Places, Row},
};

const PLUGIN: &str = env!("CARGO_PKG_VERSION");

/// Show the versions of this plugin, the controller and the agent
///
/// Those in the cluster are the tags of their images.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// Only the plugin's, which needs no cluster
    #[arg(long, conflicts_with_all = ["context", "all_contexts", "kubeconfig", "request_timeout"])]
    #[arg(conflicts_with_all = ["user", "headroom_namespace"])]
    client: bool,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
    #[command(flatten)]
    clusters: ManyClusters,
    #[command(flatten)]
    installation: Installation,
}

#[derive(Serialize)]
struct Versions {
    plugin: &'static str,
    items: Vec<Placed<Component>>,
}

#[derive(Serialize)]
struct Component {
    #[serde(rename = "component")]
    name: &'static str,
    /// `None` for an image that is named by its digest alone.
    version: Option<String>,
    image: String,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let mut versions = Versions { plugin: PLUGIN, items: Vec::new() };
    let mut places = Places::default();
    // As in kubectl, the plugin's own version is printed whatever becomes of the rest.
    if options.output.encoding().is_none() {
        out.line(format!("Plugin: {PLUGIN}"))?;
        out.flush()?;
    }
    if !options.client {
        match options.clusters.connect(&Scope::All).await {
            Err(error) => exit::fail(error),
            Ok(fleet) => {
                places.context = fleet.places().context;
                let answers = fleet
                    .each(async |it| installed(&options.installation.home(it).await).await)
                    .await;
                versions.items.extend(answers.into_iter().flat_map(|(_, found)| found));
            }
        }
    }
    match options.output.encoding() {
        Some(encoding) => out.encoded(encoding, &versions),
        None => out.rows(options.output, places, &versions.items),
    }
}

async fn installed(home: &Cluster) -> Result<Vec<Placed<Component>>> {
    let ours = || ListParams::default().labels("app.kubernetes.io/name=headroom");
    let controllers = home.list(&home.api::<Deployment>(), ours()).await?;
    ensure!(
        !controllers.is_empty(),
        "there is no Headroom controller {}; install it, or pass --headroom-namespace or --client",
        home.whereabouts()
    );
    let agents = home.list(&home.api::<DaemonSet>(), ours()).await?;

    let controllers =
        controllers.into_iter().filter_map(|it| Some(("controller", it.spec?.template)));
    let agents = agents.into_iter().filter_map(|it| Some(("agent", it.spec?.template)));
    let found = controllers.chain(agents).filter_map(|(name, template)| {
        let image = template.spec?.containers.into_iter().next()?.image?;
        Some(home.placed(home.namespace.clone()?, Component { name, version: tag(&image), image }))
    });
    Ok(found.collect())
}

/// A registry's port and a digest have colons too.
fn tag(image: &str) -> Option<String> {
    let name = image.split('@').next()?.rsplit('/').next()?;
    name.split_once(':').map(|(_, tag)| tag.into())
}

impl Row for Component {
    const COLUMNS: &[&str] = &["COMPONENT", "VERSION"];
    const WIDE: &[&str] = &["IMAGE"];

    fn cells(&self) -> Vec<Cell> {
        vec![self.name.into(), Cell::or_dash(self.version.as_ref()), (&self.image).into()]
    }
}
