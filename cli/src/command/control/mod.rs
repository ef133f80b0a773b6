//! The commands that steer the controller.
//!
//! None touches a pod. Each leaves a mark that no repository holds, and the controller does the
//! rest at its own pace and by its own rules.

pub(crate) mod pause;
pub(crate) mod promote;
pub(crate) mod restore;
pub(crate) mod revert;

use std::{fmt::Display, io};

use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    cluster::{Cluster, Object},
    problem::Problem,
    render::Output,
};

/// Flux removes the fields of any manager whose name begins with `kubectl`.
const FIELD_MANAGER: &str = "headroom-plugin";

/// Makes every write. A dry run goes to the server too, so that it shows a missing right.
#[derive(Clone, Copy, Debug, clap::Args)]
#[group(skip)]
struct Writer {
    /// Say what would be done, and check that you may do it, but change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Writer {
    /// Sets an annotation, or with `None` removes it.
    async fn annotate<K: Object>(
        self,
        cluster: &Cluster,
        object: &K,
        key: &str,
        value: Option<&str>,
    ) -> Result<K, Problem> {
        let field_manager = Some(FIELD_MANAGER.into());
        let params = PatchParams { dry_run: self.dry_run, field_manager, ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        let api = cluster.within(object.namespace().as_deref()).api();
        cluster.request(api.patch(&object.name_any(), &params, &patch)).await
    }

    /// Creates an object, and returns false if it was there already.
    async fn create<K: Object + Serialize>(
        self,
        cluster: &Cluster,
        object: &K,
    ) -> Result<bool, Problem> {
        let params =
            PostParams { dry_run: self.dry_run, field_manager: Some(FIELD_MANAGER.into()) };
        has_changed(cluster.request(cluster.api().create(&params, object)).await, 409)
    }

    /// Deletes an object, and returns false if it was not there.
    async fn delete<K: Object>(self, cluster: &Cluster, name: &str) -> Result<bool, Problem> {
        let params = DeleteParams { dry_run: self.dry_run, ..DeleteParams::default() };
        has_changed(cluster.request(cluster.api::<K>().delete(name, &params)).await, 404)
    }

    fn report(self, out: &mut Output, what: impl Display) -> io::Result<()> {
        out.line(format!("{what}{}", if self.dry_run { " (dry run)" } else { "" }))?;
        io::Write::flush(out)
    }
}

fn has_changed<T>(answer: Result<T, Problem>, already: u16) -> Result<bool, Problem> {
    match answer {
        Err(error) if error.code == Some(already) => Ok(false),
        answer => answer.map(|_| true),
    }
}
