//! `wizard`: a policy from a few answers. Nothing is written before the last of them.

mod prompt;
mod questions;

use std::{fs::File, io::Write, path::Path};

use anyhow::{Context, Result, bail, ensure};
use headroom_api::{SizingPolicy, WorkloadRef};
use k8s_openapi::api::{
    apps::v1::{DaemonSet, Deployment, StatefulSet},
    batch::v1::CronJob,
};
use kube::{
    Resource, ResourceExt,
    api::{ListParams, PostParams},
    core::NamespaceResourceScope,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, OneCluster, OneNamespace},
    exit,
    output::{Encoding, Output},
};

/// Ask a few questions, and print, save or apply the policy that answers them
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    namespace: OneNamespace,
    #[command(flatten)]
    cluster: OneCluster,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let cluster = options.cluster.connect(&options.namespace.scope()).await;
    let known = match &cluster {
        Ok(cluster) => workloads(cluster).await,
        Err(error) => Err(anyhow::anyhow!("{error:#}")),
    };
    let known = known.unwrap_or_else(|error| {
        exit::note(format_args!("No workloads can be offered: {error:#}"));
        Vec::new()
    });
    let namespace = cluster.as_ref().map_or(&options.namespace.namespace, |it| &it.namespace);

    let target = questions::workload(&known)?;
    let mut policy = json!({
        "apiVersion": SizingPolicy::api_version(&()),
        "kind": SizingPolicy::kind(&()),
        "metadata": {"name": target.name},
        "spec": questions::spec(&target)?,
    });
    if let Some(namespace) = namespace {
        policy["metadata"]["namespace"] = namespace.as_str().into();
    }

    let fates = [
        ("print", "to standard output"),
        ("save", "to a new file"),
        ("apply", "create it in the cluster"),
    ];
    let outcome = match prompt::choose("What should be done with the policy?", &fates)? {
        "save" => {
            let name = format!("{}-sizing.yaml", target.name);
            prompt::ask("File", &name, |path| save(&policy, Path::new(path)))
        }
        "apply" => async { create(&cluster?, &policy).await }.await,
        _ => return out.encoded(Encoding::Yaml, &policy),
    };
    if outcome.is_err() {
        out.encoded(Encoding::Yaml, &policy)?;
    }
    Ok(out.line(outcome.context("the policy is only printed")?)?)
}

async fn workloads(cluster: &Cluster) -> Result<Vec<WorkloadRef>> {
    async fn of_kind<K>(cluster: &Cluster) -> Result<Vec<WorkloadRef>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + DeserializeOwned,
    {
        let objects = cluster.list(&cluster.api::<K>(), ListParams::default()).await?;
        Ok(objects
            .iter()
            .map(|it| WorkloadRef { kind: K::kind(&()).into(), name: it.name_any() })
            .collect())
    }
    let kinds = futures::try_join!(
        of_kind::<Deployment>(cluster),
        of_kind::<StatefulSet>(cluster),
        of_kind::<DaemonSet>(cluster),
        of_kind::<CronJob>(cluster),
    )?;
    Ok(<[_; 4]>::from(kinds).concat())
}

fn save(policy: &Value, path: &Path) -> Result<String> {
    let name = path.display();
    ensure!(!path.exists(), "{name} exists; choose another name");
    let text = serde_saphyr::to_string(policy)?;
    let written = File::create_new(path).and_then(|mut it| it.write_all(text.as_bytes()));
    written.with_context(|| format!("cannot write {name}"))?;
    Ok(format!("wrote {name}; apply it with `kubectl apply -f`"))
}

/// A policy that exists may hold more than was asked here, so it is never replaced.
async fn create(cluster: &Cluster, policy: &Value) -> Result<String> {
    let policy: SizingPolicy = serde_json::from_value(policy.clone())?;
    let name = policy.name_any();
    let existing = cluster.policies().await?;
    let same_target = |it: &&SizingPolicy| it.target().is_ok_and(|it| Ok(it) == policy.target());
    if let Some(other) = existing.iter().find(|it| it.name_any() == name || same_target(it)) {
        let (other, namespace) = (other.name_any(), other.namespace().unwrap_or_default());
        bail!(
            "the policy {other} exists; change it with `kubectl edit -n {namespace} sizingpolicy {other}`"
        );
    }
    cluster.ask(cluster.api().create(&PostParams::default(), &policy)).await?;
    Ok(format!(
        "sizingpolicy/{name} created {}; follow it with `kubectl headroom status`",
        cluster.whereabouts()
    ))
}
