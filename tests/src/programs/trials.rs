//! Real programs under Auto with cuts allowed, and with only the time scales shortened.
//! The benchmark prints what these find, and the slow suite holds them to it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use headroom_model::{Amount, Bytes, Size};
use headroom_testkit::{Report, wait::in_parallel};

use super::{GENEROUS, Load, Program, Running, size};
use crate::{
    env::TestEnv,
    node,
    policy::{Policy, SHORT_WINDOW},
};

/// Longer than a cooldown and a trial together.
const QUIET: Duration = Duration::from_secs(40);
const LONGEST: Duration = Duration::from_mins(6);
const MEASURED: Duration = Duration::from_secs(30);

fn managed<'a>(
    env: &'a TestEnv,
    name: &'static str,
    program: Program,
    size: Size,
) -> Result<Running<'a>> {
    Running::start(env, name, program, size, Some(&Policy::cutting_in_minutes()))
}

/// Loads them until a whole window has passed and their memory has stopped moving.
/// CPU follows the noise of an emulated node, and never quite does.
pub(super) fn settle(all: &mut [Running]) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < SHORT_WINDOW
        || (began.elapsed() < LONGEST && all.iter().any(|app| app.memory_resized.elapsed() < QUIET))
    {
        in_parallel(&mut *all, Running::load)?;
    }
    Ok(())
}

/// The requests a second that each serves, side by side.
pub(super) fn throughputs(all: &mut [Running]) -> Result<Vec<f64>> {
    in_parallel(all, |app| {
        let before = app.served;
        app.load_for(MEASURED)?;
        Ok((app.served - before) as f64 / MEASURED.as_secs_f64())
    })
}

pub(super) fn compare_throughput(report: &mut Report, what: &str, rate: f64, alone: f64) {
    let share = 100.0 * rate / alone;
    let target = format!("{what}: 95% of the throughput of the program left alone");
    report.target(
        target,
        share >= 95.0,
        format_args!("{share:.1}%: {rate:.1} and {alone:.1} a second"),
    );
}

/// Too generous and too tight, beside the same program left alone. Gives the throughputs apart,
/// since they are timings, which no test may judge.
pub fn from_both_sides(env: &TestEnv, program: Program) -> Result<[Report; 2]> {
    let starts = [("alone", GENEROUS), ("generous", GENEROUS), ("tight", program.tight)];
    let mut all = in_parallel(starts, |(name, size)| {
        let policy = (name != "alone").then(Policy::cutting_in_minutes);
        Running::start(env, name, program, size, policy.as_ref())
    })?;
    settle(&mut all)?;
    let served = throughputs(&mut all)?;

    let [mut findings, mut timings] = <[Report; 2]>::default();
    let settled = in_parallel(&mut all[1..], |app| {
        let size = app.size;
        app.has_settled = true;
        let runtime = app.status()?["recommendations"][0]["runtime"].as_str().map(str::to_owned);
        app.restart_container()?;
        app.load()?;
        app.replace_pod()?;
        app.load_for(MEASURED)?;
        Ok((size, runtime))
    })?;
    for ((app, (size, runtime)), rate) in all[1..].iter().zip(settled).zip(&served[1..]) {
        let Running { name, original, restarts_caused: caused, restarts, .. } = *app;
        let what = format!("{}, too {name}", program.name);
        let runtime = runtime.map(|seen| format!("; the node sees {seen}")).unwrap_or_default();
        findings.note(format_args!("{what}: {original} became {size}{runtime}"));
        let target = format!("{what}: no restart that Headroom causes");
        findings.target(target, caused == 0, format_args!("{caused}, of {restarts} in all"));
        compare_throughput(&mut timings, &what, *rate, served[0]);
    }
    Ok([findings, timings])
}

/// nginx goes through 600Mi of files under a limit of 64Mi. Gives the comparison with its working
/// set apart, since only the classic LRU counts such files in the working set.
pub fn streaming(env: &TestEnv, lru: Lru) -> Result<[Report; 2]> {
    const REQUEST_MIB: u64 = 48;
    let program = Program::NGINX.with("1200 512", Load::Stream { files: 1200 }, 16);
    let (size, working_set) = lru.during(|| {
        let mut nginx = [managed(env, "nginx", program, size([200, 2000], [REQUEST_MIB, 64]))?];
        settle(&mut nginx)?;
        let ([nginx], mut working_set) = (&mut nginx, Bytes(0));
        for _ in 0..3 {
            nginx.load()?;
            working_set = working_set.max(MemoryStat::of(nginx)?.working_set()?);
        }
        Ok((nginx.size, working_set))
    })?;
    let request = size.memory.request.context("it has no request")?;
    // With the default overhead, and no margin for its swings.
    let asked = working_set.scale(1.12).approximate();
    let bounds =
        [("the user's", Bytes::mib(REQUEST_MIB)), ("what its working set asks for", asked)];
    Ok(bounds.map(|(what, bound)| {
        let mut report = Report::default();
        report.target(
            format!("nginx streaming files, {lru:?} LRU: a request of at most half of {what}"),
            request <= bound.scale(0.5),
            format_args!("{request} of {bound}; it has {size}"),
        );
        report
    }))
}

