//! All the pods on the node, kept in step with discovery and with the controller's directives.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use headroom_model::{ContainerId, Directive, NodeState, PodDirective, PodUid, brake::BrakePermit};
use headroom_proto::MAX_ENTRIES;

use super::{
    Access, Sweep,
    container::Container,
    inner::Inner,
    pod::{Pod, PodCgroup},
};
use crate::{
    BrakeWriter, Processes, Reclaimer, Subject,
    brake::{Brake, Permit},
    cgroup::{Cgroup, Change, Node, Role},
    detect::Kills,
    probe::Probe,
};

#[derive(Debug)]
pub(super) struct Pods {
    root: PathBuf,
    /// By the ID of the pod's directory, which is also its epoll token.
    pub by_id: BTreeMap<u64, Pod>,
    directives: HashMap<PodUid, Arc<PodDirective>>,
    /// Kept for the containers that have yet to start.
    permits: HashMap<PodUid, Permit>,
    /// True during the first scan.
    pub predate_agent: bool,
    pub brake_writer: Option<Arc<BrakeWriter>>,
    reclaimer: Option<Reclaimer>,
    processes: Option<Processes>,
    warned_full: bool,
}

impl Pods {
    pub(super) fn new(
        root: PathBuf,
        Access { brake_writer, reclaimer, processes }: Access,
    ) -> Self {
        let (by_id, directives, permits) = Default::default();
        let brake_writer = brake_writer.map(Arc::new);
        Self {
            root,
            by_id,
            directives,
            permits,
            predate_agent: true,
            brake_writer,
            reclaimer,
            processes,
            warned_full: false,
        }
    }

    pub(super) fn container_count(&self) -> usize {
        self.by_id.values().map(|pod| pod.containers.len()).sum()
    }

    pub(super) fn apply(&mut self, changes: Vec<Change>, sweep: &mut Sweep) {
        let mut touched = Vec::new();
        for change in changes {
            match &change {
                Change::Appeared(node) => self.add(node, sweep.now),
                Change::Vanished(node) => self.remove(node, sweep),
                Change::FilesReplaced(node) => {
                    self.by_id.get_mut(&node.owner).into_iter().for_each(Pod::reopen);
                }
                Change::Configured(_) => {}
            }
            let (Change::Appeared(node)
            | Change::Vanished(node)
            | Change::FilesReplaced(node)
            | Change::Configured(node)) = change;
            touched.push(node.owner);
        }
        touched.sort_unstable();
        touched.dedup();
        for id in touched {
            if let Some(pod) = self.by_id.get_mut(&id) {
                pod.reconfigure(sweep);
                pod.read_kills(sweep);
            }
        }
    }

    fn add(&mut self, node: &Node, now: Instant) {
        match &node.role {
            Role::Pod(uid) if self.has_room(self.by_id.len()) => {
                let subject = self.subject(node, Some(uid.clone()), None);
                let directive = subject.directive.clone();
                let own = PodCgroup::new(cgroup(node), subject, self.predate_agent);
                let mut pod = Pod::new(Some(own), now);
                pod.direct(directive.as_ref());
                self.by_id.insert(node.id, pod);
            }
            Role::Standalone(id) if self.has_room(self.by_id.len()) => {
                self.by_id.insert(node.id, Pod::new(None, now));
                self.add_container(node, None, id.clone(), now);
            }
            Role::Stray(uid, id) if self.has_room(self.container_count()) => {
                let mut pod = Pod::new(None, now);
                pod.direct(self.directives.get(uid));
                self.by_id.insert(node.id, pod);
                self.add_container(node, Some(uid.clone()), Some(id.clone()), now);
            }
            Role::Container(id) if self.has_room(self.container_count()) => {
                let uid = self.by_id.get(&node.owner).and_then(Pod::uid).cloned();
                self.add_container(node, uid, Some(id.clone()), now);
            }
            Role::Inner => {
                let runtime = self.processes.as_ref().map(|processes| processes.watch(&node.path));
                if let Some(container) =
                    self.container_around(node).filter(|outer| outer.inner.is_none())
                {
                    container.inner = Some(Inner::new(node.id, cgroup(node)));
                    // The processes are on the innermost level.
                    container.runtime = runtime;
                }
            }
            Role::Sandbox => drop(self.by_id.remove(&node.owner)),
            Role::Branch
            | Role::Pod(_)
            | Role::Standalone(_)
            | Role::Stray(..)
            | Role::Container(_) => {}
        }
    }

