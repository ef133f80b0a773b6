//! The namespaces that kustomize puts a file's objects in, whatever the file itself says.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Manifest, namespace_in};

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// The fields that list files and directories, as paths or as mappings with a `path`.
const INCLUDING: [&str; 5] =
    ["resources", "bases", "components", "patches", "patchesStrategicMerge"];

#[derive(Clone)]
struct Kustomization {
    directory: PathBuf,
    namespace: Option<String>,
}

/// The kustomizations, by the real path of each file or directory that they include.
pub(crate) struct Kustomizations(BTreeMap<PathBuf, Vec<Kustomization>>);

impl Kustomizations {
    /// Reads the kustomizations beside or above any of the files.
    pub(crate) fn around(manifests: &[Manifest]) -> Result<Self> {
        let paths =
            manifests.iter().filter_map(|file| std::path::absolute(file.path.as_ref()?).ok());
        let parents: BTreeSet<_> =
            paths.filter_map(|path| path.parent()?.canonicalize().ok()).collect();
        let directories: BTreeSet<_> =
            parents.iter().flat_map(|parent| parent.ancestors()).collect();
        let mut found = Self(BTreeMap::new());
        for directory in directories {
            let mut files = FILE_NAMES.iter().map(|name| directory.join(name));
            if let Some(file) = files.find(|file| file.is_file()) {
                found.add(directory, &Manifest::read(Some(&file))?)?;
            }
        }
        Ok(found)
    }

    fn add(&mut self, directory: &Path, file: &Manifest) -> Result<()> {
        let Some(fields) = file.documents.first() else { return Ok(()) };
        let namespace = namespace_in(fields).with_context(|| file.name())?.map(Into::into);
        let kustomization = Kustomization { directory: directory.into(), namespace };
        let entries = INCLUDING.iter().filter_map(|field| fields[field].as_array()).flatten();
        let paths = entries.filter_map(|entry: &Value| entry.as_str().or(entry["path"].as_str()));
        // A URL or an inline patch is no path on this disk.
        for path in paths.filter_map(|path| directory.join(path).canonicalize().ok()) {
            self.0.entry(path).or_default().push(kustomization.clone());
        }
        Ok(())
    }

    /// For each way in which the file is built, the namespace of the outermost layer that sets one.
    pub(crate) fn namespaces(&self, manifest: &Manifest) -> BTreeSet<Option<&str>> {
        let Some(file) = manifest.path.as_ref().and_then(|path| path.canonicalize().ok()) else {
            return BTreeSet::new();
        };
        let (mut open, mut seen) = (vec![(file.as_path(), None)], BTreeSet::new());
        let mut namespaces = BTreeSet::new();
        while let Some((path, inner)) = open.pop() {
            let Some(layers) = self.0.get(path) else {
                namespaces.insert(inner);
                continue;
            };
            let outer = layers
                .iter()
                .map(|layer| (&*layer.directory, layer.namespace.as_deref().or(inner)));
            open.extend(outer.filter(|layer| seen.insert(*layer)));
        }
        namespaces
    }
}
