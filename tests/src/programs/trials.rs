//! Real programs under Auto with cuts allowed, and with only the time scales shortened.
//! The benchmark prints what these find, and the slow suite holds them to it.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use headroom_model::{Amount, Bytes};

use super::{Load, Program, Running, running::side_by_side, size};
use crate::{
    bench::Report,
    node,
    policy::{Policy, SHORT_WINDOW},
    stage::Stage,
};

/// Longer than a cooldown and a trial together.
const QUIET: Duration = Duration::from_secs(40);
const LONGEST: Duration = Duration::from_mins(6);
const MEASURED: Duration = Duration::from_secs(30);

fn governed<'a>(
    stage: &'a Stage,
    name: &'static str,
    program: Program,
    size: headroom_model::Size,
) -> Result<Running<'a>> {
    Running::start(stage, name, program, size, Some(&Policy::cutting_in_minutes()))
}

/// Loads them until a whole window has passed and their memory has stopped moving.
/// CPU follows the moods of an emulated node, and never quite does.
fn settle(all: &mut [Running]) -> Result<()> {
    let began = Instant::now();
    while began.elapsed() < SHORT_WINDOW
        || (began.elapsed() < LONGEST && all.iter().any(|it| it.memory_resized.elapsed() < QUIET))
    {
        side_by_side(&mut *all, Running::load)?;
    }
    Ok(())
}

/// Too generous and too tight, beside the same program left alone. Gives the throughputs apart,
/// since they are timings, which no test may judge.
pub(crate) fn from_both_sides(stage: &Stage, program: Program) -> Result<[Report; 2]> {
    let starts =
        [("alone", program.generous), ("generous", program.generous), ("tight", program.tight)];
    let mut all = side_by_side(starts, |(name, size)| {
        Running::start(
            stage,
            name,
            program,
            size,
            (name != "alone").then(Policy::cutting_in_minutes).as_ref(),
        )
    })?;
    settle(&mut all)?;
    let served = side_by_side(&mut all, |it| {
        let before = it.served;
        it.load_for(MEASURED)?;
        Ok((it.served - before) as f64 / MEASURED.as_secs_f64())
    })?;

    let [mut findings, mut timings] = <[Report; 2]>::default();
    let settled = side_by_side(&mut all[1..], |it| {
        let size = it.size;
        it.has_settled = true;
        let runtime = it.status()?["recommendations"][0]["runtime"].as_str().map(str::to_owned);
        it.restart_container()?;
        it.load()?;
        it.replace_pod()?;
        it.load_for(MEASURED)?;
        Ok((it.name, it.original, size, runtime, it.restarts_caused, it.restarts))
    })?;
    for ((name, original, size, runtime, caused, restarts), rate) in
        settled.into_iter().zip(&served[1..])
    {
        let what = format!("{}, too {name}", program.name);
        let runtime = runtime.map(|it| format!("; the node sees {it}")).unwrap_or_default();
        findings.note(format_args!("{what}: {original} became {size}{runtime}"));
        let target = format!("{what}: no restart that Headroom causes");
        findings.target(&target, caused == 0, format_args!("{caused}, of {restarts} in all"));
        let share = 100.0 * rate / served[0];
        let target = format!("{what}: 95% of the throughput of the program left alone");
        let measured = format_args!("{share:.1}%: {rate:.1} and {:.1} a second", served[0]);
        timings.target(&target, share >= 95.0, measured);
    }
    Ok([findings, timings])
}

/// nginx goes through 600Mi of files under a limit of 64Mi. Gives the comparison with its working
/// set apart, since only the classic LRU counts such files in the working set.
pub(crate) fn streaming(stage: &Stage, lru: Lru) -> Result<[Report; 2]> {
    const REQUEST_MIB: u64 = 48;
    let program = Program::NGINX.with("1200 512", Load::Stream { files: 1200 }, 16);
    let (size, working_set) = lru.during(|| {
        let mut nginx = [governed(stage, "nginx", program, size([200, 2000], [REQUEST_MIB, 64]))?];
        settle(&mut nginx)?;
        let ([nginx], mut working_set) = (&mut nginx, Bytes(0));
        for _ in 0..3 {
            nginx.load()?;
            let stat = MemoryStat::of(nginx)?;
            working_set = working_set.max(stat.get("current")? - stat.get("inactive_file")?);
        }
        Ok((nginx.size, working_set))
    })?;
    let request = size.memory.request.context("it has no request")?;
    // With the default overhead, and no margin for its swings.
    let asked = working_set.scale(1.06).approximate();
    let bounds =
        [("the user's", Bytes::mib(REQUEST_MIB)), ("what its working set asks for", asked)];
    Ok(bounds.map(|(what, bound)| {
        let mut report = Report::default();
        report.target(
            &format!("nginx streaming files, {lru:?} LRU: a request of at most half of {what}"),
            request <= bound.scale(0.5),
            format_args!("{request} of {bound}; it has {size}"),
        );
        report
    }))
}

/// PostgreSQL reads all over 130Mi of rows under a limit of 80Mi.
pub(crate) fn hot_data(stage: &Stage) -> Result<Report> {
    let program = Program::POSTGRESQL.with("-c shared_buffers=16MB", Load::Ranges, 100);
    let mut postgres = [governed(stage, "hot", program, size([400, 2000], [64, 80]))?];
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
    report.target(
        &format!("{what}: its refaults stop"),
        pages < 40,
        format_args!("{pages} pages a second"),
    );
    let measured = format_args!("a limit of {limit} for the {} that it holds", held.approximate());
    report.target(
        &format!("{what}: it is raised by no step more"),
        limit <= held.scale(1.5),
        measured,
    );
    Ok(report)
}

/// Redis is given twenty times as much to keep, until that has raised its memory request.
pub(crate) fn spike(stage: &Stage) -> Result<Report> {
    let writes =
        |rate| Program::REDIS.with("", Load::Writes { bytes: 48 << 10, seconds: 15 }, rate);
    let mut redis = governed(stage, "spike", writes(5), size([400, 2000], [32, 256]))?;
    redis.program = writes(100);
    redis.load_until("the spike to raise its memory request", |it| {
        if it.size.memory.request > it.original.memory.request {
            Ok(())
        } else {
            bail!("it has {}", it.size)
        }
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
    report.target(
        "Redis after a spike and a calm: requests at or under the user's",
        is_back,
        measured,
    );
    Ok(report)
}

/// How the node's kernel ages page cache.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lru {
    Classic,
    MultiGenerational,
}

impl Lru {
    pub(crate) fn during<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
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

    pub(crate) fn get(&self, key: &str) -> Result<Bytes> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        Ok(Bytes(value.with_context(|| format!("memory.stat has no {key}"))?.parse()?))
    }
}
