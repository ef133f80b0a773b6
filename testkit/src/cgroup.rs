//! Plain folders that stand in for cgroups, whose files a test writes.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

pub const UID: &str = "7c1d9e40-52ab-4f6e-8d03-b9a6c4e21f58";
pub const MIB: u64 = 1 << 20;

/// Returns a container's ID.
pub fn id(number: u32) -> String {
    format!("{number:064x}")
}

/// A temporary cgroup root. It lasts as long as any clone of it, or any cgroup in it.
#[derive(Clone)]
pub struct FakeRoot(Arc<TempDir>);

impl Default for FakeRoot {
    fn default() -> Self {
        Self::inside(&std::env::temp_dir())
    }
}

impl FakeRoot {
    pub fn inside(parent: &Path) -> Self {
        let root = Self(Arc::new(tempfile::tempdir_in(parent).unwrap()));
        root.write("cgroup.controllers", "cpuset cpu io memory pids\n");
        root
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Replaces a file, so that no reader sees half of it.
    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.path().join("draft"), text).unwrap();
        fs::rename(self.path().join("draft"), self.path().join(file)).unwrap();
    }

    /// Gives this root's agent its CA bundle and its token, as a kubelet would.
    pub fn mount_credentials(&self, ca: &str, token: &str) {
        self.write("token", token);
        self.write("ca.crt", ca);
    }

    /// Returns a handle, and creates nothing.
    pub fn open(&self, path: impl AsRef<Path>) -> FakeCgroup {
        FakeCgroup { root: self.clone(), dir: self.path().join(path), totals: Totals::default() }
    }

    /// Creates an idle cgroup with no limits.
    pub fn create(&self, path: impl AsRef<Path>) -> FakeCgroup {
        let mut cgroup = self.open(path);
        fs::create_dir_all(&cgroup.dir).unwrap();
        cgroup.write("cpu.max", "max 100000");
        cgroup.write("cpu.weight", "100");
        cgroup.write("memory.max", "max");
        cgroup.write("memory.high", "max");
        cgroup.run(0, 0, 0);
        cgroup.stall_on_memory(0);
        cgroup.hold(10, 0, 0);
        cgroup.count_kills(0, 0, 0);
        cgroup
    }

    /// Creates the cgroup of the pod [`UID`].
    pub fn pod(&self) -> FakeCgroup {
        self.create(format!("kubepods/burstable/pod{UID}"))
    }
}

pub struct FakeCgroup {
    pub root: FakeRoot,
    pub dir: PathBuf,
    totals: Totals,
}

#[derive(Clone, Copy, Default)]
struct Totals {
    usage_ms: u64,
    periods: u64,
    throttled_periods: u64,
    throttled_ms: u64,
    waited_ms: u64,
    memory_stalled_ms: u64,
}

impl FakeCgroup {
    /// Creates a root with one pod.
    pub fn pod() -> Self {
        FakeRoot::default().pod()
    }

    /// Creates a root with one pod, and returns that pod's container number 1.
    pub fn app() -> Self {
        Self::pod().container(1)
    }

    pub fn child(&self, name: &str) -> Self {
        self.root.create(self.dir.join(name))
    }

    pub fn container(&self, number: u32) -> Self {
        self.child(&id(number))
    }

    pub fn limit_cpu(&self, millicores: u64) {
        self.write("cpu.max", &format!("{} 100000", millicores * 100));
    }

    pub fn limit_memory(&self, mib: u64) {
        self.write("memory.max", &(mib * MIB).to_string());
    }

    pub fn write(&self, file: &str, text: &str) {
        fs::write(self.dir.join(file), format!("{text}\n")).unwrap();
    }

    /// Waits for the brake to stand at this many MiB, or to be off.
    pub fn brake_becomes(&self, mib: Option<u64>) {
        let wanted = mib.map_or("max".into(), |mib| (mib * MIB + procfs::page_size()).to_string());
        let deadline = Instant::now() + Duration::from_mins(1);
        while self.read("memory.high") != wanted {
            assert!(Instant::now() < deadline, "memory.high stays {}", self.read("memory.high"));
            thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap().trim().into()
    }

    /// Adds one scheduler period, with its times in milliseconds.
    pub fn run(&mut self, used: u64, throttled: u64, waited: u64) {
        self.totals.usage_ms += used;
        self.totals.periods += 1;
        self.totals.throttled_periods += u64::from(throttled > 0);
        self.totals.throttled_ms += throttled;
        self.totals.waited_ms += waited;
        let Totals { usage_ms, periods, throttled_periods, throttled_ms, .. } = self.totals;
        let stat = format!(
            "usage_usec {usage_ms}000\nnr_periods {periods}\nnr_throttled {throttled_periods}\nthrottled_usec {throttled_ms}000"
        );
        self.write("cpu.stat", &stat);
        self.write("cpu.pressure", &pressure(self.totals.waited_ms));
    }

    pub fn stall_on_memory(&mut self, millis: u64) {
        self.totals.memory_stalled_ms += millis;
        self.write("memory.pressure", &pressure(self.totals.memory_stalled_ms));
    }

    pub fn hold(&self, anon_mib: u64, cache_mib: u64, refaults: u64) {
        let (anon, cache) = (anon_mib * MIB, cache_mib * MIB);
        self.write("memory.current", &(anon + cache).to_string());
        let stat = format!(
            "active_anon {anon}\nfile {cache}\nshmem 0\ninactive_file {cache}\nworkingset_refault_file {refaults}"
        );
        self.write("memory.stat", &stat);
    }

    pub fn count_kills(&self, oom: u64, kills: u64, groups: u64) {
        let events = format!("max 77\noom {oom}\noom_kill {kills}\noom_group_kill {groups}");
        self.write("memory.events", &events);
    }

    /// Sets how often its own limit was hit.
    pub fn count_hits(&self, oom: u64) {
        self.write("memory.events.local", &format!("oom {oom}\noom_kill 0"));
    }

    pub fn remove(self) {
        fs::remove_dir_all(self.dir).unwrap();
    }
}

fn pressure(millis: u64) -> String {
    format!("some avg10=0.00 avg60=0.00 avg300=0.00 total={millis}000")
}
