//! Containers that grow to one and a half times their memory limit, and how many live.

use std::{fmt, time::Duration};

use anyhow::Result;
use headroom_model::{Amount, Bytes};
use serde_json::json;

use super::{Bench, Report, Samples};
use crate::{install, pod::Pod, policy::Policy, stage::Stage, workload::container};

const LIMITS_MIB: [u64; 5] = [128, 160, 256, 384, 1024];
/// Shares of the limit. The first is short of any brake.
const FROM: f64 = 0.7;
const TO: f64 = 1.5;
/// 5% of the limit a second.
const SLOWLY: Duration = Duration::from_secs(16);
const MANNERS: [(u8, Duration); 4] =
    [(4, Duration::ZERO), (1, SLOWLY), (1, Duration::ZERO), (4, SLOWLY)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Help {
    Brake,
    NoBrake,
    NoHeadroom,
}

#[derive(Clone, Copy)]
struct Run {
    limit: Bytes,
    threads: u8,
    over: Duration,
}

pub(super) fn run(bench: &Bench) -> Result<Report> {
    let manners = &MANNERS[..bench.tries(MANNERS.len())];
    let mut report = Report::default();
    for help in [Help::Brake, Help::NoBrake, Help::NoHeadroom] {
        let play = || bench.on_stage(|stage| play_all(stage, manners, help));
        let outcomes = match help {
            Help::Brake => {
                install::with_brake(&bench.kubectl, &install::Registry::default(), play)?
            }
            Help::NoBrake | Help::NoHeadroom => play()?,
        };
        let (slow, sudden): (Vec<_>, Vec<_>) = outcomes.iter().partition(|(run, _)| run.is_slow());
        let lived = |runs: &[&(Run, Option<Duration>)]| {
            runs.iter().filter_map(|(_, took)| *took).collect::<Vec<_>>()
        };
        let (of_slow, of_sudden) = (lived(&slow), lived(&sudden));
        let score = format!(
            "{help:?}: {} of {} slow and {} of {} sudden runs lived",
            of_slow.len(),
            slow.len(),
            of_sudden.len(),
            sudden.len()
        );
        if help == Help::Brake {
            report.target("19 of 20 with no restart", of_slow.len() + of_sudden.len() >= 19, score);
            report.row("a sudden allocation, its hold included", &Samples::millis(of_sudden));
        } else {
            report.note(score);
        }
        for (run, _) in outcomes.iter().filter(|(run, took)| {
            took.is_none() && (help == Help::Brake || help == Help::NoBrake && run.is_slow())
        }) {
            report.note(format_args!("{help:?}: {run} was killed"));
        }
    }
    Ok(report)
}

/// Each run with how long its growth took, or `None` if it was killed. They go one at a time: side
/// by side they starve an emulated node's kubelet, which then takes a minute over a resize.
fn play_all(
    stage: &Stage,
    manners: &[(u8, Duration)],
    help: Help,
) -> Result<Vec<(Run, Option<Duration>)>> {
    let runs = manners.iter().flat_map(|&(threads, over)| {
        LIMITS_MIB.map(|limit| Run { limit: Bytes::mib(limit), threads, over })
    });
    runs.map(|run| {
        let took = run.play(stage, &run.prepare(stage, help)?)?;
        stage.say(format_args!(
            "{help:?}: {run} {}",
            if took.is_some() { "lived" } else { "was killed" }
        ));
        Ok((run, took))
    })
    .collect()
}

impl Run {
    fn is_slow(self) -> bool {
        !self.over.is_zero()
    }

    fn prepare(self, stage: &Stage, help: Help) -> Result<Pod> {
        let name = self.to_string();
        if help != Help::NoHeadroom {
            let policy = Policy::new("Auto").growing_on("memoryPressure").growing_on("oomKill");
            let policy = if help == Help::Brake { policy.braking() } else { policy };
            stage.kubectl.apply(&policy.manifest_for(&name))?;
        }
        let resources = json!({"requests": {"memory": "16Mi"}, "limits": {"memory": self.limit}});
        let app = container("app", &stage.image, &["--serve".into()], &resources);
        let started = stage.cast(&name, 1, &[app])?;
        let pod = stage.pod(started.first().map_or("", |actor| &actor.name));
        if help == Help::Brake {
            pod.brake_is_set_under(self.limit)?;
        }
        Ok(pod)
    }

    fn play(self, stage: &Stage, pod: &Pod) -> Result<Option<Duration>> {
        let took = match pod.grow(self.limit.scale(FROM), 1, Duration::ZERO)? {
            Some(_) => pod.grow(self.limit.scale(TO - FROM), self.threads, self.over)?,
            None => None,
        };
        // It is gone well before the next has started.
        stage.kubectl.run(&["delete", "deployment", &self.to_string(), "--wait=false"])?;
        Ok(took)
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pace = if self.is_slow() { "slow" } else { "sudden" };
        write!(f, "{pace}-{}mi-{}-threads", self.limit.0 >> 20, self.threads)
    }
}
