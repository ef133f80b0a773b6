//! Handles agents' reports, and sends them directives. A node is trusted only about its own pods.

use std::{collections::BTreeSet, time::Duration};

use headroom_model::{
    ContainerState, Directive, Event, Harm, NodeName, NodeState, Phase, PodDirective, PodUid,
    Report, Timestamp, brake::BrakePermit,
};

use super::{DEBOUNCE, Reconciler, Timer};
use crate::{
    facts::WorkloadId,
    outcome::Effect,
    plan::{brake, probe},
    state::{Agent, KernelView, Received, SILENCE},
};

/// The spacing of reviews after a failover, when every agent returns and no status is written yet.
const WHILE_CATCHING_UP: Duration = Duration::from_secs(10);
/// How long a brake permit outlasts a controller that hangs. A broken stream ends it at once.
const PERMIT_LIFETIME: Duration = Duration::from_secs(150);
const RENEW_PERMIT_AFTER: Duration = Duration::from_mins(1);

impl Reconciler<'_> {
    pub(super) fn connect(&mut self, name: &NodeName, has_psi: bool) {
        self.cluster.nodes.entry(name.clone()).or_default().lacks_psi = !has_psi;
        self.set_agent(name, Agent::Connected);
        self.direct_all(name);
    }

    pub(super) fn direct_all(&mut self, name: &NodeName) {
        let pods = self.cluster.nodes.get(name).into_iter().flat_map(|node| &node.pods);
        let directives = pods.filter_map(|uid| self.directive(uid)).collect();
        self.tell(name, Directive::Pods(directives));
    }

    pub(super) fn disconnect(&mut self, name: &NodeName) {
        self.set_agent(name, Agent::Absent);
        self.cluster.drop_node_if_unused(name);
    }

    pub(super) fn check_node(&mut self, name: &NodeName) {
        let Some(node) = self.cluster.nodes.get_mut(name) else { return };
        let unplaced = node.expire(self.now).into_iter();
        self.effects.extend(unplaced.map(|uid| Effect::Unplaced(name.clone(), uid)));
        match node.agent {
            Agent::Reporting { heard } if node.is_watched(self.now) => {
                self.timers.set(Timer::Node(name.clone()), heard + SILENCE);
            }
            Agent::Reporting { .. } => self.set_agent(name, Agent::Silent),
            Agent::Absent | Agent::Connected | Agent::Silent => {}
        }
    }

    fn set_agent(&mut self, name: &NodeName, agent: Agent) {
        let node = self.cluster.nodes.entry(name.clone()).or_default();
        let reporting = |agent| matches!(agent, Agent::Reporting { .. });
        if reporting(std::mem::replace(&mut node.agent, agent)) == reporting(agent) {
            return;
        }
        node.reporting_from = self.now;
        let spacing = if self.cluster.facts.catching_up { WHILE_CATCHING_UP } else { DEBOUNCE };
        for uid in node.pods.clone() {
            self.review_owner(&uid, spacing);
            self.pods.push_back(uid);
        }
        self.timers.set(Timer::Node(name.clone()), self.now + SILENCE);
    }

    pub(super) fn on_report(&mut self, name: &NodeName, report: Report) {
        let agent = self.cluster.nodes.get(name).map(|node| node.agent);
        if matches!(agent, Some(Agent::Reporting { .. } | Agent::Silent)) {
            self.set_agent(name, Agent::Reporting { heard: self.now });
        }
        let now = self.now;
        match report {
            Report::Heartbeat => {}
            Report::State(state) => self.on_node_state(name, state),
            Report::Event(event) => self.on_event(name, event),
            Report::Container(state) => self.on_container(name, state),
            Report::ContainerGone { pod, container } => {
                self.observe(name, &pod, |view| view.remove(&container));
            }
            Report::Pod { pod, limits } => self.observe(name, &pod, |view| view.pod = limits),
            Report::Summary(summary) => {
                self.observe(name, &summary.pod.clone(), |view| view.note_summary(summary, now));
            }
        }
    }

    fn on_node_state(&mut self, name: &NodeName, state: NodeState) {
        let node = self.cluster.nodes.entry(name.clone()).or_default();
        node.reset_kernel();
        (node.can_brake, node.can_probe) = (state.can_brake, state.can_probe);
        self.set_agent(name, Agent::Reporting { heard: self.now });
        for (pod, limits) in state.pods {
            self.observe(name, &pod, |view| view.pod = limits);
        }
        for container in state.containers {
            self.on_container(name, container);
        }
        // Each pod has been queued once for every container, and needs only one visit.
        self.pods = self.pods.drain(..).collect::<BTreeSet<_>>().into_iter().collect();
        for episode in state.episodes {
            self.on_event(name, episode);
        }
    }

    fn on_container(&mut self, name: &NodeName, mut state: ContainerState) {
        // So that the ID is held once.
        let known = self.cluster.pods.get(&state.pod).into_iter().flat_map(|pod| &pod.containers);
        if let Some(id) = known.flat_map(|it| &it.facts.id).find(|&id| *id == state.container) {
            state.container = id.clone();
        }
        let (pod, mut is_news) = (state.pod.clone(), false);
        self.observe(name, &pod, |view| {
            is_news = view.has_foreign_high(&state.container) != state.has_foreign_high;
            view.set_container(state);
        });
        if is_news {
            self.review_owner(&pod, DEBOUNCE);
        }
    }

    fn on_event(&mut self, name: &NodeName, event: Event) {
        let (uid, now) = (event.pod.clone(), self.now);
        let received = Received { arrived: now, report: event.clone() };
        let is_kill = event.evidence.harm() == Harm::OomKill;
        let mut loses_a_kill = is_kill;
        self.observe(name, &uid, |view| loses_a_kill = view.note(event, now));
        if loses_a_kill {
            self.effects.push(Effect::Unplaced(name.clone(), uid.clone()));
        }
        // A kill waits in the kernel view until the pod's status names its container.
        let begins_episode = received.report.phase == Phase::Began && !is_kill;
        let pod = self.cluster.pods.get(&uid).filter(|pod| pod.facts.node == *name);
        if begins_episode && let Some(index) = pod.and_then(|pod| pod.subject_of(&received)) {
            self.answer(&uid, index, &received);
        }
    }

    fn observe(&mut self, name: &NodeName, uid: &PodUid, note: impl FnOnce(&mut KernelView)) {
        if self.cluster.pods.get(uid).is_some_and(|pod| pod.facts.node != *name) {
            return self.effects.push(Effect::Refuse(name.clone(), uid.clone()));
        }
        if let Some(view) = self.cluster.nodes.entry(name.clone()).or_default().kernel_mut(uid) {
            note(view);
            self.pods.push_back(uid.clone());
        }
    }

    pub(super) fn directive(&self, uid: &PodUid) -> Option<PodDirective> {
        let pod = self.cluster.pods.get(uid).filter(|pod| pod.deleted.is_none())?;
        let workload = self.cluster.workload_of(pod);
        Some(pod.directive(workload.map(|workload| &*workload.settings)))
    }

    pub(super) fn directives(&self, id: &WorkloadId) -> Vec<PodDirective> {
        self.cluster.members(id).iter().filter_map(|uid| self.directive(uid)).collect()
    }

    /// Sends the pod's directive to its agent, if it differs from what the agent was `told`.
    pub(super) fn direct(&mut self, uid: &PodUid, told: Option<&PodDirective>) {
        let directive = self.directive(uid).filter(|directive| Some(directive) != told);
        if let Some((directive, pod)) = directive.zip(self.cluster.pods.get(uid)) {
            self.tell(&pod.facts.node.clone(), Directive::Pod(directive));
        }
    }

    pub(super) fn tell(&mut self, node: &NodeName, directive: Directive) {
        if self.cluster.nodes.get(node).is_some_and(|node| node.agent != Agent::Absent) {
            self.effects.push(Effect::Direct(node.clone(), directive));
        }
    }

    /// Tells the pod's agent what it may brake and probe, if that changed or is due for renewal.
    pub(super) fn permit_brakes(&mut self, uid: &PodUid) {
        let now = self.now;
        let terms =
            self.context(uid).map(|context| (brake::grants(&context), probe::grants(&context)));
        let terms = terms.unwrap_or_default();
        let is_empty = terms.0.is_empty() && terms.1.is_empty();
        let Some(pod) = self.cluster.pods.get_mut(uid) else { return };
        let agent = self.cluster.nodes.get(&pod.facts.node).map(|node| node.agent);
        if matches!(agent, Some(Agent::Absent | Agent::Connected)) {
            // An agent keeps its permits only if it is just renewing its stream. So it is told
            // again once it reports, even if there is nothing left to permit.
            return pod.brakes.iter_mut().for_each(|(_, at)| *at = Timestamp::default());
        }
        let is_news = match &pod.brakes {
            Some((told, at)) => **told != terms || now.since(*at) >= RENEW_PERMIT_AFTER,
            None => !is_empty,
        };
        if is_news {
            pod.brakes = (!is_empty).then(|| (Box::new(terms.clone()), now));
        }
        if let Some((_, at)) = pod.brakes {
            self.timers.set(Timer::Pod(uid.clone()), at + RENEW_PERMIT_AFTER);
        }
        if is_news {
            let node = pod.facts.node.clone();
            let (grants, probes) = terms;
            let permit =
                BrakePermit { pod: uid.clone(), grants, probes, valid_for: PERMIT_LIFETIME };
            self.tell(&node, Directive::Brake(permit));
        }
    }
}
