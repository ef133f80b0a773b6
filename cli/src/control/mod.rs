//! The commands that steer the controller.
//!
//! None touches a pod. Each leaves a mark that no repository holds, and the controller does the
//! rest at its own pace and by its own rules.

pub(crate) mod pause;
pub(crate) mod promote;
pub(crate) mod restore;
pub(crate) mod revert;
pub(crate) mod stops;

use std::{
    fmt::{Debug, Display},
    io,
    time::Duration,
};

use kube::{
    Api, Resource,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{
    cluster::{Cluster, RequestError},
    output::Output,
};

/// Flux removes the fields of any manager whose name begins with `kubectl`.
const FIELD_MANAGER: &str = "headroom-plugin";

trait Object: Resource + Clone + Debug + Serialize + DeserializeOwned {}
impl<K: Resource + Clone + Debug + Serialize + DeserializeOwned> Object for K {}

/// Makes every write. A dry run goes to the server too, so that it shows a missing right.
#[derive(Clone, Copy, Debug, clap::Args)]
#[group(skip)]
struct Pen {
    /// Say what would be done, and check that you may do it, but change nothing
    #[arg(long)]
    dry_run: bool,
}

impl Pen {
    /// `None` removes the annotation.
    async fn annotate<K: Object>(
        self,
        cluster: &Cluster,
        (api, name): (&Api<K>, &str),
        key: &str,
        value: Option<&str>,
    ) -> Result<K, RequestError> {
        let field_manager = Some(FIELD_MANAGER.into());
        let params = PatchParams { dry_run: self.dry_run, field_manager, ..PatchParams::default() };
        let patch = Patch::Merge(json!({"metadata": {"annotations": {key: value}}}));
        cluster.ask(api.patch(name, &params, &patch)).await
    }

    /// Says whether it was not there before.
    async fn create<K: Object>(
        self,
        cluster: &Cluster,
        api: &Api<K>,
        object: &K,
    ) -> Result<bool, RequestError> {
        let params =
            PostParams { dry_run: self.dry_run, field_manager: Some(FIELD_MANAGER.into()) };
        is_news(cluster.ask(api.create(&params, object)).await, 409)
    }

    /// Says whether it was there before.
    async fn delete<K: Object>(
        self,
        cluster: &Cluster,
        api: &Api<K>,
        name: &str,
    ) -> Result<bool, RequestError> {
        let params = DeleteParams { dry_run: self.dry_run, ..DeleteParams::default() };
        is_news(cluster.ask(api.delete(name, &params)).await, 404)
    }

    fn report(self, out: &mut Output, what: impl Display) -> io::Result<()> {
        out.line(format_args!("{what}{}", if self.dry_run { " (dry run)" } else { "" }))?;
        io::Write::flush(out)
    }
}

fn is_news<T>(answer: Result<T, RequestError>, already: u16) -> Result<bool, RequestError> {
    match answer {
        Err(error) if error.code == Some(already) => Ok(false),
        answer => answer.map(|_| true),
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.parse::<kube::core::Duration>().ok().filter(|it| !it.is_negative());
    let positive = parsed.map(Duration::from).filter(|it| !it.is_zero());
    positive.ok_or("write a duration in hours, minutes or seconds, such as 48h or 1h30m")
}
