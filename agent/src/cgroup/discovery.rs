//! Follows cgroups as they come and go, with one inotify instance.

use std::{
    collections::{BTreeMap, HashMap},
    ffi::OsStr,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use nix::{
    errno::Errno,
    sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent, WatchDescriptor},
};

use super::{Role, Scope, Settings};

const MAX_DEPTH: usize = 16;
const ENTRIES: Flags = Flags::IN_CREATE.union(Flags::IN_DELETE).union(Flags::IN_MOVE);

/// A directory that has a role.
#[derive(Debug)]
pub(crate) struct Node {
    /// Never used twice, so a cgroup that is made again under its old name is a new one.
    pub id: u64,
    pub parent: u64,
    /// The ID of the pod, or the cgroup outside any, that this is, or is part of.
    pub owner: u64,
    pub path: PathBuf,
    pub role: Role,
    depth: usize,
    inode: u64,
    watch: Option<WatchDescriptor>,
}

#[derive(Debug)]
pub(crate) enum Change {
    /// Parents come before their children.
    Appeared(Arc<Node>),
    /// Children come before their parents.
    Vanished(Arc<Node>),
    /// A limit was written or, in a plain folder, a kill.
    Configured(Arc<Node>),
    /// Files in it may have been replaced.
    FilesReplaced(Arc<Node>),
}

#[derive(Debug)]
pub(crate) struct Discovery {
    root: PathBuf,
    scope: Scope,
    inotify: Option<Inotify>,
    nodes: BTreeMap<PathBuf, Arc<Node>>,
    watched: HashMap<WatchDescriptor, Arc<Node>>,
    last_id: u64,
    warned: bool,
    changes: Vec<Change>,
}

