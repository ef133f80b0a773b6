//! Plain folders that look like cgroups, with files as long as those of Linux 6.12.

use std::{
    fmt::Write,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::Result;
use headroom_testkit::cgroup::FakeRoot;

const MEMORY_STAT: &str = "anon file kernel kernel_stack pagetables sec_pagetables percpu sock \
    vmalloc shmem zswap zswapped file_mapped file_dirty file_writeback swapcached anon_thp \
    file_thp shmem_thp inactive_anon active_anon inactive_file active_file unevictable \
    slab_reclaimable slab_unreclaimable slab workingset_refault_anon workingset_refault_file \
    workingset_activate_anon workingset_activate_file workingset_restore_anon \
    workingset_restore_file workingset_nodereclaim pgdemote_kswapd pgdemote_direct \
    pgdemote_khugepaged pgpromote_success pgscan pgsteal pgscan_kswapd pgscan_direct \
    pgscan_khugepaged pgsteal_kswapd pgsteal_direct pgsteal_khugepaged pgfault pgmajfault \
    pgrefill pgactivate pgdeactivate pglazyfree pglazyfreed swpin_zero swpout_zero zswpin zswpout \
    zswpwb thp_fault_alloc thp_collapse_alloc thp_swpout thp_swpout_fallback numa_pages_migrated \
    numa_pte_updates numa_hint_faults";
const EVENTS: &str = "low 0\nhigh 0\nmax 0\noom 0\noom_kill 0\noom_group_kill 0\n";
const PRESSURE: &str = "some avg10=0.12 avg60=0.08 avg300=0.02 total=48151623\n\
                        full avg10=0.04 avg60=0.01 avg300=0.00 total=16180339\n";

/// Returns a root in memory, so that no disk is timed.
pub(crate) fn root() -> FakeRoot {
    let root = FakeRoot::inside(Path::new("/dev/shm"));
    root.write("memory.pressure", PRESSURE);
    root
}

pub(crate) fn create(dir: &Path) -> Result<()> {
    let mut stat = String::new();
    MEMORY_STAT.split(' ').try_for_each(|key| writeln!(stat, "{key} 1048576"))?;
    fs::create_dir_all(dir)?;
    for (name, text) in [
        ("cpu.max", "100000 100000\n"),
        ("cpu.weight", "100\n"),
        ("cpu.stat", &cpu_stat(0)),
        ("cpu.pressure", PRESSURE),
        ("memory.max", "536870912\n"),
        ("memory.high", "max\n"),
        ("memory.current", "134217728\n"),
        ("memory.stat", &stat),
        ("memory.pressure", PRESSURE),
        ("io.pressure", PRESSURE),
        ("memory.events", EVENTS),
        ("memory.events.local", EVENTS),
    ] {
        fs::write(dir.join(name), text)?;
    }
    Ok(())
}

/// A folder's `cpu.stat`. It is written in place and never closed, which inotify would report.
pub(crate) struct Usage {
    file: File,
    usec: u64,
}

impl Usage {
    pub(crate) fn of(dir: &Path) -> Result<Self> {
        Ok(Self { file: File::options().write(true).open(dir.join("cpu.stat"))?, usec: 0 })
    }

    pub(crate) fn add(&mut self, usec: u64) -> Result<()> {
        self.usec += usec;
        Ok(self.file.write_all_at(cpu_stat(self.usec).as_bytes(), 0)?)
    }
}

fn cpu_stat(more_usec: u64) -> String {
    let usage = 1_000_000_000 + more_usec;
    format!(
        "usage_usec {usage}\nuser_usec 700000000\nsystem_usec 300000000\nnice_usec 0\n\
         core_sched.force_idle_usec 0\nnr_periods 86400\nnr_throttled 12\nthrottled_usec 345678\n\
         nr_bursts 0\nburst_usec 0\n"
    )
}
