//! `pause` and `resume`.

use anyhow::{Context, Result, bail, ensure};
use headroom_api::{
    FREEZE_ANNOTATION, PAUSE_ANNOTATION, SizingPolicy, is_switched_on,
    names::{self, CONTROLLER},
};
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace},
};
use kube::Api;

use super::{Object, Pen, stops};
use crate::{
    cluster::{Cluster, OneCluster, OneNamespace, object_name},
    exit,
    installation::Installation,
    output::Output,
};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// How much to pause or resume
    extent: Extent,
    /// The policy's name, or a namespace's in place of the context's
    #[arg(required_if_eq("extent", "policy"), value_parser = object_name)]
    name: Option<String>,
    #[command(flatten)]
    pen: Pen,
    #[command(flatten)]
    namespace: OneNamespace,
    #[command(flatten)]
    cluster: OneCluster,
    #[command(flatten)]
    installation: Installation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Extent {
    #[value(alias = "sizingpolicy")]
    Policy,
    #[value(alias = "ns")]
    Namespace,
    Cluster,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Switch {
    Pause,
    Resume,
}

pub(crate) async fn pause(options: &Options, out: &mut Output) -> Result<()> {
    run(Switch::Pause, options, out).await
}

pub(crate) async fn resume(options: &Options, out: &mut Output) -> Result<()> {
    run(Switch::Resume, options, out).await
}

async fn run(switch: Switch, options: &Options, out: &mut Output) -> Result<()> {
    let Options { extent, name, pen, .. } = options;
    ensure!(
        *extent != Extent::Cluster || (name.is_none() && options.namespace.namespace.is_none()),
        "`cluster` takes no name or namespace; choose a cluster with --context"
    );
    if let (Extent::Namespace, Some(name), Some(flag)) =
        (extent, name, &options.namespace.namespace)
    {
        ensure!(name == flag, "both {name} and {flag} are named as the namespace; give only one");
    }
    let cluster = options.cluster.connect(&options.namespace.scope()).await?;
    let home = options.installation.home(&cluster).await;
    let namespace = cluster.namespace.as_deref().unwrap_or_default();
    let name = name.as_deref().unwrap_or(namespace);

    let (subject, changed, pinned) = match extent {
        Extent::Policy => {
            let policy = (&cluster.api::<SizingPolicy>(), name);
            let (changed, policy) = switch.mark(*pen, &cluster, policy, PAUSE_ANNOTATION).await?;
            (format!("policy {namespace}/{name}"), changed, stops::by_policy_spec(&policy))
        }
        Extent::Namespace => {
            let namespace = (&Api::<Namespace>::all(cluster.client.clone()), name);
            let (changed, _) = switch.mark(*pen, &cluster, namespace, FREEZE_ANNOTATION).await?;
            (format!("namespace {name}"), changed, None)
        }
        Extent::Cluster => {
            let changed = switch.mark_cluster(*pen, &home).await?;
            let pinned = stops::by_cluster_defaults(&home).await;
            (format!("cluster {}", cluster.context), changed, pinned)
        }
    };
    let outcome = match (switch, changed, pinned) {
        (Switch::Pause, true, _) => "paused",
        (Switch::Pause, false, _) => "is paused already",
        (Switch::Resume, _, Some(stop)) => bail!("{subject} stays paused: {stop}"),
        (Switch::Resume, true, None) => "resumed",
        (Switch::Resume, false, None) => "was not paused",
    };
    pen.report(out, format_args!("{subject} {outcome}"))?;

    if switch == Switch::Resume && *extent != Extent::Cluster {
        let mut wider = stops::of_cluster(&home).await;
        if *extent == Extent::Policy {
            wider.extend(stops::of_namespace(&cluster, namespace).await);
        }
        for stop in wider {
            exit::note(format_args!("but {stop}"));
        }
    }
    Ok(())
}

impl Switch {
    /// Says whether the object was in the other state.
    async fn mark<K: Object>(
        self,
        pen: Pen,
        cluster: &Cluster,
        (api, name): (&Api<K>, &str),
        annotation: &str,
    ) -> Result<(bool, K)> {
        let object = cluster.ask(api.get(name)).await?;
        let changes = is_switched_on(object.meta(), annotation) != (self == Self::Pause);
        if changes {
            let value = (self == Self::Pause).then_some("true");
            pen.annotate(cluster, (api, name), annotation, value).await?;
        }
        Ok((changes, object))
    }

    async fn mark_cluster(self, pen: Pen, home: &Cluster) -> Result<bool> {
        // In the wrong namespace, the ConfigMap would seem to work and stop nothing.
        let controller = home.ask(home.api::<Deployment>().get(CONTROLLER)).await;
        if let Some(error) = controller.err().filter(|error| error.code == Some(404)) {
            return Err(error).context(format!(
                "Headroom does not run {}; say where with --headroom-namespace",
                home.whereabouts()
            ));
        }
        let (api, mut marker) = (home.api(), ConfigMap::default());
        marker.metadata.name = Some(names::PAUSE.into());
        Ok(match self {
            Self::Pause => pen.create(home, &api, &marker).await?,
            Self::Resume => pen.delete(home, &api, names::PAUSE).await?,
        })
    }
}