impl Discovery {
    pub(crate) fn new(root: &Path, scope: Scope) -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC);
        let mut discovery = Self {
            root: root.to_owned(),
            scope,
            inotify: None,
            nodes: BTreeMap::new(),
            watched: HashMap::new(),
            last_id: 0,
            warned: false,
            changes: Vec::new(),
        };
        discovery.inotify = inotify.inspect_err(|&errno| discovery.warn(errno)).ok();
        discovery
    }

    pub(crate) fn inotify(&self) -> Option<&Inotify> {
        self.inotify.as_ref()
    }

    /// Whether there are changes that only a rescan can find.
    pub(crate) fn needs_polling(&self) -> bool {
        self.nodes.is_empty() || self.watched.len() < self.nodes.len()
    }

    pub(crate) fn rescan(&mut self) -> Vec<Change> {
        self.scan_all();
        std::mem::take(&mut self.changes)
    }

    /// Handles one batch of inotify events. Epoll fires again if there are more.
    pub(crate) fn poll(&mut self) -> Vec<Change> {
        for _ in 0..64 {
            let Some(Ok(events)) = self.inotify.as_ref().map(Inotify::read_events) else { break };
            for event in events {
                self.handle(event);
            }
        }
        std::mem::take(&mut self.changes)
    }

    fn handle(&mut self, event: InotifyEvent) {
        if event.mask.contains(Flags::IN_Q_OVERFLOW) {
            self.scan_all();
            self.changes.extend(self.nodes.values().cloned().map(Change::FilesReplaced));
            return;
        }
        let (Some(node), Some(name)) = (self.watched.get(&event.wd).cloned(), event.name) else {
            return;
        };
        if event.mask.contains(Flags::IN_ISDIR) {
            let path = node.path.join(name);
            self.drop_if_stale(&path);
            self.scan(Some(&node), path);
        } else if event.mask.intersects(ENTRIES) {
            self.changes.push(Change::FilesReplaced(node));
        } else if Settings::FILES.iter().any(|&file| name == file) || name == "memory.events" {
            self.changes.push(Change::Configured(node));
        }
    }

    fn scan_all(&mut self) {
        let known: Vec<_> = self.nodes.keys().cloned().collect();
        for path in &known {
            self.drop_if_stale(path);
        }
        self.scan(None, self.root.clone());
    }

    /// Adds `path` and all below it. The watch is set before the listing, so that no child is missed.
    fn scan(&mut self, parent: Option<&Node>, path: PathBuf) {
        let known = self.nodes.get(&path).cloned();
        let Some(node) = known.or_else(|| self.add(parent, path)) else { return };
        if node.depth < MAX_DEPTH {
            for child in subdirectories(&node.path) {
                self.scan(Some(&node), child);
            }
        }
    }

    fn add(&mut self, parent: Option<&Node>, path: PathBuf) -> Option<Arc<Node>> {
        let name = |path: &'_ Path| Some(path.file_name().and_then(OsStr::to_str)?.to_owned());
        let role = match parent {
            Some(parent) => {
                let parent_name = name(&parent.path).unwrap_or_default();
                parent.role.child(&parent_name, &name(&path)?, self.scope)?
            }
            None => Role::Branch,
        };
        let inode = inode(&path)?;
        self.last_id += 1;
        let id = self.last_id;
        let is_part = matches!(role, Role::Container(_) | Role::Inner | Role::Sandbox);
        let node = Arc::new(Node {
            id,
            parent: parent.map_or(id, |parent| parent.id),
            owner: parent.filter(|_| is_part).map_or(id, |parent| parent.owner),
            depth: parent.map_or(0, |parent| parent.depth + 1),
            watch: self.watch(&path, &role),
            path,
            role,
            inode,
        });
        self.watched.extend(node.watch.map(|watch| (watch, Arc::clone(&node))));
        self.nodes.insert(node.path.clone(), Arc::clone(&node));
        self.changes.push(Change::Appeared(Arc::clone(&node)));
        Some(node)
    }

    fn watch(&mut self, path: &Path, role: &Role) -> Option<WatchDescriptor> {
        // Unlike IN_MODIFY, this stays quiet when the kernel itself changes a file.
        let writes = if *role == Role::Branch { Flags::empty() } else { Flags::IN_CLOSE_WRITE };
        let added = self.inotify.as_ref()?.add_watch(path, ENTRIES | writes | Flags::IN_ONLYDIR);
        added.inspect_err(|&errno| self.warn(errno)).ok()
    }

    /// Forgets `path` and all below it, unless it is still the same directory.
    fn drop_if_stale(&mut self, path: &Path) {
        let Some(node) = self.nodes.get(path).cloned() else { return };
        // Some file systems reuse an inode's number at once, but its watch is then a new one.
        if inode(path) == Some(node.inode)
            && (node.watch.is_none() || self.watch(path, &node.role) == node.watch)
        {
            return;
        }
        let below = self.nodes.range(node.path.clone()..).map(|(_, node)| Arc::clone(node));
        let gone: Vec<_> = below.take_while(|node| node.path.starts_with(path)).collect();
        for node in gone.into_iter().rev() {
            self.nodes.remove(&node.path);
            self.unwatch(&node);
            self.changes.push(Change::Vanished(node));
        }
    }

    fn unwatch(&mut self, node: &Node) {
        let (Some(inotify), Some(watch)) = (&self.inotify, node.watch) else { return };
        // A renamed directory takes its watch along.
        if self.watched.get(&watch).is_some_and(|holder| holder.id == node.id) {
            self.watched.remove(&watch);
            // This fails if the kernel has dropped the watch already.
            inotify.rm_watch(watch).ok();
        }
    }

    fn warn(&mut self, errno: Errno) {
        if errno != Errno::ENOENT && !std::mem::replace(&mut self.warned, true) {
            tracing::warn!(
                cause = errno.desc(),
                "cannot use inotify, so cgroups are rescanned every second. If it has run out, raise the sysctls fs.inotify.max_user_instances and max_user_watches"
            );
        }
    }
}

fn inode(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().filter(fs::Metadata::is_dir).map(|found| found.ino())
}

/// Lists subdirectories in order. The listing is closed again, so a deep walk holds no descriptors.
pub(super) fn subdirectories(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let dirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut paths: Vec<_> = dirs.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
