//! Samples one container: chooses which files to read, and runs the detectors on them.

use std::time::{Duration, Instant};

use headroom_model::{
    Amount, Bytes, ContainerState, Enforced, Limit, Limits, MemorySplit, Millicores, QuotaLevel,
    Report, Resource, Summary, Thresholds,
};

use super::{
    ContainerSnapshot, Sweep,
    episodes::Episodes,
    inner::Inner,
    recorder::Recorder,
    tally::{LastSecond, Tally},
};
use crate::{
    Subject,
    brake::Brake,
    cgroup::{Cgroup, Settings},
    detect::{
        CacheCounters, Counter, CpuDetector, CpuInterval, Kills, MemoryDetector, MemorySample,
        QuotaMeter, Throttle, Trend, WaitMeter,
    },
    probe::Probe,
    processes::RuntimeWatch,
};

/// The longest that `memory.stat`, the dearest file, goes unread.
const STAT_EVERY: Duration = Duration::from_secs(5);
/// The longest that a container which uses no CPU goes without its other files being read.
const IDLE_EVERY: Duration = Duration::from_secs(2);

/// Everything that starts afresh when a CPU setting changes.
#[derive(Debug, Default)]
struct CpuWatch {
    quota: QuotaMeter,
    inner_quota: QuotaMeter,
    pressure: Counter,
    wait: WaitMeter,
    detector: CpuDetector,
    throttled: LastSecond,
    waiting: LastSecond,
}

#[derive(Debug)]
pub(super) struct Container {
    pub id: u64,
    pub cgroup: Cgroup,
    /// The cgroup that crun adds inside. Only its limits, and what they do, count.
    pub inner: Option<Inner>,
    pub episodes: Episodes,
    pub kills: Kills,
    pub brake: Option<Box<Brake>>,
    pub probe: Option<Box<Probe>>,
    /// `None` if this agent does not read processes.
    pub runtime: Option<RuntimeWatch>,
    /// The settings of this cgroup, the inner one and the pod's, as last announced.
    settings: Option<[Settings; 3]>,
    /// The limits that those settings enforce.
    limits: Enforced,
    usage: Counter,
    rate: Trend,
    cpu: CpuWatch,
    /// Measured, with its pressure, and waiting for the pod's throttling to be added.
    interval: Option<(CpuInterval, Option<Duration>)>,
    memory: MemoryDetector,
    memory_pressure: Counter,
    /// [`Sweep::memory_stalls`] when that was last read.
    stalls_above: Option<u64>,
    memory_stalled: LastSecond,
    stat_read: Option<Instant>,
    fully_read: Option<Instant>,
    is_dormant: bool,
    sampled: Instant,
    tally: Tally,
}

impl Container {
    pub(super) fn new(
        id: u64,
        cgroup: Cgroup,
        subject: Subject,
        kills: Kills,
        now: Instant,
    ) -> Self {
        let mut episodes = Episodes::new(subject);
        episodes.recorder = episodes.subject.pod.is_some().then(|| Box::new(Recorder::new(now)));
        Self {
            id,
            cgroup,
            inner: None,
            episodes,
            kills,
            brake: None,
            probe: None,
            runtime: None,
            settings: None,
            limits: enforced(Default::default()),
            usage: Counter::default(),
            rate: Trend::default(),
            cpu: CpuWatch::default(),
            interval: None,
            memory: MemoryDetector::default(),
            memory_pressure: Counter::default(),
            stalls_above: None,
            memory_stalled: LastSecond::default(),
            stat_read: None,
            fully_read: None,
            is_dormant: false,
            sampled: now,
            tally: Tally::new(now),
        }
    }

    pub(super) fn cgroups(&mut self) -> impl Iterator<Item = &mut Cgroup> {
        std::iter::once(&mut self.cgroup).chain(self.inner.as_mut().map(|inner| &mut inner.cgroup))
    }

    pub(super) fn limits(&self) -> Enforced {
        self.limits
    }

