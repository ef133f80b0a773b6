//! The workloads as they are in the user's manifests.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};

use anyhow::{Context, Result, bail, ensure};
use headroom_api::{WorkloadRef, WorkloadSizing};
use headroom_model::Ratio;
use serde_json::Value;

use super::{Options, advice::Advice, print_diff, template};
use crate::{
    cluster::{Cluster, Scope},
    exit,
    manifest::{Address, Kustomizations, Manifest, namespace_in},
    output::Output,
    workload::label,
};

/// An object that has a pod template.
struct Found<'a> {
    file: usize,
    address: Address,
    object: &'a Value,
    workload: WorkloadRef,
    /// `None` is the context's.
    namespace: Option<String>,
}

pub(super) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let manifests = options.files.read()?;
    let scope = options.namespaces.scope();
    ensure!(scope != Scope::All, "-f takes namespaces from the files, and else from -n; remove -A");
    let workloads = workloads(&manifests, options)?;
    let cluster = options.cluster.connect(&scope).await?;

    let mut edited = Vec::new();
    let advised = advised(&cluster, workloads, &manifests).await?;
    for (file, manifest) in manifests.iter().enumerate() {
        let own = advised.iter().filter(|(found, _)| found.file == file);
        let text = edit(manifest, own, options.threshold());
        let text = text.with_context(|| format!("cannot edit {}", manifest.name()))?;
        edited.extend(text.map(|text| (manifest, text)));
    }

    if options.write {
        // All are staged first, so that one that cannot be written stops the others too.
        let staged = edited.iter().map(|(manifest, text)| manifest.stage(text));
        for (staged, (manifest, _)) in staged.collect::<Result<Vec<_>>>()?.into_iter().zip(&edited)
        {
            staged.commit()?;
            exit::note(format_args!("updated {}", manifest.name()));
        }
    } else if !edited.is_empty() {
        exit::found();
    }
    for (manifest, text) in &edited {
        let name = manifest.name();
        let name = name.trim_start_matches("./").trim_start_matches('/');
        print_diff([&format!("a/{name}"), &format!("b/{name}")], &manifest.text, text, out)?;
    }
    Ok(())
}

fn workloads<'a>(manifests: &'a [Manifest], options: &Options) -> Result<Vec<Found<'a>>> {
    let kustomizations = Kustomizations::around(manifests)?;
    let mut found = Vec::new();
    for (file, manifest) in manifests.iter().enumerate() {
        let built_in = kustomizations.namespaces(manifest);
        for (address, object) in manifest.objects() {
            let (Some(kind), Some(name)) =
                (object["kind"].as_str(), object["metadata"]["name"].as_str())
            else {
                continue;
            };
            let workload = WorkloadRef { kind: kind.into(), name: name.into() };
            let is_chosen = options.workload.as_ref().is_none_or(|it| it.matches(&workload));
            if is_chosen && !template::containers(kind, object).is_empty() {
                let namespace = namespace(object, &built_in, options)
                    .with_context(|| format!("{} in {}", label(&workload), manifest.name()))?;
                found.push(Found { file, address, object, workload, namespace });
            }
        }
    }
    let name = options.workload.as_ref().map(|it| format!(" {it}")).unwrap_or_default();
    ensure!(!found.is_empty(), "the files hold no workload{name} with a pod template");
    Ok(found)
}

/// `built_in` is what each kustomization that builds the object sets.
fn namespace(
    object: &Value,
    built_in: &BTreeSet<Option<&str>>,
    options: &Options,
) -> Result<Option<String>> {
    let given = match options.namespaces.scope() {
        Scope::Named(namespace) => Some(namespace),
        Scope::OfContext | Scope::All => None,
    };
    let own = namespace_in(&object["metadata"])?;
    let places: BTreeSet<_> = built_in.iter().map(|it| it.or(own).or(given.as_deref())).collect();
    if places.len() > 1 {
        let names: Vec<_> = places.iter().map(|it| it.unwrap_or("one that is not named")).collect();
        ensure!(
            given.is_some() && places.contains(&given.as_deref()),
            "kustomize builds it for several namespaces: {}; choose one with -n, or give each its \
             own sizes with --kustomize",
            names.join(", ")
        );
        return Ok(given);
    }
    let place = places.first().copied().flatten().or(own).map(Into::into).or(given.clone());
    // Helm, Flux, Argo CD or an overlay elsewhere may set it, and the context knows none of them.
    ensure!(
        place.is_some() || !options.write,
        "it has no namespace; say with -n whose sizes to write"
    );
    Ok(place)
}

/// Pairs each workload with its recommendation, if it has one.
async fn advised<'a>(
    cluster: &Cluster,
    workloads: Vec<Found<'a>>,
    manifests: &[Manifest],
) -> Result<Vec<(Found<'a>, Advice)>> {
    let mut sizings = BTreeMap::<String, Vec<WorkloadSizing>>::new();
    let (mut advised, mut seen) = (Vec::new(), BTreeMap::new());
    for found in workloads {
        let namespace = found.namespace.as_deref().or(cluster.namespace.as_deref());
        let namespace = namespace.unwrap_or_default();
        let name = format!("{namespace}/{}", label(&found.workload));
        // It becomes part of a URL.
        ensure!(
            namespace.chars().all(|it| it.is_ascii_alphanumeric() || it == '-'),
            "{}: {namespace:?} is not a namespace; if the file is a template, render it first",
            manifests[found.file].name()
        );
        let known = match sizings.entry(namespace.into()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(cluster.within(Some(namespace)).sizings_of(None).await?)
            }
        };
        let Some(sizing) = known.iter().find(|it| it.spec.workload_ref == found.workload) else {
            exit::note(format_args!("{name} is not covered by a policy in this cluster"));
            continue;
        };
        // A base and its overlay both name the workload, and only one should hold its size.
        if let Some(first) = seen.insert(name.clone(), found.file) {
            let [first, second] = [first, found.file].map(|it| manifests[it].name());
            bail!(
                "{name} is in {first} and again in {second}; pass only the one that sets its size"
            );
        }
        advised.push((found, Advice::of(sizing)));
    }
    // Otherwise the wrong namespace would pass a check in CI for ever.
    ensure!(
        !advised.is_empty(),
        "no policy covers any workload in the files; check -n and --context"
    );
    Ok(advised)
}

/// `None` if the file needs no change.
fn edit<'a>(
    manifest: &Manifest,
    workloads: impl Iterator<Item = &'a (Found<'a>, Advice)>,
    threshold: Ratio,
) -> Result<Option<String>> {
    let mut patches = Vec::new();
    for (found, advice) in workloads {
        let edits = advice.edits(found.object, threshold)?;
        patches.extend(edits.into_iter().map(|it| (found.address.join(&it.pointer), it.patch)));
    }
    (!patches.is_empty()).then(|| manifest.edited(&patches)).transpose()
}
