//! A pod's cgroup and its containers, which are sampled together.

mod kills;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use headroom_model::{
    Amount, ContainerState, Enforced, Limits, Millicores, NodeState, PodDirective, PodUid,
    QuotaLevel, Report, Resource, Thresholds,
};

use super::{Sweep, container::Container, episodes::Episodes};
use crate::{
    Subject,
    cgroup::{Cgroup, Settings},
    detect::{Counter, CpuDetector, CpuInterval, Kills, QuotaMeter, TICK, Throttle},
};

/// A pod in which nothing is about to begin is sampled on one tick in this many.
const CALM_TICKS: u64 = 3;
/// inotify reports a written limit at once, and epoll a kill. These polls stand behind them.
const SETTINGS_EVERY: Duration = Duration::from_secs(10);
const KILLS_EVERY: Duration = Duration::from_secs(2);
const MIN_SUMMARY_INTERVAL: Duration = Duration::from_secs(1);

/// The pod's own cgroup, which outlives its containers.
#[derive(Debug)]
pub(super) struct Shell {
    cgroup: Cgroup,
    episodes: Episodes,
    kills: Kills,
    announced: Option<Limits>,
    usage: Counter,
    quota: QuotaMeter,
    detector: CpuDetector,
}

impl Shell {
    pub(super) fn new(cgroup: Cgroup, subject: Subject, predates_agent: bool) -> Self {
        Self {
            cgroup,
            episodes: Episodes::new(subject),
            kills: Kills::new(predates_agent),
            announced: None,
            usage: Counter::default(),
            quota: QuotaMeter::default(),
            detector: CpuDetector::default(),
        }
    }

    fn limits(&self) -> Enforced {
        Enforced { container: Limits::default(), pod: self.cgroup.settings().limits() }
    }

    fn read_settings(&mut self, sweep: &mut Sweep) {
        let old = self.cgroup.settings().cpu_max;
        self.cgroup.read_settings(sweep.reader);
        if self.cgroup.settings().cpu_max != old {
            self.episodes.end_for(Resource::Cpu, sweep);
            (self.usage, self.quota, self.detector) = Default::default();
        }
        let limits = self.limits().pod;
        if self.announced.replace(limits) != Some(limits)
            && let Some(pod) = self.episodes.subject.pod.clone()
        {
            sweep.sink.report(Report::Pod { pod, limits });
        }
    }

    fn measure(&mut self, sweep: &mut Sweep) -> Option<CpuInterval> {
        let max = self.cgroup.settings().cpu_max.filter(|max| max.quota.is_some())?;
        let stat = self.cgroup.cpu_stat(sweep.reader)?;
        let throttle = self.quota.advance(stat.throttling?, Some(max));
        let (used, elapsed) = self.usage.advance(stat.usage_usec, sweep.now)?;
        Some(CpuInterval { elapsed, used, throttle, waiting: None })
    }
}

/// A container or service outside any pod's cgroup is a pod of one, with no shell.
#[derive(Debug)]
pub(super) struct Pod {
    shell: Option<Shell>,
    pub containers: Vec<Container>,
    thresholds: Thresholds,
    summary_interval: Duration,
    /// The next sample comes at the next tick: there is no baseline, or an episode may be near.
    hurry: bool,
    /// As of the last reading. With this and `hurry`, a tick need not look into a calm pod.
    has_kills: bool,
    sampled: Option<Instant>,
    settings_read: Instant,
    kills_read: Instant,
}

impl Pod {
    pub(super) fn new(shell: Option<Shell>, now: Instant) -> Self {
        Self {
            shell,
            containers: Vec::new(),
            thresholds: Thresholds::default(),
            summary_interval: PodDirective::DEFAULT_SUMMARY_INTERVAL,
            hurry: true,
            has_kills: false,
            sampled: None,
            settings_read: now,
            kills_read: now,
        }
    }

    pub(super) fn uid(&self) -> Option<&PodUid> {
        let shell = self.shell.as_ref().map(|shell| &shell.episodes);
        shell.or_else(|| Some(&self.containers.first()?.episodes))?.subject.pod.as_ref()
    }

    pub(super) fn direct(&mut self, directive: Option<&Arc<PodDirective>>) {
        self.thresholds = directive.map(|pod| pod.thresholds).unwrap_or_default();
        self.summary_interval = directive
            .map_or(PodDirective::DEFAULT_SUMMARY_INTERVAL, |pod| pod.summary_interval)
            .max(MIN_SUMMARY_INTERVAL);
        let shell = self.shell.iter_mut().map(|shell| &mut shell.episodes);
        for episodes in shell.chain(self.containers.iter_mut().map(|one| &mut one.episodes)) {
            episodes.subject.directive = directive.cloned();
        }
    }

    fn cgroups(&mut self) -> impl Iterator<Item = &mut Cgroup> {
        let shell = self.shell.iter_mut().map(|shell| &mut shell.cgroup);
        shell.chain(self.containers.iter_mut().flat_map(Container::cgroups))
    }