    /// Applies the settings that were last read. A new size ends the episodes of the old one.
    pub(super) fn adopt_settings(&mut self, pod: Settings, sweep: &mut Sweep) {
        let (own, announced) = (self.cgroup.settings(), self.settings.and(self.state()));
        let inner = self.inner.as_mut().and_then(|inner| inner.settings_within(own.limits()));
        let new = [own, inner.unwrap_or_default(), pod];
        self.limits = enforced(new);
        let old = self.settings.replace(new);
        let cpu = |[own, inner, pod]: [Settings; 3]| {
            (
                own.cpu_max,
                own.cpu_weight,
                inner.cpu_max,
                inner.cpu_weight,
                pod.cpu_max,
                pod.cpu_weight,
            )
        };
        if old.map(cpu) != Some(cpu(new)) {
            self.episodes.end_for(Resource::Cpu, sweep);
            self.cpu = CpuWatch::default();
        }
        let memory = |levels: [Settings; 3]| levels.map(|level| level.memory_max);
        if old.map(memory) != Some(memory(new)) {
            self.episodes.end_for(Resource::Memory, sweep);
            self.memory.restart();
            self.memory_pressure = Counter::default();
        }
        if old != Some(new) {
            self.fully_read = None;
        }
        if let Some(brake) = &mut self.brake {
            brake.observe(self.cgroup.memory_high(sweep.reader));
        }
        if let Some(state) = self.state().filter(|state| Some(state) != announced.as_ref()) {
            sweep.sink.report(Report::Container(state));
        }
        self.reconcile_brake(sweep);
    }

    fn reconcile_brake(&mut self, sweep: &mut Sweep) {
        let limits = self.limits();
        if let Some(brake) = &mut self.brake {
            self.episodes.apply(brake.reconcile(limits, sweep.now), limits, sweep);
        }
    }

    /// Gives the number of new deaths. `hit_above` is when a limit in the pod was last hit.
    pub(super) fn read_kills(&mut self, hit_above: Option<Instant>, sweep: &mut Sweep) -> u64 {
        let Some(events) = self.cgroup.memory_events(sweep.reader) else { return 0 };
        let deaths = self.kills.observe(events, hit_above, sweep.now);
        self.kills.place_hits(|| {
            let inner = self.inner.as_mut().and_then(Inner::of_the_runtime);
            let of_inner = inner.map_or(Some(0), |inner| inner.own_hits(sweep.reader))?;
            Some(self.cgroup.own_hits(sweep.reader)?.saturating_add(of_inner))
        });
        deaths
    }

    /// Reads the files, and returns how much the container's own quota throttled it.
    pub(super) fn measure(
        &mut self,
        thresholds: Thresholds,
        sweep: &mut Sweep,
    ) -> Option<Throttle> {
        let now = sweep.now;
        // That is a pause container, or one whose events could not be acted on yet.
        let is_unnamed = self.episodes.subject.is_unnamed();
        if is_unnamed && self.is_dormant && now.duration_since(self.sampled) < IDLE_EVERY {
            self.reconcile_brake(sweep);
            return None;
        }
        let stat = self.cgroup.cpu_stat(sweep.reader);
        let used = stat.and_then(|stat| {
            self.rate.record(stat.usage_usec, now);
            self.usage.advance(stat.usage_usec, now)
        });
        // On a real kernel, tasks that have not run have not allocated or begun to reclaim.
        let dormant = (sweep.is_kernel || is_unnamed)
            && used.is_some_and(|(used, _)| used.is_zero())
            && self.fully_read.is_some_and(|at| now.duration_since(at) < IDLE_EVERY)
            && self.episodes.open().is_empty()
            && !self.is_alert();
        let own = stat.and_then(|stat| {
            self.cpu.quota.advance(stat.throttling?, self.cgroup.settings().cpu_max)
        });
        let inner = self.inner.as_mut().and_then(Inner::of_the_runtime).and_then(|inner| {
            let max = inner.settings().cpu_max.filter(|max| max.quota.is_some())?;
            self.cpu.inner_quota.advance(inner.cpu_stat(sweep.reader)?.throttling?, Some(max))
        });
        let throttle = own.into_iter().chain(inner).reduce(Throttle::or_worse);
        let mut pressure = None;
        self.is_dormant = dormant;
        if !dormant {
            self.fully_read = Some(now);
            let total = self.cgroup.cpu_pressure(sweep.reader);
            pressure = total.and_then(|total| Some(self.cpu.pressure.advance(total, now)?.0));
            self.measure_memory(thresholds, sweep);
        }
        if let Some(memory) = self.fresh_memory(now) {
            self.episodes.record(|recorder| recorder.add_memory(&memory, now));
        }
        self.reconcile_brake(sweep);
        self.interval = used.map(|(used, elapsed)| {
            (CpuInterval { elapsed, used, throttle, waiting: None }, pressure)
        });
        if stat.is_some() {
            self.sampled = now;
        }
        throttle
    }

