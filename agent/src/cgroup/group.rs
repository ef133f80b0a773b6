//! One cgroup's files. None is opened until it is read.

use std::path::PathBuf;

use headroom_model::{Bytes, Limit, Limits};

use super::{
    CpuMax, CpuStat, MemoryEvents, MemoryStat, Reader,
    file::{File, Keep},
    high::{self, High},
    parse,
};

/// A cgroup's limits and CPU weight. `None` is a file that cannot be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Settings {
    pub cpu_max: Option<CpuMax>,
    /// Only ever compared with itself: runtimes disagree on how a request becomes a weight.
    pub cpu_weight: Option<u64>,
    pub memory_max: Option<Limit<Bytes>>,
}

impl Settings {
    pub(super) const FILES: [&str; 4] = ["cpu.max", "cpu.weight", "memory.max", high::FILE];

    pub(crate) fn limits(&self) -> Limits {
        Limits { cpu: self.cpu_max.map(CpuMax::limit), memory: self.memory_max }
    }
}

#[derive(Debug)]
pub(crate) struct Cgroup {
    dir: PathBuf,
    settings: Settings,
    cpu_max: File<CpuMax>,
    cpu_weight: File<u64>,
    cpu_stat: File<CpuStat>,
    cpu_pressure: File<u64>,
    memory_max: File<Limit<Bytes>>,
    memory_high: File<Limit<Bytes>>,
    memory_current: File<Bytes>,
    memory_stat: File<MemoryStat>,
    memory_pressure: File<u64>,
    io_pressure: File<u64>,
    memory_events: File<MemoryEvents>,
    local_events: File<MemoryEvents>,
}

impl Cgroup {
    /// A change to `memory.events` wakes the sampler with `token`.
    pub(crate) fn new(dir: PathBuf, token: u64) -> Self {
        let [cpu_max, cpu_weight, memory_max, memory_high] = Settings::FILES;
        Self {
            dir,
            settings: Settings::default(),
            cpu_max: File::new(cpu_max, parse::cpu_max, Keep::Closed),
            cpu_weight: File::new(cpu_weight, parse::number, Keep::Closed).optional(),
            cpu_stat: File::new("cpu.stat", parse::cpu_stat, Keep::Open),
            cpu_pressure: File::new("cpu.pressure", parse::pressure, Keep::Open),
            memory_max: File::new(memory_max, parse::memory_limit, Keep::Closed),
            memory_high: File::new(memory_high, parse::memory_limit, Keep::Closed),
            memory_current: File::new("memory.current", parse::bytes, Keep::Open),
            memory_stat: File::new("memory.stat", parse::memory_stat, Keep::Open),
            memory_pressure: File::new("memory.pressure", parse::pressure, Keep::Open),
            io_pressure: File::new("io.pressure", parse::pressure, Keep::Closed).optional(),
            memory_events: File::new("memory.events", parse::memory_events, Keep::Notifying(token)),
            local_events: File::new("memory.events.local", parse::memory_events, Keep::Closed)
                .optional(),
        }
    }

    /// The top of the hierarchy, which has no pressure files on older kernels.
    pub(crate) fn root(dir: PathBuf) -> Self {
        let cgroup = Self::new(dir, 0);
        Self { memory_pressure: cgroup.memory_pressure.optional(), ..cgroup }
    }

    pub(crate) fn settings(&self) -> Settings {
        self.settings
    }

    /// Reads the settings. A value outlasts a failed read or two, so a dying cgroup does not seem
    /// resized.
    pub(crate) fn read_settings(&mut self, reader: &mut Reader) {
        let (dir, old) = (&self.dir, self.settings);
        self.settings = Settings {
            cpu_max: or_last(self.cpu_max.read(dir, reader), &self.cpu_max, old.cpu_max),
            cpu_weight: or_last(
                self.cpu_weight.read(dir, reader),
                &self.cpu_weight,
                old.cpu_weight,
            ),
            memory_max: or_last(
                self.memory_max.read(dir, reader),
                &self.memory_max,
                old.memory_max,
            ),
        };
    }

    pub(crate) fn memory_high(&mut self, reader: &mut Reader) -> Option<High> {
        let value = self.memory_high.read(&self.dir, reader)?;
        Some(High::of(value, &self.dir, self.settings.memory_max))
    }

    pub(crate) fn settings_are_failing(&self) -> bool {
        self.cpu_max.is_failing() || self.memory_max.is_failing() || self.memory_high.is_failing()
    }

    pub(crate) fn cpu_stat(&mut self, reader: &mut Reader) -> Option<CpuStat> {
        self.cpu_stat.read(&self.dir, reader)
    }

    pub(crate) fn cpu_pressure(&mut self, reader: &mut Reader) -> Option<u64> {
        self.cpu_pressure.read(&self.dir, reader)
    }

    pub(crate) fn memory_current(&mut self, reader: &mut Reader) -> Option<Bytes> {
        self.memory_current.read(&self.dir, reader)
    }

    pub(crate) fn memory_stat(&mut self, reader: &mut Reader) -> Option<MemoryStat> {
        self.memory_stat.read(&self.dir, reader)
    }

    pub(crate) fn memory_pressure(&mut self, reader: &mut Reader) -> Option<u64> {
        self.memory_pressure.read(&self.dir, reader)
    }

    pub(crate) fn io_pressure(&mut self, reader: &mut Reader) -> Option<u64> {
        self.io_pressure.read(&self.dir, reader)
    }

    pub(crate) fn memory_events(&mut self, reader: &mut Reader) -> Option<MemoryEvents> {
        self.memory_events.read(&self.dir, reader)
    }

    /// How often this cgroup's own limit was hit, leaving out those below it.
    pub(crate) fn own_hits(&mut self, reader: &mut Reader) -> Option<u64> {
        self.local_events.read(&self.dir, reader).map(|events| events.oom)
    }

    pub(crate) fn notifies(&self) -> bool {
        self.memory_events.notifies()
    }

    /// Makes the next read try the settings' files again, even those that were broken a moment ago.
    pub(crate) fn retry_settings(&mut self) {
        self.cpu_max.reopen();
        self.cpu_weight.reopen();
        self.memory_max.reopen();
        self.memory_high.reopen();
    }

    /// Reopens every file, since in a plain folder one can be replaced behind its descriptor.
    pub(crate) fn reopen(&mut self) {
        self.retry_settings();
        self.cpu_stat.reopen();
        self.cpu_pressure.reopen();
        self.memory_current.reopen();
        self.memory_stat.reopen();
        self.memory_pressure.reopen();
        self.io_pressure.reopen();
        self.memory_events.reopen();
        self.local_events.reopen();
    }
}

fn or_last<T>(read: Option<T>, file: &File<T>, last: Option<T>) -> Option<T> {
    read.or(last.filter(|_| !file.is_broken()))
}
