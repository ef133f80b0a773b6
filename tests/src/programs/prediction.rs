//! The throttling that the dashboard predicts for a CPU limit, beside what the kernel then counts.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use headroom_api::WorkloadSizingStatus;
use headroom_model::{Millicores, Ratio, Timestamp};
use headroom_sizing::profile::Profile;
use serde_json::json;

use super::{Program, Running, size};
use crate::{
    env::TestEnv,
    node,
    policy::{Policy, SHORT_WINDOW},
    workload::APP,
};

/// It tries the lowest limit for which each of these percentages is predicted.
const AIMS: [u8; 4] = [1, 10, 30, 60];
const WARM_UP: Duration = Duration::from_secs(20);
const LEAST_KNOWN: Duration = Duration::from_mins(1);
const COUNTED_FOR: Duration = Duration::from_secs(30);
const PERIOD: Duration = Duration::from_millis(100);

/// Returns each limit with the share of periods that was predicted, and the one that was counted.
pub fn at_several_limits(env: &TestEnv, program: Program) -> Result<Vec<(Millicores, [Ratio; 2])>> {
    let mut running = Running::start(env, APP, program, size([1, 2000], [512, 1024]), None)?;
    running.load_for(WARM_UP)?;
    env.apply_policy(&Policy::new("Recommend").in_minutes())?;
    let (profile, at) = running.load_until("a checkpoint", stored_profile)?;
    let predict = |limit| profile.throttled_at(limit, SHORT_WINDOW, at);

    let each = AIMS.map(Ratio::percent).into_iter().map(|aim| {
        let fits = |&limit: &Millicores| predict(limit).is_some_and(|share| share <= aim);
        let limit = (10..2000).map(Millicores).find(fits).context("no limit is high enough")?;
        let shares = [predict(limit).unwrap_or_default(), count(env, &mut running, limit)?];
        env.log(format!("at {limit}, {} was predicted and {} counted", shares[0], shares[1]));
        Ok((limit, shares))
    });
    each.collect()
}

fn stored_profile(running: &Running<'_>) -> Result<(Profile, Timestamp)> {
    let mut status: WorkloadSizingStatus = serde_json::from_value(running.status()?)?;
    let profile =
        Profile::restore(&status.checkpoints.take().pop_first().context("there is none")?.1)?;
    let (first, at) =
        profile.cpu_timeline().first().copied().zip(profile.last_seen()).context("it is empty")?;
    ensure!(at.since(first.from) >= LEAST_KNOWN, "it is too short");
    Ok((profile, at))
}

fn count(env: &TestEnv, running: &mut Running<'_>, limit: Millicores) -> Result<Ratio> {
    let patch =
        json!({"spec": {"containers": [{"name": APP, "resources": {"limits": {"cpu": limit}}}]}});
    env.kubectl.run(&[
        "patch",
        "pod",
        &running.pod.name,
        "--subresource=resize",
        &format!("--patch={patch}"),
    ])?;
    let cgroup = running.pod.cgroup()?;
    // Some runtimes round a quota up to whole milliseconds.
    running.load_until("the new quota", |_| {
        let quota = node::shell(&format!("cut -d' ' -f1 {cgroup}/cpu.max"))?.parse::<u64>()?;
        ensure!((quota / 100).abs_diff(limit.0) < 10, "it is {quota}");
        Ok(())
    })?;
    let read = || {
        let periods = node::shell(&format!("sed -n 's/^nr_throttled //p' {cgroup}/cpu.stat"))?;
        anyhow::Ok((periods.parse::<u32>()?, Instant::now()))
    };
    let (before, began) = read()?;
    running.load_for(COUNTED_FOR)?;
    let (after, ended) = read()?;
    let [throttled, all] =
        [PERIOD * (after - before), ended - began].map(|it| it.as_millis() as u64);
    Ratio::of(throttled, all).context("no time has passed")
}
