//! The versions of the controller and the agent, which are the tags of their images.

use anyhow::Result;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kube::api::ListParams;
use serde::Serialize;

use super::Located;
use crate::{cluster::Cluster, problem::require};

#[derive(Serialize)]
pub(crate) struct Component {
    #[serde(rename = "component")]
    pub(crate) name: &'static str,
    /// `None` for an image that is named by its digest alone.
    pub(crate) version: Option<String>,
    pub(crate) image: String,
}

pub(crate) async fn read(home: &Cluster) -> Result<Vec<Located<Component>>> {
    let ours = || ListParams::default().labels("app.kubernetes.io/name=headroom");
    let controllers = home.list_matching::<Deployment>(ours()).await?;
    require!(
        !controllers.is_empty(),
        format!("there is no Headroom controller {}", home.scope_text()),
        "install it, or pass --headroom-namespace or --client"
    );
    let agents = home.list_matching::<DaemonSet>(ours()).await?;

    let controllers =
        controllers.into_iter().filter_map(|object| Some(("controller", object.spec?.template)));
    let agents = agents.into_iter().filter_map(|object| Some(("agent", object.spec?.template)));
    let found = controllers.chain(agents).filter_map(|(name, template)| {
        let image = template.spec?.containers.into_iter().next()?.image?;
        Some(Located::new(
            home,
            home.namespace.clone(),
            Component { name, version: tag(&image), image },
        ))
    });
    Ok(found.collect())
}

/// A registry's port and a digest have colons too.
fn tag(image: &str) -> Option<String> {
    let name = image.split('@').next()?.rsplit('/').next()?;
    name.split_once(':').map(|(_, tag)| tag.into())
}
