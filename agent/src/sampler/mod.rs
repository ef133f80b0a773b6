//! The one thread that reads cgroups. Reads can block in the kernel, so it is off the async runtime.
//!
//! The [`Sampler`] applies discovery's changes to [`Pods`], and at each tick samples every [`Pod`]
//! that is due. A pod's containers read their files, run their detectors, and pass findings and
//! summaries to the [`Sink`]. Other threads reach the sampler with a [`Command`].

mod container;
mod episodes;
mod inner;
mod pod;
mod pods;
mod recorder;
mod tally;

use std::{
    io,
    sync::mpsc::{Receiver, TryRecvError},
    thread,
    time::{Duration, Instant},
};

use headroom_model::{
    Bytes, Directive, Enforced, Harm, MemorySplit, Millicores, NodeState, PodUid, Ratio, Report,
};
use nix::{
    errno::Errno,
    sys::epoll::{EpollEvent, EpollFlags, EpollTimeout},
};
use tokio::sync::oneshot;

use self::{pod::Pod, pods::Pods, recorder::Budget};
use crate::{
    BrakeState, BrakeWriter, Processes, Reclaimer, Root, Scope, Sink, Subject, TICK,
    cgroup::{Cgroup, Change, Discovery, Reader},
};

const HEARTBEAT_EVERY: Duration = Duration::from_secs(5);
const RESCAN_EVERY: Duration = Duration::from_mins(1);
const BLIND_RESCAN_EVERY: Duration = Duration::from_secs(1);
/// Page cache at its limit notifies a hundred times a second. This pause lets those pile up.
const DEBOUNCE: Duration = Duration::from_millis(5);
/// No directory has this ID.
const INOTIFY_TOKEN: u64 = 0;

#[derive(Debug)]
pub enum Command {
    Direct(Directive),
    /// The feed is down. No raise can come, so every brake is released.
    FeedLost,
    Describe(oneshot::Sender<Vec<ContainerSnapshot>>),
    Stop,
}

/// A container's latest numbers.
#[derive(Clone, Debug)]
pub struct ContainerSnapshot {
    pub subject: Subject,
    pub limits: Enforced,
    pub cpu: Option<Millicores>,
    pub memory_current: Option<Bytes>,
    pub working_set: Option<Bytes>,
    pub split: Option<MemorySplit>,
    /// These three are shares of the last second.
    pub throttled: Option<Ratio>,
    pub cpu_waiting: Option<Ratio>,
    pub memory_stalled: Option<Ratio>,
    /// Those with an open episode.
    pub harms: Vec<Harm>,
    /// `None` if this agent cannot brake.
    pub brake: Option<BrakeState>,
}

/// What a sampler may do beyond reading cgroups.
#[derive(Debug, Default)]
pub struct Access {
    /// Lets the sampler brake the containers that the controller permits, and release all others.
    pub brake_writer: Option<BrakeWriter>,
    /// Lets it probe the page cache of those that the controller permits.
    pub reclaimer: Option<Reclaimer>,
    pub processes: Option<Processes>,
}

/// The time, the reader and the sink, which every part of a step needs.
struct Sweep<'a> {
    now: Instant,
    is_kernel: bool,
    /// The total of memory stalls below the root, as the sweep began.
    memory_stalls: Option<u64>,
    reader: &'a mut Reader,
    recordings: &'a mut Budget,
    sink: &'a mut dyn Sink,
}

/// Watches everything below a root. [`Sampler::run`] drives it by the clock; tests and benchmarks
/// can call [`Sampler::step`] with times of their own.
#[derive(Debug)]
pub struct Sampler<S> {
    pub sink: S,
    is_kernel: bool,
    reader: Reader,
    root: Cgroup,
    discovery: Discovery,
    pods: Pods,
    recordings: Budget,
    rescanned: Instant,
    last_heartbeat: Instant,
    /// A reused buffer, so that a sweep allocates nothing.
    victims: Vec<(PodUid, u64)>,
}

impl<S: Sink> Sampler<S> {
    /// Finds what exists now. Raises the process's soft limit on descriptors to its hard limit.
    pub fn new(
        root: &Root,
        scope: Scope,
        sink: S,
        access: Access,
        now: Instant,
    ) -> io::Result<Self> {
        let reader = Reader::new(root)?;
        let discovery = Discovery::new(root.path(), scope);
        if let Some(inotify) = discovery.inotify() {
            reader.epoll.add(inotify, EpollEvent::new(EpollFlags::EPOLLIN, INOTIFY_TOKEN))?;
        }
        let mut sampler = Self {
            sink,
            is_kernel: root.is_kernel(),
            reader,
            root: Cgroup::root(root.path().to_owned()),
            discovery,
            pods: Pods::new(root.path().to_owned(), access),
            recordings: Budget::new(now),
            rescanned: now,
            last_heartbeat: now,
            victims: Vec::new(),
        };
        let found = sampler.discovery.rescan();
        sampler.apply(found, now);
        sampler.pods.predate_agent = false;
        Ok(sampler)
    }

    /// Runs until it is told to stop, the sender is dropped or the sink closes.
    pub fn run(&mut self, commands: &Receiver<Command>) -> io::Result<()> {
        let mut next_tick = Instant::now();
        while !self.sink.is_closed() {
            let kill_due = self.pods.by_id.values().filter_map(Pod::kill_due).min();
            let deadline = kill_due.map_or(next_tick, |due| due.min(next_tick));
            let woken =
                self.listen(deadline.saturating_duration_since(Instant::now()), Instant::now)?;
            let now = Instant::now();
            self.report_kills(now);
            if now >= next_tick {
                self.sweep(Instant::now);
                next_tick = (next_tick + TICK).max(Instant::now() + TICK / 4);
                if !self.handle_commands(commands) {
                    break;
                }
            } else if woken {
                thread::sleep(DEBOUNCE);
            }
        }
        self.each_pod(Instant::now(), |pod, sweep| pod.summarize(Duration::ZERO, sweep));
        Ok(())
    }

