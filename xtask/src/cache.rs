//! What is slow to fetch or make is kept outside the checkout.

use std::{
    env,
    fmt::Debug,
    fs::{self, File},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use crate::archive::sha256;

pub(crate) fn directory(name: &str) -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is nowhere to keep a cache; set HOME or XDG_CACHE_HOME")?;
    let directory = base.join("headroom").join(name);
    fs::create_dir_all(&directory).with_context(|| format!("creating {}", directory.display()))?;
    Ok(directory)
}

/// A short name for what is made from `recipe`, so that a changed one is made anew.
pub(crate) fn fingerprint(recipe: &impl Debug) -> String {
    sha256(format!("{recipe:?}").as_bytes())[..8].to_owned()
}

/// Has `make` fill the directory `path`, unless that has been done. An interrupted attempt is
/// thrown away, and a second process waits for the first.
pub(crate) fn once(path: &Path, make: impl FnOnce() -> Result<()>) -> Result<()> {
    let lock = File::create(path.with_added_extension("lock"))?;
    lock.lock()?;
    let done = path.with_added_extension("done");
    if !(done.exists() && path.exists()) {
        if path.exists() {
            fs::remove_dir_all(path).with_context(|| format!("clearing {}", path.display()))?;
        }
        make()?;
        File::create(done)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn a_failed_attempt_is_thrown_away_and_a_good_one_is_kept() {
        let cache = tempfile::tempdir().unwrap();
        let path = cache.path().join("tool-1.2");
        let make = |file| Ok(fs::create_dir_all(path.join(file))?);

        once(&path, || make("half").and_then(|()| bail!("interrupted"))).unwrap_err();
        once(&path, || make("whole")).unwrap();
        once(&path, || make("again")).unwrap();

        let left: Vec<_> = path.read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
        assert_eq!(left, ["whole"]);
    }
}