/// PostgreSQL reads all over 130Mi of rows under a limit of 80Mi.
pub fn hot_data(env: &TestEnv) -> Result<Report> {
    let program =
        Program::POSTGRESQL.with("-c shared_buffers=16MB", Load::Ranges { percent: 100 }, 100);
    let mut postgres = [managed(env, "hot", program, size([400, 2000], [64, 80]))?];
    settle(&mut postgres)?;
    let [postgres] = &mut postgres;
    let before = MemoryStat::of(postgres)?.get("workingset_refault_file")?;
    postgres.load_for(MEASURED)?;
    let stat = MemoryStat::of(postgres)?;
    let pages = (stat.get("workingset_refault_file")? - before).0 / MEASURED.as_secs();
    let (held, limit) = (stat.get("current")?, postgres.size.memory.limit.context("no limit")?);

    let mut report = Report::default();
    let what = "PostgreSQL whose hot data does not fit";
    report.note(format_args!("{what}: {} became {}", postgres.original, postgres.size));
    // The load reads 2,000 pages of 8Ki a second.
    let measured = format_args!("{pages} pages a second");
    report.target(format!("{what}: its refaults stop"), pages < 40, measured);
    let measured = format_args!("a limit of {limit} for the {} that it holds", held.approximate());
    let target = format!("{what}: it is raised by no step more");
    report.target(target, limit <= held.scale(1.5), measured);
    Ok(report)
}

/// Redis is given twenty times as much to keep, until that has raised its memory request.
pub fn spike(env: &TestEnv) -> Result<Report> {
    let writes =
        |rate| Program::REDIS.with("", Load::Writes { bytes: 48 << 10, seconds: 15 }, rate);
    let mut redis = managed(env, "spike", writes(5), size([400, 2000], [32, 256]))?;
    redis.program = writes(100);
    redis.load_until("the spike to raise its memory request", |redis| {
        ensure!(redis.size.memory.request > redis.original.memory.request, "it has {}", redis.size);
        Ok(())
    })?;
    let raised = redis.size;
    redis.program = writes(5);
    redis.load_for(SHORT_WINDOW + MEASURED)?;
    let mut redis = [redis];
    settle(&mut redis)?;
    let [Running { original, size, restarts, .. }] = redis;

    let mut report = Report::default();
    let is_back =
        size.cpu.request <= original.cpu.request && size.memory.request <= original.memory.request;
    let measured = format_args!("{original}, then {raised}, then {size}, with {restarts} restarts");
    let target = "Redis after a spike and a calm: requests at or under the user's";
    report.target(target, is_back, measured);
    Ok(report)
}

/// How the node's kernel ages page cache.
#[derive(Clone, Copy, Debug)]
pub enum Lru {
    Classic,
    MultiGenerational,
}

impl Lru {
    pub fn during<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        const SWITCH: &str = "/sys/kernel/mm/lru_gen/enabled";
        let wanted = if matches!(self, Self::Classic) { 'n' } else { 'y' };
        let was = node::shell(&format!("cat {SWITCH} && echo {wanted} >{SWITCH}"))?;
        let outcome = work();
        node::shell(&format!("echo {was} >{SWITCH}")).and(outcome)
    }
}

/// A container's `memory.stat`, with `memory.current` as one more key.
pub(crate) struct MemoryStat(String);

impl MemoryStat {
    pub(crate) fn of(running: &Running) -> Result<Self> {
        let cgroup = running.pod.cgroup()?;
        node::shell(&format!("cd {cgroup} && cat memory.stat && echo current $(<memory.current)"))
            .map(Self)
    }

    pub(crate) fn working_set(&self) -> Result<Bytes> {
        Ok(self.get("current")? - self.get("inactive_file")?)
    }

    pub(crate) fn get(&self, key: &str) -> Result<Bytes> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        Ok(Bytes(value.with_context(|| format!("memory.stat has no {key}"))?.parse()?))
    }
}
