//! Programs that have read all their files and then use a sixth of them, under the cache probe.

use std::time::Duration;

use anyhow::{Context, Result};
use headroom_model::Amount;
use headroom_testkit::{Report, wait::in_parallel};

use super::{
    Load, Program, Running, size,
    trials::{Lru, MemoryStat, compare_throughput, settle, throughputs},
};
use crate::{env::TestEnv, install, kubectl::text, policy::Policy};

/// Long enough for every file to be read twice, which makes its pages active.
const WARM_UP: Duration = Duration::from_secs(40);
/// Long enough for the probe's steps to reach the files in use.
const PROBING: Duration = Duration::from_mins(3);

/// A program under the load that reads everything, and the load that follows.
#[derive(Clone, Copy)]
pub struct Case(Program, Load);

impl Case {
    pub const NGINX: Self = Self(
        Program::NGINX.with("600 256", Load::Stream { files: 600 }, 40),
        Load::Stream { files: 100 },
    );
    pub const POSTGRESQL: Self = Self(
        Program::POSTGRESQL.with("-c shared_buffers=16MB", Load::Ranges { percent: 100 }, 60),
        Load::Ranges { percent: 16 },
    );

    /// Runs it beside one that is left alone, and gives the throughputs apart. Only the classic
    /// LRU keeps files that are no longer read in the working set.
    pub fn run(self, env: &TestEnv) -> Result<[Report; 2]> {
        install::with_brake(&env.kubectl, &env.registry, || {
            Lru::Classic.during(|| self.measure(env))
        })
    }

    fn measure(self, env: &TestEnv) -> Result<[Report; 2]> {
        let Self(program, later) = self;
        let mut both = in_parallel(["alone", "probed"], |name| {
            let mut app = Running::start(env, name, program, size([400, 2000], [256, 1024]), None)?;
            app.load_for(WARM_UP)?;
            app.program.load = later;
            Ok(app)
        })?;
        let memory = serde_json::json!({"allowDecrease": true, "probeCache": true});
        let policy = Policy::with_defaults("Auto").in_minutes().with("memory", memory);
        env.kubectl.apply(&policy.manifest_for(both[1].name))?;
        in_parallel(&mut both, |app| app.load_for(PROBING))?;
        settle(&mut both)?;
        let served = throughputs(&mut both)?;

        let (what, probed) = (format!("{} under the probe", program.name), &both[1]);
        let working_set = MemoryStat::of(&both[0])?.working_set()?.approximate();
        let request = probed.size.memory.request.context("it has no request")?;
        let events = env.kubectl.list(&["events"])?;
        let harms =
            events.iter().filter(|event| text(&event["message"]).contains("stalled on memory"));
        let [mut findings, mut timings] = <[Report; 2]>::default();
        findings.target(
            format!("{what}: a request 40% under the working set of the program left alone"),
            request <= working_set.scale(0.6),
            format_args!("{request} and {working_set}"),
        );
        let (harms, restarts) = (harms.count(), probed.restarts);
        let measured = format_args!("{harms} Events for memory pressure, {restarts} restarts");
        findings.target(format!("{what}: no harm"), harms == 0 && restarts == 0, measured);
        compare_throughput(&mut timings, &what, served[1], served[0]);
        Ok([findings, timings])
    }
}
