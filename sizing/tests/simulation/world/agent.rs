//! The kernel and the agent that watches it.

use std::time::Duration;

use headroom_model::{
    Amount, Bytes, ContainerState, CpuHistogram, CpuUsage, Enforced, Event, Evidence, Harm, Limit,
    Limits, MemorySplit, MemoryUsage, Millicores, NodeState, Phase, PodDirective, QuotaLevel,
    Ratio, Report, Resource, Sample, Size, Summary, Thresholds, Usage,
};
use headroom_sizing::{
    engine::Input,
    facts::{Exit, PodFacts, PodPhase},
    outcome::{ContainerResize, Hold, Notice, Outcome},
};

use super::{KILL, Run, World};

/// How long the kubelet leaves a killed container down.
const BACK_OFF: u64 = 10;

impl Run {
    fn cpu_allowed(&self) -> Millicores {
        self.enforced.cpu.limit.map_or(self.cpu_wanted, |limit| self.cpu_wanted.min(limit))
    }

    fn cpu_used(&self) -> Millicores {
        let share = self.enforced.cpu.request.filter(|_| self.contended);
        share.map_or(self.cpu_allowed(), |share| self.cpu_allowed().min(share))
    }

    fn stalled(&self) -> Ratio {
        Ratio::of((self.cpu_wanted - self.cpu_allowed()).0, self.cpu_wanted.0).unwrap_or_default()
    }

    fn waiting(&self) -> Ratio {
        Ratio::of((self.cpu_allowed() - self.cpu_used()).0, self.cpu_allowed().0)
            .unwrap_or_default()
    }

    pub(crate) fn evidence(&self, harm: Harm) -> Option<Evidence> {
        let (usage, stalled, waiting) = (self.cpu_used(), self.stalled(), self.waiting());
        let thresholds = Thresholds::default();
        match harm {
            Harm::Throttled => (stalled >= thresholds.throttled).then_some(Evidence::Throttled {
                level: QuotaLevel::Container,
                periods: Ratio::ONE,
                stalled,
                usage,
            }),
            Harm::CpuPressure => (waiting >= thresholds.cpu_pressure)
                .then_some(Evidence::CpuPressure { waiting, usage }),
            Harm::MemoryNearLimit => {
                let limit =
                    self.enforced.memory.limit.filter(|&limit| self.memory_wanted <= limit)?;
                (Ratio::of(self.memory_wanted.0, limit.0)? >= thresholds.memory_near_limit)
                    .then_some(Evidence::MemoryNearLimit {
                        unreclaimable: self.memory_wanted,
                        growth: Bytes(0),
                    })
            }
            Harm::MemoryHeld => self.brake.holds_at().map(|unreclaimable| Evidence::MemoryHeld {
                unreclaimable,
                growth: self.memory_wanted - unreclaimable,
            }),
            Harm::MemoryPressure => Some(Evidence::MemoryPressure {
                stalled: Ratio::percent(50),
                refaulted: self.refaulted()?,
                unreclaimable: self.memory_wanted,
                cache: Some(self.cache()),
                usage: Some(usage),
            }),
            Harm::OomKill => None,
        }
    }

    pub(super) fn cache(&self) -> Bytes {
        let room = self.enforced.memory.limit.map(|limit| limit - self.memory_wanted);
        self.page_cache + room.map_or(self.reads, |room| self.reads.min(room))
    }

    /// Returns the refault rate. The container reads 10Mi at random each second, cached or not.
    fn refaulted(&self) -> Option<Bytes> {
        let missed = Ratio::of((self.reads - self.cache()).0, self.reads.0)?;
        Some(Bytes::mib(10).scale(missed.fraction())).filter(|&rate| rate > Bytes(0))
    }

    pub(super) fn usage(&self, span: Duration) -> Usage {
        let (mean, mut rates) = (self.cpu_used(), CpuHistogram::default());
        rates.record(mean, span);
        let peak = self.memory_wanted.min(self.enforced.memory.limit.unwrap_or(self.memory_wanted));
        let (needed_cache, other_cache) = match self.refaulted() {
            Some(_) => (self.cache(), Bytes(0)),
            None => (Bytes(0), self.cache()),
        };
        let warm_cache = self.is_probed.then_some(self.reads);
        let split = MemorySplit {
            unreclaimable: peak,
            needed_cache,
            other_cache,
            warm_cache,
            cache_is_cold: false,
        };
        Usage {
            span,
            cpu: Some(CpuUsage {
                mean,
                peak: mean,
                rates,
                stalled: Some(self.stalled()),
                waiting: Some(self.waiting()),
            }),
            memory: Some(MemoryUsage {
                working_set: peak + self.cache(),
                split: Some(split),
                current: Some(peak + self.cache()),
                stalled: Some(Ratio::percent(if needed_cache > Bytes(0) { 50 } else { 0 })),
                runtime: self.runtime,
            }),
        }
    }
}