    /// One tick, without waiting. A pod that is calm is sampled on every third.
    pub fn step(&mut self, now: Instant) -> io::Result<()> {
        self.listen(Duration::ZERO, || now)?;
        self.report_kills(now);
        self.sweep(|| now);
        Ok(())
    }

    pub fn direct(&mut self, directive: Directive, now: Instant) {
        self.pods.direct(directive, now);
    }

    pub fn state(&self, now: Instant) -> NodeState {
        self.pods.state(now)
    }

    pub fn containers(&self, now: Instant) -> Vec<ContainerSnapshot> {
        self.pods
            .by_id
            .values()
            .flat_map(|pod| &pod.containers)
            .map(|container| container.snapshot(now))
            .collect()
    }

    /// Carries out the queued commands. Returns false once it is time to stop.
    fn handle_commands(&mut self, commands: &Receiver<Command>) -> bool {
        loop {
            match commands.try_recv() {
                Ok(Command::Direct(directive)) => self.direct(directive, Instant::now()),
                Ok(Command::FeedLost) => self.pods.revoke_permits(),
                Ok(Command::Describe(reply)) => drop(reply.send(self.containers(Instant::now()))),
                Ok(Command::Stop) | Err(TryRecvError::Disconnected) => return false,
                Err(TryRecvError::Empty) => return true,
            }
        }
    }

    /// Deals with the kernel's notifications, and says whether there were any.
    fn listen(&mut self, timeout: Duration, clock: impl Fn() -> Instant) -> io::Result<bool> {
        let mut ready = [EpollEvent::empty(); 256];
        let millis = u16::try_from(timeout.as_micros().div_ceil(1000)).unwrap_or(u16::MAX);
        let count = match self.reader.epoll.wait(&mut ready, EpollTimeout::from(millis)) {
            Err(Errno::EINTR) => 0,
            other => other?,
        };
        let ready = &mut ready[..count];
        // Kills come first and inotify last: a victim's cgroup has only moments left.
        ready.sort_unstable_by_key(|event| std::cmp::Reverse(event.data()));
        for same in ready.chunk_by(|one, other| one.data() == other.data()) {
            let token = same[0].data();
            if token == INOTIFY_TOKEN {
                let changes = self.discovery.poll();
                self.apply(changes, clock());
            } else {
                let (pods, mut sweep) = self.parts(clock());
                pods.by_id.get_mut(&token).into_iter().for_each(|pod| pod.read_kills(&mut sweep));
            }
        }
        Ok(count > 0)
    }

    /// Samples the pods that are due. It reads the clock for each, since a sweep can be held up.
    fn sweep(&mut self, clock: impl Fn() -> Instant) {
        let start = clock();
        self.rescan_if_due(start);
        self.reader.sweeps += 1;
        let ticks = self.reader.sweeps;
        self.pods
            .brake_writer
            .iter()
            .for_each(|brake_writer| brake_writer.heartbeat.note_sweep(ticks));
        let memory_stalls = self.root.memory_pressure(&mut self.reader);
        let (pods, mut sweep) = self.parts(start);
        sweep.memory_stalls = memory_stalls;
        for (id, pod) in &mut pods.by_id {
            if pod.is_due(ticks + id, start) {
                sweep.now = clock();
                pod.sample(&mut sweep);
            }
        }
        let end = clock();
        self.sink.swept(end.duration_since(start), self.pods.container_count());
        self.count_victims();
        if self.sink.wants_state() {
            self.sink.report(Report::State(self.state(end)));
        }
        if end.duration_since(self.last_heartbeat) >= HEARTBEAT_EVERY {
            self.last_heartbeat = end;
            self.sink.report(Report::Heartbeat);
        }
    }

    fn count_victims(&mut self) {
        let pods = self.pods.by_id.values();
        if pods.clone().all(|pod| pod.kill_due().is_none()) {
            self.victims.clear();
            self.victims.extend(pods.filter_map(Pod::victims));
            self.sink.victims(&self.victims);
        }
    }

    fn rescan_if_due(&mut self, now: Instant) {
        let needs_polling = self.discovery.needs_polling();
        let every = if needs_polling { BLIND_RESCAN_EVERY } else { RESCAN_EVERY };
        if now.duration_since(self.rescanned) < every {
            return;
        }
        self.rescanned = now;
        let changes = self.discovery.rescan();
        self.apply(changes, now);
        if needs_polling {
            self.each_pod(now, |pod, sweep| {
                if !sweep.is_kernel {
                    pod.reopen();
                }
                pod.reconfigure(sweep);
                pod.read_kills(sweep);
            });
        }
    }

    fn report_kills(&mut self, now: Instant) {
        self.each_pod(now, Pod::report_due_kills);
    }

    fn apply(&mut self, changes: Vec<Change>, now: Instant) {
        let (pods, mut sweep) = self.parts(now);
        pods.apply(changes, &mut sweep);
    }

    fn each_pod(&mut self, now: Instant, action: impl Fn(&mut Pod, &mut Sweep)) {
        let (pods, mut sweep) = self.parts(now);
        pods.by_id.values_mut().for_each(|pod| action(pod, &mut sweep));
    }

    fn parts(&mut self, now: Instant) -> (&mut Pods, Sweep<'_>) {
        let Self { sink, reader, pods, recordings, is_kernel, .. } = self;
        (pods, Sweep { now, is_kernel: *is_kernel, memory_stalls: None, reader, recordings, sink })
    }
}
