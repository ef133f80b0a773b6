//! A [`Pod`] samples its [`PodCgroup`] and its [`Container`]s together, because the pod's quota and
//! memory limit act on all of them. [`kills`] attributes OOM kills to one level or the other.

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
    detect::{CpuDetector, CpuInterval, Kills, QuotaMeter, TICK, Throttle},
};

/// A pod in which nothing is about to begin is sampled on one tick in this many.
const CALM_TICKS: u64 = 3;
/// inotify reports a written limit at once, and epoll a kill. These polls stand behind them.
const SETTINGS_EVERY: Duration = Duration::from_secs(30);
const KILLS_EVERY: Duration = Duration::from_secs(10);
/// The longest that the pod's own throttling goes unread, and so the most that can pile up.
const QUOTA_EVERY: Duration = Duration::from_secs(2);
const MIN_SUMMARY_INTERVAL: Duration = Duration::from_secs(1);

/// The pod's own cgroup, which outlives its containers.
#[derive(Debug)]
pub(super) struct PodCgroup {
    cgroup: Cgroup,
    episodes: Episodes,
    kills: Kills,
    announced: Option<Limits>,
    quota_read: Option<Instant>,
    quota: QuotaMeter,
    detector: CpuDetector,
}

impl PodCgroup {
    pub(super) fn new(cgroup: Cgroup, subject: Subject, predates_agent: bool) -> Self {
        Self {
            cgroup,
            episodes: Episodes::new(subject),
            kills: Kills::new(predates_agent),
            announced: None,
            quota_read: None,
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
            (self.quota_read, self.quota, self.detector) = Default::default();
        }
        let limits = self.limits().pod;
        if self.announced.replace(limits) != Some(limits)
            && let Some(pod) = self.episodes.subject.pod.clone()
        {
            sweep.sink.report(Report::Pod { pod, limits });
        }
    }

    /// Returns how much the pod's quota has throttled it. Tasks that a quota stops count as waiting
    /// for a CPU, so the file need not be read while no container has waited.
    fn measure(&mut self, has_waited: bool, sweep: &mut Sweep) -> Option<Throttle> {
        let max = self.cgroup.settings().cpu_max.filter(|max| max.quota.is_some())?;
        let is_fresh = self.quota_read.is_some_and(|at| sweep.now.duration_since(at) < QUOTA_EVERY);
        if is_fresh && !has_waited && !self.detector.is_alert() {
            return Some(Throttle::default());
        }
        let throttling = self.cgroup.cpu_stat(sweep.reader)?.throttling?;
        self.quota_read = Some(sweep.now);
        self.quota.advance(throttling, Some(max))
    }
}

/// A pod's cgroups. A container or service outside any pod is a pod of one, with no [`PodCgroup`].
#[derive(Debug)]
pub(super) struct Pod {
    own: Option<PodCgroup>,
    pub containers: Vec<Container>,
    thresholds: Thresholds,
    summary_interval: Duration,
    /// The next sample comes at the next tick: there is no baseline, or an episode may be near.
    sample_soon: bool,
    /// Whether the last reading left a kill to report, so that a tick need not look into a calm pod.
    has_kills: bool,
    sampled: Option<Instant>,
    settings_read: Instant,
    kills_read: Instant,
}

impl Pod {
    pub(super) fn new(own: Option<PodCgroup>, now: Instant) -> Self {
        Self {
            own,
            containers: Vec::new(),
            thresholds: Thresholds::default(),
            summary_interval: PodDirective::DEFAULT_SUMMARY_INTERVAL,
            sample_soon: true,
            has_kills: false,
            sampled: None,
            settings_read: now,
            kills_read: now,
        }
    }

    pub(super) fn uid(&self) -> Option<&PodUid> {
        let own = self.own.as_ref().map(|own| &own.episodes);
        own.or_else(|| Some(&self.containers.first()?.episodes))?.subject.pod.as_ref()
    }

    pub(super) fn direct(&mut self, directive: Option<&Arc<PodDirective>>) {
        self.thresholds = directive.map(|pod| pod.thresholds).unwrap_or_default();
        self.summary_interval = directive
            .map_or(PodDirective::DEFAULT_SUMMARY_INTERVAL, |pod| pod.summary_interval)
            .max(MIN_SUMMARY_INTERVAL);
        let own = self.own.iter_mut().map(|own| &mut own.episodes);
        for episodes in
            own.chain(self.containers.iter_mut().map(|container| &mut container.episodes))
        {
            episodes.subject.directive = directive.cloned();
        }
    }

    fn cgroups(&mut self) -> impl Iterator<Item = &mut Cgroup> {
        let own = self.own.iter_mut().map(|own| &mut own.cgroup);
        own.chain(self.containers.iter_mut().flat_map(Container::cgroups))
    }

    pub(super) fn reopen(&mut self) {
        self.cgroups().for_each(Cgroup::reopen);
    }

