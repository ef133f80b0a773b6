//! Real programs, from sizes that are wrong for them.

use anyhow::{Result, ensure};
use headroom_testkit::{Report, Samples};
use headroom_tests::{
    env::TestEnv,
    programs::{
        Program, prediction, probed,
        trials::{self, Lru},
    },
};

use crate::Options;

pub(crate) fn run(options: &Options) -> Result<Report> {
    let (mut report, mut broken) = (Report::default(), Vec::new());
    // It takes an hour, so each part is told as it ends, and one that breaks costs no other its turn.
    let mut is_any_chosen = false;
    let mut measure = |name: &str, trial: &dyn Fn(&TestEnv) -> Result<Report>| {
        let is_chosen = options.only.as_deref().is_none_or(|only| name.contains(only));
        is_any_chosen |= is_chosen;
        match is_chosen.then(|| TestEnv::in_lab(trial)) {
            Some(Ok(part)) => {
                println!("{part}");
                report.extend(part);
            }
            Some(Err(error)) => broken.push(format!("{name}: {error:#}")),
            None => {}
        }
    };
    for program in &Program::ALL[..options.tries(Program::ALL.len())] {
        measure(program.name, &|env| trials::from_both_sides(env, *program).map(joined));
    }
    for lru in [Lru::Classic, Lru::MultiGenerational] {
        measure("streaming", &|env| trials::streaming(env, lru).map(joined));
    }
    for case in [probed::Case::NGINX, probed::Case::POSTGRESQL] {
        measure("the probe", &|env| case.run(env).map(joined));
    }
    measure("hot data", &trials::hot_data);
    measure("the spike", &trials::spike);
    ensure!(is_any_chosen, "no part has that name; try nginx, streaming or probe");
    ensure!(broken.is_empty(), "{}", broken.join("\n"));
    Ok(report)
}

pub(crate) fn prediction(options: &Options) -> Result<Report> {
    let programs = [Program::NGINX, Program::POSTGRESQL, Program::NODEJS, Program::GO];
    let (mut report, mut errors) = (Report::default(), Vec::new());
    for program in &programs[..options.tries(programs.len())] {
        for (limit, [predicted, counted]) in
            TestEnv::in_lab(|env| prediction::at_several_limits(env, *program))?
        {
            report.note(format_args!(
                "{} at {limit}: {predicted} predicted, {counted} counted",
                program.name
            ));
            errors.push(100.0 * (predicted.fraction() - counted.fraction()).abs());
        }
    }
    report.row("the error, either way", &Samples::new("points", errors));
    Ok(report)
}

fn joined([mut first, second]: [Report; 2]) -> Report {
    first.extend(second);
    first
}
