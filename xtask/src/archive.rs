//! One-layer image archives in the format of `docker save`. The same files give the same bytes.

use std::{
    collections::BTreeMap,
    fmt::Write,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::json;
use sha2::{Digest, Sha256};

/// Numeric, so that the kubelet can check `runAsNonRoot`.
const USER: &str = "65532:65532";

pub(crate) struct Image<'a> {
    pub name: &'a str,
    pub entrypoint: &'a [&'a str],
    /// Where each file comes from, by its path in the image without the leading slash.
    pub files: BTreeMap<PathBuf, PathBuf>,
}

impl Image<'_> {
    pub(crate) fn write(&self, archive: &Path) -> Result<()> {
        let layer = self.layer()?;
        let layer_digest = sha256(&layer);
        let config = serde_json::to_vec(&json!({
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "os": "linux",
            "config": {"Entrypoint": self.entrypoint, "User": USER},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{layer_digest}")]},
        }))?;
        let config_name = format!("{}.json", sha256(&config));
        let layer_name = format!("{layer_digest}.tar");
        let manifest =
            json!([{"Config": config_name, "RepoTags": [self.name], "Layers": [layer_name]}]);

        let mut tar = tar::Builder::new(Vec::new());
        append(&mut tar, "manifest.json", &serde_json::to_vec(&manifest)?)?;
        append(&mut tar, config_name, &config)?;
        append(&mut tar, layer_name, &layer)?;
        fs::write(archive, tar.into_inner()?)
            .with_context(|| format!("writing {}", archive.display()))
    }

    fn layer(&self) -> Result<Vec<u8>> {
        let mut tar = tar::Builder::new(Vec::new());
        for (path, source) in &self.files {
            let bytes =
                fs::read(source).with_context(|| format!("reading {}", source.display()))?;
            append(&mut tar, path, &bytes)?;
        }
        Ok(tar.into_inner()?)
    }
}

fn append(tar: &mut tar::Builder<Vec<u8>>, path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(bytes.len() as u64);
    header.set_mode(0o555);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    Ok(tar.append_data(&mut header, path, bytes)?)
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().fold(String::new(), |mut hex, byte| {
        let _ = write!(hex, "{byte:02x}");
        hex
    })
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    fn archive(content: &str, modified: Duration) -> Vec<u8> {
        let directory = tempfile::tempdir().unwrap();
        let (source, archive) = (directory.path().join("app"), directory.path().join("app.tar"));
        fs::write(&source, content).unwrap();
        fs::File::open(&source).unwrap().set_modified(SystemTime::UNIX_EPOCH + modified).unwrap();
        let files = [("app".into(), source)].into();
        Image { name: "app:1", entrypoint: &["/app"], files }.write(&archive).unwrap();
        fs::read(archive).unwrap()
    }

    #[test]
    fn an_archive_depends_on_the_content_of_its_files_alone() {
        let first = archive("one", Duration::from_hours(1));
        assert_eq!(first, archive("one", Duration::from_hours(2)));
        assert_ne!(first, archive("two", Duration::from_hours(1)));
    }
}
