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
use headroom_agent::{Finding, Root, Sampler, Scope, Sink, TICK};
use headroom_tests::bench::{Report, Samples};

use crate::{
    folder::{self, Usage},
    tenants::{PARENT, Tenants},
};

const CGROUPS: usize = 500;
const WARM_UP: usize = 5;
/// Half a minute of the agent's time. Its rescan and summaries, once a minute, do allocate.
const ROUNDS: usize = 100;
/// What the agent reads of a running container at every sample.
const FILES: [&str; 4] = ["cpu.stat", "cpu.pressure", "memory.pressure", "memory.current"];

type Contender<'a> = &'a mut dyn FnMut() -> Result<Duration>;

pub(crate) fn of_cgroups(rival: &Path) -> Result<Report> {
    // This comes first, since its sampler also raises the limit on descriptors.
    let [in_folders, _] = race_in_folders()?;
    let mut tenants = Tenants::move_in(names())?;
    let mut agent = Agent::watching(Path::new(PARENT))?;
    let mut rival = Command::new(rival)
        .args(&tenants.dirs)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut orders = rival.stdin.take().context("the rival has no input")?;
    let mut answers = BufReader::new(rival.stdout.take().context("it has no output")?).lines();
    let mut by_crate = move || {
        orders.write_all(b"\n")?;
        Ok(Duration::from_nanos(answers.next().context("the rival has ended")??.parse()?))
    };
    let mut by_loop = bare_loop(&tenants.dirs)?;
    let [ours, bare, theirs] =
        race([&mut || agent.sweep(), &mut by_loop, &mut by_crate], || tenants.stir())?;
    drop(by_crate);
    rival.wait()?;

    let mut report = Report::default();
    report.row("the agent", &ours);
    report.row("a bare pread loop", &bare);
    report.row("the cgroupfs crate", &theirs);
    report.row("the agent, over plain folders", &in_folders);
    let times = ours.median() / bare.median();
    report.target("within 1.3 times the loop", times <= 1.3, format_args!("{times:.2} times"));
    let [times, most] = [&ours, &bare].map(|it| theirs.median() / it.median());
    let measured = format_args!("{times:.2} times; the loop is {most:.2} times");
    report.target("2 times faster than the crate", times >= 2.0, measured);
    let count = agent.allocations;
    report.target("no allocation", count == 0, format_args!("{count} in {ROUNDS} sweeps"));
    let times = ours.median() / in_folders.median();
    report.note(format_args!("real cgroups cost the agent {times:.2} times what folders do"));
    Ok(report)
}

pub(crate) fn of_folders() -> Result<Report> {
    let [ours, bare] = race_in_folders()?;
    let mut report = Report::default();
    report.row("the agent", &ours);
    report.row("a bare pread loop", &bare);
    report.note("plain folders leave out the kernel's cost of writing the files' text");
    Ok(report)
}

fn race_in_folders() -> Result<[Samples; 2]> {
    let root = folder::root()?;
    let dirs: Vec<_> = names().map(|name| root.path().join(name)).collect();
    dirs.iter().try_for_each(|dir| folder::create(dir))?;
    let mut agent = Agent::watching(root.path())?;
    let mut usages = dirs.iter().map(|dir| Usage::of(dir)).collect::<Result<Vec<_>>>()?;
    let stir = || usages.iter_mut().try_for_each(|usage| usage.add(1000));
    race([&mut || agent.sweep(), &mut bare_loop(&dirs)?], stir)
}

/// Services and not pods, so that the node's own agent passes them by.
fn names() -> impl Iterator<Item = String> {
    (0..CGROUPS).map(|number| format!("{number:03}.service"))
}

/// They take turns, and each finds cgroups that have run since they were last read.
fn race<const N: usize>(
    mut contenders: [Contender; N],
    mut stir: impl FnMut() -> Result<()>,
) -> Result<[Samples; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..WARM_UP + ROUNDS {
        for (sweep, times) in contenders.iter_mut().zip(&mut times) {
            stir()?;
            times.push(sweep()?);
        }
    }
    Ok(times.map(|times| Samples::millis(times.into_iter().skip(WARM_UP))))
}

/// Reads, and parses nothing.
fn bare_loop(dirs: &[PathBuf]) -> Result<impl FnMut() -> Result<Duration> + use<>> {
    let paths = dirs.iter().flat_map(|dir| FILES.map(|name| dir.join(name)));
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

struct Unheard;

impl Sink for Unheard {
    fn finding(&mut self, _: Finding) {}
}

struct Agent {
    sampler: Sampler<Unheard>,
    now: Instant,
    sweeps: usize,
    allocations: u64,
}

impl Agent {
    fn watching(root: &Path) -> Result<Self> {
        let now = Instant::now();
        let sampler = Sampler::new(&Root::open(root)?, Scope::Host, Unheard, now)?;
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