    fn measure_memory(&mut self, thresholds: Thresholds, sweep: &mut Sweep) {
        let (now, limits) = (sweep.now, self.limits());
        let limit = limits.tightest::<Bytes>();
        // A stall counts at every level above the task, so there was none here if there was none there.
        let above = std::mem::replace(&mut self.stalls_above, sweep.memory_stalls);
        let known =
            self.memory_pressure.total().filter(|_| above.is_some() && above == self.stalls_above);
        let total = known.or_else(|| self.cgroup.memory_pressure(sweep.reader));
        let stall = total.and_then(|total| self.memory_pressure.advance(total, now));
        let Some(current) = self.cgroup.memory_current(sweep.reader) else { return };
        let level = limit.map(|limit| limit.scale(thresholds.memory_near_limit.fraction()));
        let moved = |last: MemorySample| last.current.0.abs_diff(current.0) > last.current.0 / 32;
        let needs_stat = level.is_some_and(|level| current >= level)
            || self.brake.as_ref().is_some_and(|brake| brake.is_touched(current))
            || !self.tally.has_memory()
            || self.memory.is_near()
            || self.memory.is_alert()
            || self.memory.latest().is_none_or(moved)
            || stall.is_some_and(|(stalled, _)| !stalled.is_zero())
            || self.stat_read.is_none_or(|at| now.duration_since(at) >= STAT_EVERY);
        if needs_stat {
            let Some(stat) = self.cgroup.memory_stat(sweep.reader) else { return };
            self.stat_read = Some(now);
            let sample = MemorySample { current, stat };
            self.memory.record(sample, now);
            self.episodes.record(|recorder| recorder.add_memory(&sample, now));
            self.probe.iter_mut().for_each(|probe| probe.observe(&sample, now));
            let warm_cache = self.measure_cache(&sample, thresholds, sweep);
            let split = self.memory.split().map(|split| MemorySplit { warm_cache, ..split });
            self.tally.add_memory(&sample, split);
            let transition =
                self.memory.near_limit(limit.unwrap_or(Bytes(u64::MAX)), thresholds, now);
            self.episodes.apply(transition, limits, sweep);
            if let Some(brake) = &mut self.brake {
                self.episodes.apply(brake.detect_hold(&self.memory, stall, now), limits, sweep);
            }
        }
        if let Some(mut stall) = stall {
            if self.probe.as_ref().is_some_and(|probe| probe.is_read_back(now)) {
                stall.0 = Duration::ZERO;
            }
            self.tally.add_memory_stall(stall);
            self.episodes.record(|recorder| recorder.add_memory_stall(stall, now));
            self.memory_stalled.add(Some(stall.0), stall.1);
            let transition = match self.brake.as_mut().filter(|brake| brake.level().is_some()) {
                Some(brake) => brake.pressure(&mut self.memory, stall, thresholds, now),
                None => self.memory.pressure(stall, limit, thresholds),
            };
            self.episodes.apply(transition, limits, sweep);
        }
        self.sampled = now;
    }

    /// Closes the cache's window if that is due. Returns the cache in use, if a probe has just ended.
    fn measure_cache(
        &mut self,
        sample: &MemorySample,
        thresholds: Thresholds,
        sweep: &mut Sweep,
    ) -> Option<Bytes> {
        let stat = self.memory.cache.is_due(sweep.now).then_some(sample.stat)?;
        let counters = CacheCounters {
            refaulted: sample.refaulted(),
            reclaimed: Bytes(stat.reclaimed_pages.saturating_mul(procfs::page_size())),
            cpu_usec: self.usage.total(),
            memory_stall_usec: self.memory_pressure.total(),
            // Most containers have never had a page evicted, and need not pay for this file.
            io_stall_usec: (stat.refaulted_pages > 0)
                .then(|| self.cgroup.io_pressure(sweep.reader))
                .flatten(),
        };
        let counters = self.probe.as_ref().map_or(counters, |probe| probe.discount(counters));
        self.memory.cache.advance(counters, thresholds, sweep.now);

        // A step comes at the start of a window, so that the kernel counts it in the same one.
        let probe = self.probe.as_mut()?;
        let is_calm = self.memory.cache.shortage().is_none() && !self.memory.is_near();
        if !(is_calm && self.brake.as_ref().is_some_and(|brake| brake.permits_a_probe())) {
            probe.stop();
            return None;
        }
        probe.advance(sample, self.episodes.subject.directive.as_ref()?.summary_interval, sweep.now)
    }

