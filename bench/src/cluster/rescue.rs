//! Containers that grow to one and a half times their memory limit, and how many live.

use std::time::Duration;

use anyhow::Result;
use headroom_model::{Amount, Bytes};
use headroom_testkit::{Report, Samples};
use headroom_tests::{env::TestEnv, install, pod::Pod, policy::Policy, workload::container};
use serde_json::json;

use super::pods;
use crate::Options;

const LIMITS_MIB: [u64; 5] = [128, 160, 256, 384, 1024];
/// Shares of the limit. The first is short of any brake.
const FROM: f64 = 0.7;
const TO: f64 = 1.5;
/// 5% of the limit a second.
const SLOWLY: Duration = Duration::from_secs(16);
const PATTERNS: [(u8, Duration); 4] =
    [(4, Duration::ZERO), (1, SLOWLY), (1, Duration::ZERO), (4, SLOWLY)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Help {
    Brake,
    NoBrake,
    NoHeadroom,
}

#[derive(Clone, Copy, derive_more::Display)]
#[display("{}-{}mi-{threads}-threads", if self.is_slow() { "slow" } else { "sudden" }, limit.0 >> 20)]
struct Run {
    limit: Bytes,
    threads: u8,
    over: Duration,
}

pub(crate) fn run(options: &Options) -> Result<Report> {
    let patterns = &PATTERNS[..options.tries(PATTERNS.len())];
    let mut report = Report::default();
    for help in [Help::Brake, Help::NoBrake, Help::NoHeadroom] {
        let outcomes = TestEnv::in_lab(|env| {
            let measure = || measure_all(env, patterns, help);
            if help == Help::Brake {
                install::with_brake(&env.kubectl, &env.registry, measure)
            } else {
                measure()
            }
        })?;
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
            let is_met = (of_slow.len() + of_sudden.len()) * 20 >= outcomes.len() * 19;
            report.target("19 of every 20 with no restart", is_met, score);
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
fn measure_all(
    env: &TestEnv,
    patterns: &[(u8, Duration)],
    help: Help,
) -> Result<Vec<(Run, Option<Duration>)>> {
    let runs = patterns.iter().flat_map(|&(threads, over)| {
        LIMITS_MIB.map(|limit| Run { limit: Bytes::mib(limit), threads, over })
    });
    runs.map(|run| {
        let took = run.measure(env, &run.prepare(env, help)?)?;
        let outcome = if took.is_some() { "lived" } else { "was killed" };
        env.log(format!("{help:?}: {run} {outcome}"));
        Ok((run, took))
    })
    .collect()
}

impl Run {
    fn is_slow(self) -> bool {
        !self.over.is_zero()
    }

    fn prepare(self, env: &TestEnv, help: Help) -> Result<Pod> {
        let name = self.to_string();
        if help != Help::NoHeadroom {
            let policy = Policy::new("Auto").growing_on("memoryPressure").growing_on("oomKill");
            let policy =
                if help == Help::Brake { policy.with("guard.brake", true) } else { policy };
            env.kubectl.apply(&policy.manifest_for(&name))?;
        }
        let resources = json!({"requests": {"memory": "16Mi"}, "limits": {"memory": self.limit}});
        let app = container("app", &env.image, &["--serve".into()], &resources);
        let started = pods::deploy(env, &name, 1, app)?;
        let pod = env.pod(started.first().map_or("", |pod| &pod.name));
        if help == Help::Brake {
            pod.brake_is_set_under(self.limit)?;
        }
        Ok(pod)
    }

    fn measure(self, env: &TestEnv, pod: &Pod) -> Result<Option<Duration>> {
        let took = match pod.grow(self.limit.scale(FROM), 1, Duration::ZERO)? {
            Some(_) => pod.grow(self.limit.scale(TO - FROM), self.threads, self.over)?,
            None => None,
        };
        // It is gone well before the next has started.
        env.kubectl.run(&["delete", "deployment", &self.to_string(), "--wait=false"])?;
        Ok(took)
    }
}
