//! `import`: policies from the objects of the Vertical Pod Autoscaler and of Attune.

mod attune;
mod draft;
mod vpa;

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kube::api::{ApiResource, GroupVersionKind, ListParams};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, Namespaces, OneCluster, Scope},
    exit,
    manifest::{Files, namespace_in},
    output::Output,
};
use draft::{Draft, Modes};

/// The flags that choose a cluster would do nothing beside files.
const ONLY_FOR_A_CLUSTER: [&str; 5] =
    ["all_namespaces", "context", "kubeconfig", "request_timeout", "user"];

/// Turn VPAs and Attune's objects into policies, and list what did not carry over
#[derive(Debug, clap::Args)]
#[command(mut_arg("filename", |it| it.conflicts_with_all(ONLY_FOR_A_CLUSTER)))]
pub(crate) struct Options {
    #[command(flatten)]
    files: Files,
    /// Carry over modes that change pods; use it once the old controller has stopped
    #[arg(long)]
    keep_mode: bool,
    #[command(flatten)]
    namespaces: Namespaces,
    #[command(flatten)]
    cluster: OneCluster,
}

/// A kind that can be imported.
struct Source {
    group: &'static str,
    version: &'static str,
    kind: &'static str,
    plural: &'static str,
    becomes: &'static str,
    convert: fn(&Value, &mut Draft) -> Result<()>,
}

const POLICY: &str = "SizingPolicy";
const CLUSTER_DEFAULTS: &str = "ClusterSizingDefaults";

const fn of_attune(kind: &'static str, plural: &'static str, becomes: &'static str) -> Source {
    Source {
        group: attune::GROUP,
        version: "v1alpha1",
        kind,
        plural,
        becomes,
        convert: attune::convert,
    }
}

static SOURCES: [Source; 4] = [
    of_attune("AttuneDefaults", "attunedefaults", CLUSTER_DEFAULTS),
    of_attune("AttuneNamespaceDefaults", "attunenamespacedefaults", "SizingDefaults"),
    of_attune("AttunePolicy", "attunepolicies", POLICY),
    Source {
        group: "autoscaling.k8s.io",
        version: "v1",
        kind: "VerticalPodAutoscaler",
        plural: "verticalpodautoscalers",
        becomes: POLICY,
        convert: vpa::convert,
    },
];

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    let scope = options.namespaces.scope();
    let objects = if options.files.is_empty() {
        from_cluster(&options.cluster.connect(&scope).await?).await?
    } else {
        from_files(&options.files, &scope)?
    };
    let modes = if options.keep_mode { Modes::Kept } else { Modes::Passive };

    let (mut made, mut held_back) = (BTreeSet::new(), 0);
    for (source, object) in &objects {
        let title = title(source.kind, object);
        let mut draft = Draft::new(source.becomes, modes);
        let converted = (source.convert)(&object["spec"], &mut draft).and_then(|()| {
            let converted = draft.finish(&object["metadata"])?;
            let name = self::title(source.becomes, &converted);
            ensure!(made.insert(name.clone()), "an earlier object became {name}; rename one");
            Ok(converted)
        });
        match converted {
            Err(error) => exit::fail(error.context(format!("{title} is left out"))),
            Ok(converted) => {
                if !draft.notes.is_empty() {
                    exit::note(format_args!("{title}:\n  {}", draft.notes.join("\n  ")));
                }
                held_back += usize::from(draft.held_back);
                out.document(&converted)?;
            }
        }
    }

    if objects.iter().any(|(source, _)| source.group == attune::GROUP) {
        exit::note(attune::DIFFERENCES);
    }
    exit::note(format_args!("Converted {} of {}. Nothing was applied.", made.len(), objects.len()));
    if held_back > 0 {
        exit::note(format_args!(
            "Of those, {held_back} changed pods and now only recommend, so that two controllers \
             cannot fight. Stop the old one, and then import again with --keep-mode."
        ));
    }
    Ok(())
}

/// As in `AttunePolicy shop/api`.
fn title(kind: &str, object: &Value) -> String {
    let parts = ["namespace", "name"].map(|it| object["metadata"][it].as_str());
    format!("{kind} {}", parts.into_iter().flatten().collect::<Vec<_>>().join("/"))
}

fn from_files(files: &Files, scope: &Scope) -> Result<Vec<(&'static Source, Value)>> {
    let (mut objects, mut others) = (Vec::new(), BTreeSet::new());
    for manifest in files.read()? {
        for (_, object) in manifest.objects() {
            let kind = object["kind"].as_str().unwrap_or_default();
            let Some(source) = SOURCES.iter().find(|it| it.kind == kind) else {
                others.insert(kind.to_owned());
                continue;
            };
            let mut object = object.clone();
            if let Scope::Named(namespace) = scope
                && matches!(namespace_in(&object["metadata"]), Ok(None))
                && let Some(Value::Object(metadata)) = object.get_mut("metadata")
                && source.becomes != CLUSTER_DEFAULTS
            {
                metadata.insert("namespace".into(), namespace.as_str().into());
            }
            objects.push((source, object));
        }
    }
    if !others.is_empty() {
        exit::note(format_args!("Passed over other kinds: {}.", Vec::from_iter(others).join(", ")));
    }
    ensure!(!objects.is_empty(), "the files hold no VerticalPodAutoscaler and nothing of Attune's");
    Ok(objects)
}

async fn from_cluster(cluster: &Cluster) -> Result<Vec<(&'static Source, Value)>> {
    let mut objects = Vec::new();
    for source in &SOURCES {
        // They would reach far beyond the one namespace that was asked for.
        if cluster.namespace.is_some() && source.becomes == CLUSTER_DEFAULTS {
            continue;
        }
        let kind = GroupVersionKind::gvk(source.group, source.version, source.kind);
        let resource = ApiResource::from_gvk_with_plural(&kind, source.plural);
        match cluster.list(&cluster.dynamic(&resource), ListParams::default()).await {
            Ok(listed) => objects.extend(listed.iter().map(|it| (source, json!(it)))),
            Err(error) if error.code == Some(404) => {}
            Err(error) if error.code == Some(403) => cluster.fail(error),
            Err(error) => return Err(error.into()),
        }
    }
    ensure!(
        !objects.is_empty(),
        "found no VerticalPodAutoscaler and nothing of Attune's {}; try -A, or name files with -f",
        cluster.whereabouts()
    );
    if cluster.namespace.is_some() && objects.iter().any(|it| it.0.group == attune::GROUP) {
        exit::note("The cluster's AttuneDefaults, if it has any, are imported only with -A.");
    }
    Ok(objects)
}
