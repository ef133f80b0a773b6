//! Checks that a directory is a cgroup v2 root, and finds the features that its kernel lacks.

use std::{
    collections::VecDeque,
    fs, io,
    path::{Path, PathBuf},
};

use headroom_proto::KernelFeature;
use nix::sys::statfs::{CGROUP2_SUPER_MAGIC, statfs};
use procfs::process::{MountInfo, Process};

use super::{discovery::subdirectories, parse};

const UNIFY: &str =
    "Boot the host with systemd.unified_cgroup_hierarchy=1, or use a node image that has cgroup v2";
const POINT: &str =
    "Set --cgroup-root to the host's /sys/fs/cgroup; in a pod, mount that as a hostPath";

#[derive(Debug, thiserror::Error)]
pub enum RootError {
    #[error("cannot read the cgroup root {0}: {1}. {POINT}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0} is cgroup v1, and Headroom needs cgroup v2. {UNIFY}")]
    V1(PathBuf),
    #[error(
        "{0} is on a hybrid host, where cgroup v1 holds the cpu and memory controllers and cgroup v2 has neither. {UNIFY}"
    )]
    Hybrid(PathBuf),
    #[error(
        "{0} has neither the cpu nor the memory controller. Enable them in its parent's cgroup.subtree_control. {POINT}"
    )]
    NoControllers(PathBuf),
    #[error("{0} is not a cgroup v2 root: it has no cgroup.controllers file. {POINT}")]
    NotCgroups(PathBuf),
}

/// What a missing feature costs, and how to get it.
pub(crate) fn remedy(lack: KernelFeature) -> &'static str {
    match lack {
        KernelFeature::Pressure => {
            "PSI is off, so there are no cpu_pressure or memory_pressure events. Boot the kernel with psi=1"
        }
        KernelFeature::CpuController => {
            "the cpu controller is off, so there are no throttled events. Remove cgroup_disable=cpu from the kernel's command line, or delegate the controller"
        }
        KernelFeature::MemoryController => {
            "the memory controller is off, so there are no memory events. Boot the kernel with cgroup_enable=memory, or delegate the controller"
        }
        KernelFeature::HierarchicalEvents => {
            "cgroup2 is mounted with memory_localevents, so an OOM kill is missed if its container's cgroup goes first. Mount it without that option"
        }
    }
}

/// A cgroup v2 mount, a part of one, or a plain folder of the same files.
#[derive(Clone, Debug)]
pub struct Root {
    path: PathBuf,
    is_kernel: bool,
    lacks: Vec<KernelFeature>,
}

impl Root {
    pub fn open(path: &Path) -> Result<Self, RootError> {
        let readable = fs::read_dir(path).and_then(|_| path.canonicalize());
        let path = readable.map_err(|cause| RootError::Unreadable(path.into(), cause))?;
        if is_v1(&path) {
            let hybrid = path.join("unified/cgroup.controllers").exists();
            return Err(if hybrid { RootError::Hybrid(path) } else { RootError::V1(path) });
        }
        let marks = ["cgroup.controllers", "cpu.stat", "memory.events"];
        let is_marked = |dir: &Path| marks.iter().any(|mark| dir.join(mark).exists());
        // A mount further down does not count: `/` and `/sys` are wrong roots.
        if !is_marked(&path) && !survey(&path).any(|dir| is_marked(&dir) && !is_cgroup2(&dir)) {
            return Err(RootError::NotCgroups(path));
        }
        let mut lacks = missing_controllers(&path);
        if lacks.len() == 2 {
            let hybrid = path.parent().is_some_and(is_v1);
            return Err(if hybrid {
                RootError::Hybrid(path)
            } else {
                RootError::NoControllers(path)
            });
        }
        if !survey(&path).any(|dir| has_pressure(&dir)) {
            lacks.push(KernelFeature::Pressure);
        }
        let is_kernel = is_cgroup2(&path);
        if is_kernel && mounts().iter().any(keeps_events_local) {
            lacks.push(KernelFeature::HierarchicalEvents);
        }
        Ok(Self { path, is_kernel, lacks })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// False for a plain folder.
    pub fn is_kernel(&self) -> bool {
        self.is_kernel
    }

    pub fn lacks(&self) -> &[KernelFeature] {
        &self.lacks
    }
}

fn is_cgroup2(path: &Path) -> bool {
    statfs(path).is_ok_and(|fs| fs.filesystem_type() == CGROUP2_SUPER_MAGIC)
}

/// Either one v1 controller's mount, or the directory that holds them all.
fn is_v1(path: &Path) -> bool {
    let marks = ["tasks", "memory.limit_in_bytes", "cpu.cfs_quota_us"];
    let has_mark = |dir: &Path| marks.iter().any(|mark| dir.join(mark).is_file());
    has_mark(path) || ["memory", "cpu", "cpu,cpuacct"].iter().any(|name| has_mark(&path.join(name)))
}

/// Walks the nearest directories, few enough that a wrong root such as `/` is refused at once.
fn survey(root: &Path) -> impl Iterator<Item = PathBuf> {
    let mut queue = VecDeque::from([root.to_owned()]);
    let walk = std::iter::from_fn(move || {
        let dir = queue.pop_front()?;
        queue.extend(subdirectories(&dir));
        Some(dir)
    });
    walk.take(1000)
}

fn missing_controllers(root: &Path) -> Vec<KernelFeature> {
    let Ok(enabled) = fs::read_to_string(root.join("cgroup.controllers")) else { return vec![] };
    [("cpu", KernelFeature::CpuController), ("memory", KernelFeature::MemoryController)]
        .into_iter()
        .filter(|(name, _)| !enabled.split_whitespace().any(|word| word == *name))
        .map(|(_, feature)| feature)
        .collect()
}

/// With PSI off the files are absent, or on older kernels fail to read.
fn has_pressure(dir: &Path) -> bool {
    let path = dir.join("cpu.pressure");
    path.is_file() && fs::read_to_string(path).is_ok_and(|text| parse::pressure(&text).is_some())
}

fn mounts() -> Vec<MountInfo> {
    Process::myself().and_then(|me| me.mountinfo()).map(|all| all.0).unwrap_or_default()
}

/// All cgroup2 mounts are views of one hierarchy, and share this option.
fn keeps_events_local(mount: &MountInfo) -> bool {
    mount.fs_type == "cgroup2" && mount.super_options.contains_key("memory_localevents")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mount_option_that_hides_kills_from_pods_is_noticed() {
        let local = |options| {
            let line = format!("31 24 0:27 / /host/cgroup ro - cgroup2 cgroup2 {options}");
            keeps_events_local(&MountInfo::from_line(&line).unwrap())
        };
        assert!(local("rw,nsdelegate,memory_localevents"));
        assert!(!local("rw,nsdelegate,memory_recursiveprot"));
    }
}