    fn add_container(
        &mut self,
        node: &Node,
        uid: Option<PodUid>,
        id: Option<ContainerId>,
        now: Instant,
    ) {
        let permit = uid.as_ref().and_then(|uid| self.permits.get(uid)).cloned();
        let subject = self.subject(node, uid, id.clone());
        if let Some(pod) = self.by_id.get_mut(&node.owner) {
            let kills = Kills::new(self.predate_agent);
            pod.containers.reserve_exact(1);
            let mut container = Container::new(node.id, cgroup(node), subject, kills, now);
            container.brake = id.zip(self.brake_writer.clone()).map(|(id, brake_writer)| {
                let mut brake = Box::new(Brake::new(id, &node.path, brake_writer));
                brake.permit = permit;
                brake
            });
            container.probe = self.reclaimer.clone().map(|it| Box::new(Probe::new(&node.path, it)));
            container.runtime =
                self.processes.as_ref().map(|processes| processes.watch(&node.path));
            pod.containers.push(container);
        }
    }

    fn remove(&mut self, node: &Node, sweep: &mut Sweep) {
        if let Some(pod) = self.by_id.remove(&node.id) {
            pod.close(sweep);
        } else if node.role == Role::Inner {
            if let Some(container) = self.container_around(node) {
                container.inner.take_if(|inner| inner.id == node.id);
            }
        } else if let Some(pod) = self.by_id.get_mut(&node.owner) {
            pod.remove_container(node.id, sweep);
        }
    }

    fn container_around(&mut self, inner: &Node) -> Option<&mut Container> {
        self.by_id
            .get_mut(&inner.owner)?
            .containers
            .iter_mut()
            .find(|container| container.id == inner.parent)
    }

    fn has_room(&mut self, count: usize) -> bool {
        if count >= MAX_ENTRIES && !std::mem::replace(&mut self.warned_full, true) {
            tracing::error!(
                "this node has over {MAX_ENTRIES} pods or containers; the rest are not watched"
            );
        }
        count < MAX_ENTRIES
    }

    fn subject(&self, node: &Node, pod: Option<PodUid>, container: Option<ContainerId>) -> Subject {
        let below_root = node.path.strip_prefix(&self.root).unwrap_or(&node.path);
        let directive = pod.as_ref().and_then(|uid| self.directives.get(uid)).cloned();
        Subject { cgroup: format!("/{}", below_root.display()).into(), pod, container, directive }
    }

    pub(super) fn direct(&mut self, directive: Directive, now: Instant) {
        let entry = |pod: PodDirective| (pod.uid.clone(), Arc::new(pod));
        match directive {
            Directive::Pods(pods) => self.directives = pods.into_iter().map(entry).collect(),
            Directive::Pod(pod) => self.directives.extend([entry(pod)]),
            Directive::Forget(uid) => drop(self.directives.remove(&uid)),
            Directive::Brake(permit) => return self.permit(permit, now),
        }
        for pod in self.by_id.values_mut() {
            pod.direct(pod.uid().and_then(|uid| self.directives.get(uid)));
        }
    }

    fn permit(&mut self, terms: BrakePermit, now: Instant) {
        let permit = Permit { until: now + terms.valid_for, terms: Arc::new(terms) };
        let pods = self.by_id.values_mut().filter(|pod| pod.uid() == Some(&permit.terms.pod));
        for brake in pods
            .flat_map(|pod| &mut pod.containers)
            .filter_map(|container| container.brake.as_mut())
        {
            brake.permit = Some(permit.clone());
        }
        self.permits.retain(|_, older| older.until > now);
        self.permits.insert(permit.terms.pod.clone(), permit);
    }

    pub(super) fn revoke_permits(&mut self) {
        self.permits.clear();
        let containers = self.by_id.values_mut().flat_map(|pod| &mut pod.containers);
        containers
            .filter_map(|container| container.brake.as_mut())
            .for_each(|brake| brake.permit = None);
    }

    pub(super) fn state(&self, now: Instant) -> NodeState {
        let (can_brake, can_probe) = (self.brake_writer.is_some(), self.reclaimer.is_some());
        let mut state = NodeState { can_brake, can_probe, ..NodeState::default() };
        self.by_id.values().for_each(|pod| pod.describe(&mut state, now));
        state.episodes.truncate(MAX_ENTRIES);
        state
    }
}

fn cgroup(node: &Node) -> Cgroup {
    Cgroup::new(node.path.clone(), node.owner)
}
