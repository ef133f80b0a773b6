//! Replacing a file in one step, so that a failure leaves the old one whole.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use super::Manifest;
use crate::problem::{Problem, require};

/// A file's next content, on the disk beside it. Dropping it changes nothing.
pub(crate) struct Staged {
    next: NamedTempFile,
    target: PathBuf,
}

impl Manifest {
    pub(crate) fn stage(&self, text: &str) -> Result<Staged> {
        let stage = || {
            let path =
                self.path.as_ref().context(Problem::new("it is not a file", "name one with -f"))?;
            ensure!(path.is_file(), "it is not a regular file");
            // A rename would replace a link, and not the file that it leads to.
            let target = path.canonicalize()?;
            let old = target.metadata()?;
            ensure!(!old.permissions().readonly(), "it is read-only");
            let mark = self.mark.context(Problem::new(
                "it is not UTF-8, so other bytes than the sizes would change",
                "save it as UTF-8",
            ))?;
            require!(
                fs::read(&target)? == [mark, &self.text].concat().as_bytes(),
                "it has changed since it was read",
                "try again"
            );
            let mut next = NamedTempFile::new_in(target.parent().unwrap_or(Path::new(".")))?;
            next.write_all([mark, text].concat().as_bytes())?;
            // Root in a CI container must not take over a checkout's files. Nobody else can.
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                fchown(next.as_file(), Some(old.uid()), Some(old.gid())).unwrap_or_default();
            }
            next.as_file().set_permissions(old.permissions())?;
            next.as_file().sync_all()?;
            Ok(Staged { next, target })
        };
        stage().with_context(|| format!("cannot write {}", self.name()))
    }
}

impl Staged {
    pub(crate) fn commit(self) -> Result<()> {
        let done = self.next.persist(&self.target);
        done.map(drop).with_context(|| format!("cannot replace {}", self.target.display()))
    }
}
