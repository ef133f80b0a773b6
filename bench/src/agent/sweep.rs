//! One sweep of 500 cgroups by the agent's sampler, beside other ways to read the same files.

use std::{
    fs::File,
    hint::black_box,
    io::{BufRead, BufReader, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use headroom_agent::{Access, Root, Sampler, Scope, TICK};
use headroom_model::{Bytes, Millicores};
use headroom_testkit::{
    Report, Samples,
    process::{Process, program},
};

use super::{
    cgroup::Cgroup,
    folder::{self, Usage},
};

const CGROUPS: usize = 500;
const WARM_UP: usize = 5;
/// Half a minute of the agent's time. Its rescan and summaries, once a minute, do allocate.
const ROUNDS: usize = 100;
/// What the agent follows of a running container at every sample. It skips the last while the root
/// shows no memory stall, as here.
const FILES: [&str; 4] = ["cpu.stat", "cpu.pressure", "memory.current", "memory.pressure"];

type Reader<'a> = &'a mut dyn FnMut() -> Result<Duration>;

pub(crate) fn of_cgroups() -> Result<Report> {
    let mut parent = Cgroup::new("headroom-bench")?;
    let [in_folders, _] = compare_in_folders()?;
    for name in names() {
        let cgroup = parent.add_child(&name)?.limit_cpu(Millicores(1000))?;
        cgroup.limit_memory(Bytes::mib(512), None)?.run(Path::new("cat"), "", Stdio::piped())?;
    }
    let dirs: Vec<_> = parent.children.iter().map(Cgroup::dir).collect();
    let mut agent = TimedSampler::watching(&parent.dir())?;
    let mut command = Command::new(program("cgroupfs-sweep"));
    let mut baseline =
        Process::spawn(command.args(&dirs).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut requests = baseline.child.stdin.take().context("the baseline has no input")?;
    let mut answers =
        BufReader::new(baseline.child.stdout.take().context("it has no output")?).lines();
    let mut by_crate = move || {
        requests.write_all(b"\n")?;
        Ok(Duration::from_nanos(answers.next().context("the baseline has ended")??.parse()?))
    };
    let (mut by_loop, mut by_less) = (bare_loop(&dirs, &FILES)?, bare_loop(&dirs, &FILES[..3])?);
    let readers: [Reader; 4] = [&mut || agent.sweep(), &mut by_loop, &mut by_less, &mut by_crate];
    let [ours, bare, less, theirs] =
        compare(readers, || parent.children.iter_mut().try_for_each(Cgroup::wake))?;

    let mut report = Report::default();
    report.row("the agent", &ours);
    report.row("a bare pread loop", &bare);
    report.row("that loop without memory.pressure", &less);
    report.row("the cgroupfs crate", &theirs);
    report.row("the agent, over plain folders", &in_folders);
    let times = ours.median() / bare.median();
    report.target("within 1.2 times the loop", times <= 1.2, format_args!("{times:.2} times"));
    let times = ours.median() / less.median();
    report.note(format_args!(
        "it takes {times:.2} times as long as the loop that skips what it does"
    ));
    let [times, most] = [&ours, &bare].map(|other| theirs.median() / other.median());
    let measured = format_args!("{times:.2} times; the loop is {most:.2} times");
    report.target("2 times faster than the crate", times >= 2.0, measured);
    let count = agent.allocations;
    report.target("no allocation", count == 0, format_args!("{count} in {ROUNDS} sweeps"));
    let times = ours.median() / in_folders.median();
    report.note(format_args!("real cgroups cost the agent {times:.2} times what folders do"));
    Ok(report)
}

pub(crate) fn of_folders() -> Result<Report> {
    let [ours, bare] = compare_in_folders()?;
    let mut report = Report::default();
    report.row("the agent", &ours);
    report.row("a bare pread loop", &bare);
    report.note("plain folders leave out the kernel's cost of writing the files' text");
    Ok(report)
}

fn compare_in_folders() -> Result<[Samples; 2]> {
    let root = folder::root();
    let dirs: Vec<_> = names().map(|name| root.path().join(name)).collect();
    dirs.iter().try_for_each(|dir| folder::create(dir))?;
    let mut agent = TimedSampler::watching(root.path())?;
    let mut usages = dirs.iter().map(|dir| Usage::of(dir)).collect::<Result<Vec<_>>>()?;
    let wake = || usages.iter_mut().try_for_each(|usage| usage.add(1000));
    compare([&mut || agent.sweep(), &mut bare_loop(&dirs, &FILES)?], wake)
}

/// Services and not pods, so that the node's own agent passes them by.
fn names() -> impl Iterator<Item = String> {
    (0..CGROUPS).map(|number| format!("{number:03}.service"))
}

/// Times the readers in turn. Each finds cgroups that have run since they were last read.
fn compare<const N: usize>(
    mut readers: [Reader; N],
    mut wake: impl FnMut() -> Result<()>,
) -> Result<[Samples; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..WARM_UP + ROUNDS {
        for (sweep, times) in readers.iter_mut().zip(&mut times) {
            wake()?;
            times.push(sweep()?);
        }
    }
    Ok(times.map(|times| Samples::millis(times.into_iter().skip(WARM_UP))))
}

/// Reads, and parses nothing.
fn bare_loop(dirs: &[PathBuf], names: &[&str]) -> Result<impl FnMut() -> Result<Duration> + use<>> {
    let paths = dirs.iter().flat_map(|dir| names.iter().map(|name| dir.join(name)));
    let files = paths.map(File::open).collect::<Result<Vec<_>, _>>()?;
    let mut buffer = [0; 4096];
    Ok(move || {
        let began = Instant::now();
        for file in &files {
            black_box(file.read_at(&mut buffer, 0)?);
        }
        Ok(began.elapsed())
    })
}

struct TimedSampler {
    sampler: Sampler<()>,
    now: Instant,
    sweeps: usize,
    allocations: u64,
}

impl TimedSampler {
    fn watching(root: &Path) -> Result<Self> {
        let now = Instant::now();
        let sampler = Sampler::new(&Root::open(root)?, Scope::Host, (), Access::default(), now)?;
        let found = sampler.containers(now).len();
        ensure!(found == CGROUPS, "the agent found {found} cgroups");
        Ok(Self { sampler, now, sweeps: 0, allocations: 0 })
    }

    /// After three ticks, every cgroup is due.
    fn sweep(&mut self) -> Result<Duration> {
        self.now += 3 * TICK;
        let (began, mut outcome) = (Instant::now(), Ok(()));
        let counted = allocation_counter::measure(|| outcome = self.sampler.step(self.now));
        let took = began.elapsed();
        self.sweeps += 1;
        if self.sweeps > WARM_UP {
            self.allocations += counted.count_total;
        }
        Ok(outcome.map(|()| took)?)
    }
}