impl World {
    pub(crate) fn connect(&mut self, node: usize) {
        self.nodes[node].connected = true;
        let super::Node { name, has_psi, .. } = &self.nodes[node];
        self.send(Input::AgentConnected { node: name.clone(), has_psi: *has_psi });
        self.revoke_permits(node);
        self.replay(node);
        self.report(node, Report::State(self.node_state(node)));
    }

    pub(super) fn node_state(&self, node: usize) -> NodeState {
        let super::Node { can_brake, has_memory_reclaim, .. } = self.nodes[node];
        let can_probe = can_brake && has_memory_reclaim;
        let mut state = NodeState { can_brake, can_probe, ..NodeState::default() };
        for index in self.live().into_iter().filter(|&pod| self.pods[pod].node == node) {
            let pod = &self.pods[index];
            state.pods.push((pod.facts.id.uid.clone(), limits(pod.cgroup)));
            state.containers.extend(self.container_states(index));
            let episodes = pod.runs.iter().flat_map(|run| run.episodes.values());
            state.episodes.extend(episodes.map(|(event, _)| event.clone()));
        }
        state
    }

    pub(crate) fn disconnect(&mut self, node: usize) {
        self.nodes[node].connected = false;
        self.revoke_permits(node);
        self.send(Input::AgentDisconnected(self.nodes[node].name.clone()));
    }

    pub(crate) fn is_connected(&self, node: usize) -> bool {
        self.nodes[node].connected
    }

    pub(super) fn obey(&mut self, directive: &PodDirective) {
        let index = self.index_of(&directive.uid);
        self.pods[index].summary_interval = directive.summary_interval;
    }

    pub(super) fn report_limits(&mut self, index: usize) {
        let pod = &self.pods[index];
        let (node, report) =
            (pod.node, Report::Pod { pod: pod.facts.id.uid.clone(), limits: limits(pod.cgroup) });
        self.report(node, report);
        for state in self.container_states(index) {
            self.report(node, Report::Container(state));
        }
    }

    fn container_states(&self, index: usize) -> Vec<ContainerState> {
        let pod = &self.pods[index].facts;
        let running = (0..self.pods[index].runs.len())
            .filter(|&at| pod.containers[at].running_since.is_some());
        let state = |at: usize| ContainerState {
            pod: pod.id.uid.clone(),
            container: pod.containers[at].id.clone().unwrap(),
            limits: self.enforced(index, at),
            has_foreign_high: self.pods[index].runs[at].brake.is_foreign,
        };
        running.map(state).collect()
    }

    pub(super) fn enforced(&self, pod: usize, container: usize) -> Enforced {
        let pod = &self.pods[pod];
        Enforced { container: limits(pod.runs[container].enforced), pod: limits(pod.cgroup) }
    }

    pub(crate) fn event(&self, pod: usize, container: usize, evidence: Evidence) -> Event {
        let facts = &self.pods[pod].facts;
        Event {
            pod: facts.id.uid.clone(),
            container: facts.containers[container].id.clone(),
            phase: Phase::Began,
            evidence,
            limits: self.enforced(pod, container),
            age: Duration::ZERO,
            samples: [Sample {
                cpu: Some(self.pods[pod].runs[container].cpu_used()),
                ..<_>::default()
            }]
            .into_iter()
            .collect(),
        }
    }

    /// Sends an event twice, as after a lost acknowledgement. The replay must change nothing.
    pub(crate) fn emit(&mut self, pod: usize, event: Event) {
        let node = self.pods[pod].node;
        self.note_harm(pod, &event);
        let at_first = self.writes.len();
        self.report(node, Report::Event(event.clone()));
        let workload = self.pods[pod].workload;
        let (writes, notices) = (self.writes.len(), self.notices.len());
        let stored = self.workloads[workload].stored.clone();
        self.report(node, Report::Event(event.clone()));
        // Other pods may have taken room since this one was looked at, which also moves a ratio.
        let lacks_room = |notice: &Notice| {
            matches!(
                notice.outcome,
                Outcome::Held(
                    Hold::Quota(_)
                        | Hold::Budget(_)
                        | Hold::NodeFull(_)
                        | Hold::LimitRange(_)
                        | Hold::Restarting
                )
            )
        };
        // For the same reason, its plan for the other resource may now come out otherwise.
        let others_drew = self.writes[at_first..writes].iter().any(|&(other, _)| other != pod);
        let is_unrelated = |resize: &ContainerResize| match event.evidence.harm().resource() {
            Resource::Cpu => resize.from.cpu == resize.to.cpu,
            Resource::Memory => resize.from.memory == resize.to.memory,
        };
        assert!(
            self.writes[writes..]
                .iter()
                .all(|(_, write)| others_drew && write.resize.iter().all(is_unrelated))
                && self.notices[notices..].iter().all(lacks_room)
                && self.workloads[workload].stored == stored,
            "a replay of {event:?} changed something"
        );
        self.events.push((pod, event));
    }