    pub(super) fn reopen(&mut self) {
        self.cgroups().for_each(Cgroup::reopen);
    }

    /// For when something was written or added: reads the settings, and samples at the next tick.
    pub(super) fn reconfigure(&mut self, sweep: &mut Sweep) {
        self.cgroups().for_each(Cgroup::retry_settings);
        self.read_settings(sweep);
        self.hurry = true;
    }

    fn read_settings(&mut self, sweep: &mut Sweep) {
        self.settings_read = sweep.now;
        let pod = self.shell.as_mut().map_or_else(Settings::default, |shell| {
            shell.read_settings(sweep);
            shell.cgroup.settings()
        });
        for container in &mut self.containers {
            container.cgroups().for_each(|cgroup| cgroup.read_settings(sweep.reader));
            container.adopt_settings(pod, sweep);
        }
    }

    /// `turn` counts ticks, and differs between pods so that the calm ones are spread out.
    pub(super) fn is_due(&self, turn: u64, now: Instant) -> bool {
        let since = self.sampled.map_or(Duration::MAX, |at| now.duration_since(at));
        // A rate over a sliver of time is noise.
        since >= TICK / 2
            && (self.hurry || turn.is_multiple_of(CALM_TICKS) || since >= TICK * CALM_TICKS as u32)
    }

    pub(super) fn sample(&mut self, sweep: &mut Sweep) {
        let now = sweep.now;
        self.sampled = Some(now);
        if now.duration_since(self.settings_read) >= SETTINGS_EVERY
            || self.cgroups().any(|cgroup| cgroup.settings_in_doubt())
        {
            self.read_settings(sweep);
        }
        if now.duration_since(self.kills_read) >= KILLS_EVERY || !self.is_notified_of_kills() {
            self.read_kills(sweep);
        }
        let shared = self.shell.as_mut().and_then(|shell| shell.measure(sweep));
        let own = self.containers.iter_mut().filter_map(|one| one.measure(self.thresholds, sweep));
        let worst_own = own.map(|throttle| throttle.stalled).max().unwrap_or_default();
        self.judge_cpu(shared, worst_own, sweep);
        self.summarize(self.summary_interval, sweep);
        self.hurry = self.shell.as_ref().is_some_and(|shell| shell.detector.is_alert())
            || self.containers.iter().any(Container::is_alert);
    }

    /// What the pod's quota does is put down to a container only if that one uses nearly all the CPU.
    fn judge_cpu(&mut self, shared: Option<CpuInterval>, worst_own: Duration, sweep: &mut Sweep) {
        let total: Millicores = self.containers.iter().filter_map(Container::rate).sum();
        let nearly_all = Some(total.scale(0.9).max(Millicores(1)));
        let throttle = shared.and_then(|interval| interval.throttle);
        let mut explained = worst_own;
        for container in &mut self.containers {
            let is_alone = container.rate() >= nearly_all;
            if is_alone {
                explained = Duration::MAX;
            }
            let share = if is_alone { throttle } else { throttle.map(Throttle::only_capping) };
            container.judge_cpu(share, self.thresholds, sweep);
        }
        if let (Some(shell), Some(mut interval)) = (&mut self.shell, shared) {
            if let Some(throttle) = &mut interval.throttle {
                throttle.stalled = throttle.stalled.saturating_sub(explained);
            }
            let verdict = shell.detector.throttling(&interval, QuotaLevel::Pod, self.thresholds);
            shell.episodes.apply(verdict, shell.limits(), sweep);
        }
    }

    pub(super) fn summarize(&mut self, interval: Duration, sweep: &mut Sweep) {
        self.containers.iter_mut().for_each(|container| container.summarize(interval, sweep));
    }

    pub(super) fn remove_container(&mut self, id: u64, sweep: &mut Sweep) {
        let Some(at) = self.containers.iter().position(|one| one.id == id) else { return };
        self.read_kills(sweep);
        self.report_container_kill(at, sweep);
        let mut container = self.containers.remove(at);
        container.episodes.end(|_| true, sweep);
        container.summarize(Duration::ZERO, sweep);
        if let Some(ContainerState { pod, container, .. }) = container.state() {
            sweep.sink.report(Report::ContainerGone { pod, container });
        }
    }

    pub(super) fn close(mut self, sweep: &mut Sweep) {
        while let Some(container) = self.containers.last() {
            self.remove_container(container.id, sweep);
        }
        self.report_shell_kill(sweep);
        if let Some(shell) = &mut self.shell {
            shell.episodes.end(|_| true, sweep);
        }
    }

    pub(super) fn describe(&self, state: &mut NodeState, now: Instant) {
        let shell = self.shell.as_ref();
        state.pods.extend(self.uid().cloned().zip(shell.map(|shell| shell.limits().pod)));
        state.containers.extend(self.containers.iter().filter_map(Container::state));
        let of_containers = self.containers.iter().flat_map(|one| one.episodes.open());
        let open = shell.into_iter().flat_map(|shell| shell.episodes.open()).chain(of_containers);
        state.episodes.extend(open.filter_map(|start| start.to_event(now)));
    }
}
