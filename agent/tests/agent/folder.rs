//! A cgroup whose files the test writes.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

pub(crate) const UID: &str = "7c1d9e40-52ab-4f6e-8d03-b9a6c4e21f58";
pub(crate) const MIB: u64 = 1 << 20;

pub(crate) fn id(number: u32) -> String {
    format!("{number:064x}")
}

pub(crate) fn root() -> TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("cgroup.controllers"), "cpuset cpu io memory pids\n").unwrap();
    root
}

#[derive(Default)]
pub(crate) struct Group {
    pub dir: PathBuf,
    usage_ms: u64,
    periods: u64,
    throttled_periods: u64,
    throttled_ms: u64,
    waited_ms: u64,
    memory_stalled_ms: u64,
}

impl Group {
    pub(crate) fn create(parent: &Path, name: &str) -> Self {
        let mut group = Self { dir: parent.join(name), ..Self::default() };
        fs::create_dir_all(&group.dir).unwrap();
        group.write("cpu.max", "max 100000");
        group.write("cpu.weight", "100");
        group.write("memory.max", "max");
        group.write("memory.high", "max");
        group.run(0, 0, 0);
        group.stall_on_memory(0);
        group.hold(10, 0, 0);
        group.count_kills(0, 0, 0);
        group
    }

    pub(crate) fn pod(root: &Path) -> Self {
        Self::create(root, &format!("kubepods/burstable/pod{UID}"))
    }

    pub(crate) fn container(&self, number: u32) -> Self {
        Self::create(&self.dir, &id(number))
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        fs::write(self.dir.join(file), format!("{text}\n")).unwrap();
    }

    /// Waits for the brake to stand at this many MiB, or to be off.
    pub(crate) fn brake_becomes(&self, mib: Option<u64>) {
        let wanted = mib.map_or("max".into(), |mib| (mib * MIB + procfs::page_size()).to_string());
        let deadline = Instant::now() + Duration::from_mins(1);
        while self.read("memory.high") != wanted {
            assert!(Instant::now() < deadline, "memory.high stays {}", self.read("memory.high"));
            thread::sleep(Duration::from_millis(2));
        }
    }

    pub(crate) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap().trim().into()
    }

    /// One scheduler period, in milliseconds.
    pub(crate) fn run(&mut self, used: u64, throttled: u64, waited: u64) {
        self.usage_ms += used;
        self.periods += 1;
        self.throttled_periods += u64::from(throttled > 0);
        self.throttled_ms += throttled;
        self.waited_ms += waited;
        let Self { usage_ms, periods, throttled_periods, throttled_ms, .. } = *self;
        let stat = format!(
            "usage_usec {usage_ms}000\nnr_periods {periods}\nnr_throttled {throttled_periods}\nthrottled_usec {throttled_ms}000"
        );
        self.write("cpu.stat", &stat);
        self.write("cpu.pressure", &pressure(self.waited_ms));
    }

    pub(crate) fn stall_on_memory(&mut self, millis: u64) {
        self.memory_stalled_ms += millis;
        self.write("memory.pressure", &pressure(self.memory_stalled_ms));
    }

    pub(crate) fn hold(&self, anon_mib: u64, cache_mib: u64, refaults: u64) {
        let (anon, cache) = (anon_mib * MIB, cache_mib * MIB);
        self.write("memory.current", &(anon + cache).to_string());
        let stat = format!(
            "active_anon {anon}\nfile {cache}\nshmem 0\ninactive_file {cache}\nworkingset_refault_file {refaults}"
        );
        self.write("memory.stat", &stat);
    }

    pub(crate) fn count_kills(&self, oom: u64, kills: u64, groups: u64) {
        let events = format!("max 77\noom {oom}\noom_kill {kills}\noom_group_kill {groups}");
        self.write("memory.events", &events);
    }

    /// How often its own limit was hit.
    pub(crate) fn count_hits(&self, oom: u64) {
        self.write("memory.events.local", &format!("oom {oom}\noom_kill 0"));
    }

    pub(crate) fn remove(self) {
        fs::remove_dir_all(self.dir).unwrap();
    }
}

fn pressure(millis: u64) -> String {
    format!("some avg10=0.00 avg60=0.00 avg300=0.00 total={millis}000")
}