    pub(super) fn watch_pod(&mut self, index: usize) {
        let span = self.now.since(self.pods[index].summarised);
        let summarise = span >= self.pods[index].summary_interval;
        if summarise {
            self.pods[index].summarised = self.now;
        }
        for at in 0..self.pods[index].runs.len() {
            if self.pods[index].facts.containers[at].running_since.is_none() {
                let facts = &self.pods[index].facts;
                let is_in_init = facts.phase == PodPhase::Pending
                    && facts.containers.iter().any(|it| it.role.is_init());
                if self.now.unix_seconds().is_multiple_of(BACK_OFF) && !is_in_init {
                    self.start_container(index, at);
                }
                continue;
            }
            let run = &mut self.pods[index].runs[at];
            if std::mem::take(&mut run.is_starting)
                && run.enforced.memory.limit.is_some_and(|limit| limit < run.needs_to_start)
            {
                self.stop_container(index, at, false);
                continue;
            }
            run.memory_wanted += run.leak;
            self.work_brake(index, at);
            self.watch_episodes(index, at);
            let pod = &self.pods[index];
            if summarise {
                let container = pod.facts.containers[at].id.clone().unwrap();
                let (uid, usage) = (pod.facts.id.uid.clone(), pod.runs[at].usage(span));
                let summary = Summary { pod: uid, container, age: Duration::ZERO, usage };
                self.report(pod.node, Report::Summary(summary));
            }
            let limit = self.enforced(index, at).tightest::<Bytes>();
            let run = &self.pods[index].runs[at];
            if limit.is_some_and(|limit| run.brake.holds_at().unwrap_or(run.memory_wanted) > limit)
            {
                self.emit(index, self.event(index, at, KILL));
                self.stop_container(index, at, true);
            }
        }
    }

    fn watch_episodes(&mut self, index: usize, at: usize) {
        for harm in Harm::ALL {
            let run = &mut self.pods[index].runs[at];
            let (evidence, size) = (run.evidence(harm), run.enforced);
            let episode = run.episodes.get(&harm);
            let over = episode.is_some_and(|(_, then)| evidence.is_none() || *then != size);
            if let Some((began, _)) = over.then(|| run.episodes.remove(&harm)).flatten() {
                self.emit(index, Event { phase: Phase::Ended, ..began });
            }
            if let Some(evidence) =
                evidence.filter(|_| !self.pods[index].runs[at].episodes.contains_key(&harm))
            {
                let event = self.event(index, at, evidence);
                self.pods[index].runs[at].episodes.insert(harm, (event.clone(), size));
                self.emit(index, event);
            }
        }
    }

    /// Reports a container as gone, whether it runs or not.
    pub(crate) fn hide_container(&mut self, index: usize, at: usize) {
        let pod = &self.pods[index];
        let container = pod.facts.containers[at].id.clone().unwrap();
        self.report(pod.node, Report::ContainerGone { pod: pod.facts.id.uid.clone(), container });
    }

    pub(crate) fn stop_container(&mut self, index: usize, at: usize, killed: bool) {
        if killed {
            self.note_harm(index, &self.event(index, at, KILL));
        }
        let pod = &mut self.pods[index];
        pod.runs[at].episodes.clear();
        if pod.runs[at].leak > Bytes(0) {
            pod.runs[at].memory_wanted = Bytes::mib(20);
        }
        pod.runs[at].brake.restart();
        let id = pod.facts.containers[at].id.clone().unwrap();
        self.hide_container(index, at);
        let now = self.now;
        self.change_pod(index, |pod| {
            pod.ready = false;
            let ran = now.since(pod.containers[at].running_since.take().unwrap_or(now));
            pod.containers[at].last_exit =
                Some(Exit { id, killed, out_of_memory: killed, failed: true, at: now, ran }.into());
        });
    }

    pub(crate) fn start_container(&mut self, index: usize, at: usize) {
        self.pods[index].runs[at].is_starting = true;
        let (now, slow) = (self.now, self.pods[index].slow_to_start);
        self.change_pod(index, |pod| {
            let container = &mut pod.containers[at];
            container.restarts += 1;
            container.id =
                Some(format!("{}-{}-{}", pod.id.name, container.name, container.restarts).into());
            container.running_since = Some(now);
            pod.ready = !slow && is_up(pod);
        });
        self.report_limits(index);
    }
}

/// Whether every container runs that should.
pub(crate) fn is_up(pod: &PodFacts) -> bool {
    pod.containers
        .iter()
        .all(|container| container.running_since.is_some() || !container.role.lasts())
}

/// Returns the cgroup limits for a size, as the systemd driver sets them.
fn limits(size: Size) -> Limits {
    let cpu = size.cpu.limit.map(|limit| limit.round_up_to(Millicores(10)));
    Limits {
        cpu: Some(cpu.map_or(Limit::Unlimited, Limit::At)),
        memory: Some(size.memory.limit.map_or(Limit::Unlimited, Limit::At)),
    }
}