    /// Runs the CPU detectors on the last interval, adding what the pod's quota did to this
    /// container.
    pub(super) fn detect_cpu(
        &mut self,
        pod: Option<Throttle>,
        thresholds: Thresholds,
        sweep: &mut Sweep,
    ) {
        let Some((mut interval, pressure)) = self.interval.take() else { return };
        interval.throttle = interval.throttle.into_iter().chain(pod).reduce(Throttle::or_worse);
        interval.waiting = pressure.map(|time| self.cpu.wait.advance(time, interval.throttle));
        self.tally.add_cpu(&interval);
        self.episodes.record(|recorder| recorder.add_cpu(&interval, sweep.now));
        self.cpu
            .throttled
            .add(interval.throttle.map(|throttle| throttle.stalled), interval.elapsed);
        self.cpu.waiting.add(interval.waiting, interval.elapsed);
        let limits = self.limits();
        // Between equal quotas it is chance which one the kernel finds empty first.
        let quota = |level: Limits| level.cpu.unwrap_or(Limit::Unlimited);
        let by_pod = quota(limits.pod) < quota(limits.container);
        let level = if by_pod { QuotaLevel::Pod } else { QuotaLevel::Container };
        let throttling = self.cpu.detector.throttling(&interval, level, thresholds);
        self.episodes.apply(throttling, limits, sweep);
        self.episodes.apply(self.cpu.detector.pressure(&interval, thresholds), limits, sweep);
    }

    /// Whether it may have waited long enough, in the last interval, for throttling to matter.
    pub(super) fn may_have_waited(&self, thresholds: Thresholds) -> bool {
        let Some((interval, Some(waited))) = self.interval else { return !self.is_dormant };
        waited >= interval.elapsed.mul_f64(thresholds.throttled.fraction() / 4.0)
    }

    /// Returns the CPU time of the last interval.
    pub(super) fn used(&self) -> Duration {
        self.interval.map(|(interval, _)| interval.used).unwrap_or_default()
    }

    pub(super) fn is_alert(&self) -> bool {
        self.cpu.detector.is_alert() || self.memory.is_alert()
    }

    /// Returns the CPU usage over about the last second.
    pub(super) fn rate(&self) -> Option<Millicores> {
        self.rate.per_second().map(|usec| Millicores(usec / 1000))
    }

    /// Reports the usage so far, if it spans at least `interval`. A pod's pause container, which
    /// never runs and which the pod's status does not name, is left out.
    pub(super) fn summarize(&mut self, interval: Duration, sweep: &mut Sweep) {
        if self.tally.span(self.sampled) < interval {
            return;
        }
        let runtime = self.runtime.as_ref().map(RuntimeWatch::latest).unwrap_or_default();
        self.runtime.iter().for_each(RuntimeWatch::refresh);
        let is_pause = self.tally.is_idle() && self.episodes.subject.is_unnamed();
        let usage = self.tally.close(runtime, self.sampled).filter(|_| !is_pause);
        // The next span needs a reading of memory too, however short it turns out.
        self.fully_read = None;
        if let (Some(usage), Some(ContainerState { pod, container, .. })) = (usage, self.state()) {
            let age = sweep.now.duration_since(self.sampled);
            sweep.sink.report(Report::Summary(Summary { pod, container, age, usage }));
        }
    }

    /// `None` outside a pod.
    pub(super) fn state(&self) -> Option<ContainerState> {
        let Subject { pod, container, .. } = &self.episodes.subject;
        Some(ContainerState {
            pod: pod.clone()?,
            container: container.clone()?,
            limits: self.limits(),
            has_foreign_high: self.brake.as_ref().is_some_and(|brake| brake.is_foreign()),
        })
    }

    fn fresh_memory(&self, now: Instant) -> Option<MemorySample> {
        self.memory.latest().filter(|_| is_fresh(self.stat_read, now))
    }

    pub(super) fn snapshot(&self, now: Instant) -> ContainerSnapshot {
        let memory = self.fresh_memory(now);
        ContainerSnapshot {
            subject: self.episodes.subject.clone(),
            limits: self.limits(),
            cpu: self.rate().filter(|_| is_fresh(self.usage.read_at(), now)),
            memory_current: memory.map(|sample| sample.current),
            working_set: memory.and_then(|sample| sample.working_set()),
            split: memory.and(self.memory.split()),
            throttled: self.cpu.throttled.ratio,
            cpu_waiting: self.cpu.waiting.ratio,
            memory_stalled: self.memory_stalled.ratio,
            harms: self.episodes.open().iter().map(|start| start.evidence.harm()).collect(),
            brake: self.brake.as_ref().map(|brake| brake.state()),
        }
    }
}

fn is_fresh(read: Option<Instant>, now: Instant) -> bool {
    read.is_some_and(|at| now.duration_since(at) < 2 * STAT_EVERY)
}

fn enforced(levels: [Settings; 3]) -> Enforced {
    fn tighter<A: Amount>(outer: Option<Limit<A>>, inner: Option<Limit<A>>) -> Option<Limit<A>> {
        outer.into_iter().chain(inner).min()
    }
    let [own, inner, pod] = levels.map(|level| level.limits());
    let (cpu, memory) = (tighter(own.cpu, inner.cpu), tighter(own.memory, inner.memory));
    Enforced { container: Limits { cpu, memory }, pod }
}
