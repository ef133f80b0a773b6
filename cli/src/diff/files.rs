//! The workloads as they are in the user's manifests.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use headroom_api::WorkloadRef;
use headroom_model::Ratio;
use itertools::Itertools;
use serde_json::Value;

use super::{Source, advice::Advice, template};
use crate::{
    cluster::{Cluster, Scope, WorkloadName, label},
    manifest::{Address, Kustomizations, Manifest, namespace_in},
    problem::{problem, require},
};

/// An object that has a pod template.
pub(crate) struct Found<'a> {
    manifest: &'a Manifest,
    address: Address,
    object: &'a Value,
    workload: WorkloadRef,
    /// `None` is the context's.
    namespace: Option<String>,
}

/// Finds the workloads that `name` matches, or all. `scope` is the namespace of those that name none.
pub(crate) fn workloads<'a>(
    manifests: &'a [Manifest],
    name: Option<&WorkloadName>,
    scope: &Scope,
) -> Result<Vec<Found<'a>>> {
    let given = match scope {
        Scope::Named(namespace) => Some(namespace.as_str()),
        Scope::OfContext | Scope::All => None,
    };
    let kustomizations = Kustomizations::around(manifests)?;
    let mut found = Vec::new();
    for manifest in manifests {
        let built_in = kustomizations.namespaces(manifest);
        for (address, object) in manifest.objects() {
            let kind = object["kind"].as_str().unwrap_or_default();
            let Some(own_name) = object["metadata"]["name"].as_str() else { continue };
            let workload = WorkloadRef { kind: kind.into(), name: own_name.into() };
            let is_chosen = name.is_none_or(|name| name.matches(&workload));
            if is_chosen && !template::containers(kind, object).is_empty() {
                let namespace = namespace(object, &built_in, given)
                    .with_context(|| format!("{} in {}", label(&workload), manifest.name()))?;
                found.push(Found { manifest, address, object, workload, namespace });
            }
        }
    }
    let name = name.map(|name| format!(" {name}")).unwrap_or_default();
    ensure!(!found.is_empty(), "the files hold no workload{name} with a pod template");
    Ok(found)
}

/// Settles an object's namespace. `built_in` is what each kustomization that builds it sets.
fn namespace(
    object: &Value,
    built_in: &BTreeSet<Option<&str>>,
    given: Option<&str>,
) -> Result<Option<String>> {
    let own = namespace_in(&object["metadata"])?;
    let places: BTreeSet<_> = built_in.iter().map(|built| built.or(own).or(given)).collect();
    if places.len() > 1 {
        let names = places.iter().map(|place| place.unwrap_or("one that is not named")).join(", ");
        require!(
            given.is_some() && places.contains(&given),
            "kustomize builds it for several namespaces: {names}",
            "choose one with -n, or give each its own sizes with --kustomize"
        );
        return Ok(given.map(Into::into));
    }
    Ok(places.first().copied().flatten().or(own).or(given).map(Into::into))
}

/// Refuses a workload that has no namespace. Helm, Flux, Argo CD or an overlay elsewhere may set one,
/// and the context knows none of them.
pub(crate) fn require_namespaces(workloads: &[Found]) -> Result<()> {
    for Found { manifest, workload, namespace, .. } in workloads {
        let place = format!("{} in {}", label(workload), manifest.name());
        require!(
            namespace.is_some(),
            "{place}: it has no namespace",
            "say with -n whose sizes to write"
        );
    }
    Ok(())
}

/// Returns each manifest that is further than `threshold` from its recommendations, with its new text.
pub(crate) async fn edit<'a>(
    cluster: &Cluster,
    source: &Source,
    workloads: Vec<Found<'a>>,
    threshold: Ratio,
) -> Result<Vec<(&'a Manifest, String)>> {
    let (advised, mut edited) = (advised(cluster, source, workloads).await?, Vec::new());
    for own in advised.chunk_by(|(one, _), (other, _)| one.manifest.path == other.manifest.path) {
        let (manifest, mut patches) = (own[0].0.manifest, Vec::new());
        let failure = || format!("cannot edit {}", manifest.name());
        for (found, advice) in own {
            let edits = advice.edits(found.object, threshold).with_context(failure)?.into_iter();
            patches.extend(edits.map(|edit| (found.address.join(&edit.pointer), edit.patch)));
        }
        if !patches.is_empty() {
            edited.push((manifest, manifest.edited(&patches).with_context(failure)?));
        }
    }
    Ok(edited)
}

/// Pairs each workload with its recommendation, if it has one.
async fn advised<'a>(
    cluster: &Cluster,
    source: &Source,
    workloads: Vec<Found<'a>>,
) -> Result<Vec<(Found<'a>, Advice)>> {
    let (mut known, covered) = (BTreeMap::<String, Vec<Advice>>::new(), source.coverage());
    let (mut advised, mut seen) = (Vec::new(), BTreeMap::new());
    for found in workloads {
        let namespace = found.namespace.as_deref().unwrap_or(cluster.namespace_name());
        let (name, file) =
            (format!("{namespace}/{}", label(&found.workload)), found.manifest.name());
        // It becomes part of a URL.
        require!(
            namespace.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-'),
            "{file}: {namespace:?} is not a namespace",
            "if the file is a template, render it first"
        );
        if !known.contains_key(namespace) {
            known.insert(
                namespace.into(),
                source.advice(&cluster.within(Some(namespace)), None).await?,
            );
        }
        let Some(advice) = known[namespace].iter().find(|it| it.workload == found.workload) else {
            cluster.reporter.note(format!("{name} is not {covered}"));
            continue;
        };
        // A base and its overlay both name the workload, and only one should hold its size.
        if let Some(first) = seen.insert(name.clone(), file.clone()) {
            let fix = "pass only the one that sets its size";
            bail!(problem!("{name} is in {first} and again in {file}", "{fix}"));
        }
        advice.announce(&cluster.reporter);
        advised.push((found, advice.clone()));
    }
    // Otherwise the wrong namespace would pass a check in CI for ever.
    require!(
        !advised.is_empty(),
        "no workload in the files is {covered}",
        "check -n and --context"
    );
    Ok(advised)
}
