//! The plugin's manifest for krew.

use std::{fs, path::Path};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::VERSION;
use crate::archive::sha256;

const BASE: &str = include_str!("../../../packaging/krew.yaml");

/// It has a platform for each archive in `directory`.
pub(super) fn manifest(homepage: &str, directory: &Path) -> Result<String> {
    let entries =
        fs::read_dir(directory).with_context(|| format!("reading {}", directory.display()))?;
    let mut platforms = Vec::new();
    for entry in entries {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        let Some((os, arch)) = platform(&name) else { continue };
        platforms.push(json!({
            "selector": {"matchLabels": {"os": os, "arch": arch}},
            "uri": format!("{homepage}/releases/download/v{VERSION}/{name}"),
            "sha256": sha256(&fs::read(entry.path())?),
            "bin": "kubectl-headroom",
        }));
    }
    ensure!(
        !platforms.is_empty(),
        "{} holds no kubectl-headroom-OS-ARCH.tar.gz; put the plugin's archives there first",
        directory.display()
    );
    platforms.sort_by_key(|platform| platform["uri"].to_string());

    let mut manifest: Value = serde_saphyr::from_str(BASE)?;
    manifest["spec"]["version"] = format!("v{VERSION}").into();
    manifest["spec"]["homepage"] = homepage.into();
    manifest["spec"]["platforms"] = platforms.into();
    Ok(serde_saphyr::to_string(&manifest)?)
}

fn platform(archive: &str) -> Option<(&str, &str)> {
    archive.strip_prefix("kubectl-headroom-")?.strip_suffix(".tar.gz")?.split_once('-')
}
