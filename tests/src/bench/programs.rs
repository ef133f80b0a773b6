//! Real programs, from sizes that are wrong for them.

use anyhow::{Result, ensure};

use super::{Bench, Report};
use crate::{
    programs::{
        Program,
        trials::{self, Lru},
    },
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
    for program in &Program::ALL[..bench.tries(Program::ALL.len())] {
        measure(program.name, &|stage| trials::from_both_sides(stage, *program).map(joined));
    }
    for lru in [Lru::Classic, Lru::MultiGenerational] {
        measure("streaming", &|stage| trials::streaming(stage, lru).map(joined));
    }
    measure("hot data", &trials::hot_data);
    measure("the spike", &trials::spike);
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(report)
}

fn joined([mut first, second]: [Report; 2]) -> Report {
    first.extend(second);
    first
}