    /// Reads the settings after something was written or added, and samples at the next tick.
    pub(super) fn reconfigure(&mut self, sweep: &mut Sweep) {
        self.cgroups().for_each(Cgroup::retry_settings);
        self.read_settings(sweep);
        self.sample_soon = true;
    }

    fn read_settings(&mut self, sweep: &mut Sweep) {
        self.settings_read = sweep.now;
        let pod = self.own.as_mut().map_or_else(Settings::default, |own| {
            own.read_settings(sweep);
            own.cgroup.settings()
        });
        for container in &mut self.containers {
            container.cgroups().for_each(|cgroup| cgroup.read_settings(sweep.reader));
            container.adopt_settings(pod, sweep);
        }
    }

    /// Returns whether to sample now. `turn` counts ticks, with an offset that spreads calm pods out.
    pub(super) fn is_due(&self, turn: u64, now: Instant) -> bool {
        let since = self.sampled.map_or(Duration::MAX, |at| now.duration_since(at));
        // A rate over a sliver of time is noise.
        since >= TICK / 2
            && (self.sample_soon
                || turn.is_multiple_of(CALM_TICKS)
                || since >= TICK * CALM_TICKS as u32)
    }

    pub(super) fn sample(&mut self, sweep: &mut Sweep) {
        let now = sweep.now;
        let elapsed = self.sampled.replace(now).map(|last| now.duration_since(last));
        if now.duration_since(self.settings_read) >= SETTINGS_EVERY
            || self.cgroups().any(|cgroup| cgroup.settings_are_failing())
        {
            self.read_settings(sweep);
        }
        // In a plain folder, inotify reports a kill.
        let is_blind = sweep.is_kernel && !self.is_notified_of_kills();
        if is_blind || now.duration_since(self.kills_read) >= KILLS_EVERY {
            self.read_kills(sweep);
        }
        let throttles = self
            .containers
            .iter_mut()
            .filter_map(|container| container.measure(self.thresholds, sweep));
        let worst_own = throttles.map(|throttle| throttle.stalled).max().unwrap_or_default();
        let has_waited = self.containers.iter().any(|it| it.may_have_waited(self.thresholds));
        let throttle = self.own.as_mut().and_then(|own| own.measure(has_waited, sweep));
        let shared = elapsed.filter(|_| throttle.is_some()).map(|elapsed| {
            let used = self.containers.iter().map(Container::used).sum();
            CpuInterval { elapsed, used, throttle, waiting: None }
        });
        self.detect_cpu(shared, worst_own, sweep);
        self.summarize(self.summary_interval, sweep);
        self.sample_soon = self.own.as_ref().is_some_and(|own| own.detector.is_alert())
            || self.containers.iter().any(Container::is_alert);
    }

    /// Runs the CPU detectors. Throttling by the pod's quota is attributed to a container only if
    /// that one uses nearly all the CPU.
    fn detect_cpu(&mut self, shared: Option<CpuInterval>, worst_own: Duration, sweep: &mut Sweep) {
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
            container.detect_cpu(share, self.thresholds, sweep);
        }
        if let (Some(own), Some(mut interval)) = (&mut self.own, shared) {
            if let Some(throttle) = &mut interval.throttle {
                throttle.stalled = throttle.stalled.saturating_sub(explained);
            }
            let transition = own.detector.throttling(&interval, QuotaLevel::Pod, self.thresholds);
            own.episodes.apply(transition, own.limits(), sweep);
        }
    }

    pub(super) fn summarize(&mut self, interval: Duration, sweep: &mut Sweep) {
        self.containers.iter_mut().for_each(|container| container.summarize(interval, sweep));
    }

    pub(super) fn remove_container(&mut self, id: u64, sweep: &mut Sweep) {
        let Some(at) = self.containers.iter().position(|container| container.id == id) else {
            return;
        };
        self.read_kills(sweep);
        self.report_container_kill(at, sweep);
        let mut container = self.containers.remove(at);
        if let Some(own) = self.own.as_mut().filter(|own| own.kills.pending().is_some()) {
            own.episodes.recorder =
                own.episodes.recorder.take().or(container.episodes.recorder.take());
        }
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
        self.report_pod_kill(sweep);
        if let Some(own) = &mut self.own {
            own.episodes.end(|_| true, sweep);
        }
    }

    pub(super) fn describe(&self, state: &mut NodeState, now: Instant) {
        let own = self.own.as_ref();
        state.pods.extend(self.uid().cloned().zip(own.map(|own| own.limits().pod)));
        state.containers.extend(self.containers.iter().filter_map(Container::state));
        let of_containers = self.containers.iter().flat_map(|container| container.episodes.open());
        let open = own.into_iter().flat_map(|own| own.episodes.open()).chain(of_containers);
        state.episodes.extend(open.filter_map(|start| start.to_event(now)));
    }
}
