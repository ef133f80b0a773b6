//! Real programs, from sizes that are wrong for them.

use anyhow::{Result, ensure};

use super::{Bench, Report};
use crate::{
    programs::{Program, trials},
    stage::Stage,
};

pub(super) fn run(bench: &Bench) -> Result<Report> {
    let (mut report, mut broken) = (Report::default(), Vec::new());
    // It takes an hour, so each part is told as it ends, and one that breaks costs no other its turn.
    let mut measure =
        |name: &str, trial: &dyn Fn(&Stage) -> Result<Report>| match bench.on_stage(trial) {
            Ok(part) => {
                println!("{part}");
                report.extend(part);
            }
            Err(error) => broken.push(format!("{name}: {error:#}")),
        };
    measure("hot data", &trials::hot_data);
    measure("the spike", &trials::spike);
    measure("streaming", &trials::streaming);
    for program in &Program::ALL[..bench.tries(Program::ALL.len())] {
        measure(program.name, &|stage| {
            let [mut findings, timings] = trials::from_both_sides(stage, *program)?;
            findings.extend(timings);
            Ok(findings)
        });
    }
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(report)
}
