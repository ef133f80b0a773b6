//! Shows that the simulation can fail, by breaking one rule at a time in a copy of the checkout.

use std::{fs, path::Path, process::Command};

use anyhow::{Context, Result, bail, ensure};
use headroom_testkit::Run;

use crate::{progress, workspace};

/// The random clusters alone: a named scenario that fails shows nothing about the invariants.
const TEST: [&str; 5] =
    ["test", "--package=headroom-sizing", "--test=simulation", "--", "seeded::"];

struct Mutant {
    breaks: &'static str,
    file: &'static str,
    sound: &'static str,
    broken: &'static str,
    /// Part of the message of the invariant that must fail.
    caught_by: &'static str,
}

const MUTANTS: [Mutant; 12] = [
    Mutant {
        breaks: "raised memory limits are not counted in the ledger",
        file: "sizing/src/state/node/ledger.rs",
        sound: "[self.requests, self.requests + self.growth]",
        broken: "[self.requests, self.requests]",
        caught_by: "is promised on a node with",
    },
    Mutant {
        breaks: "a replayed event is answered again",
        file: "sizing/src/guard/raise.rs",
        sound: "(Some(_), Some(then)) => !then.is_about(limit),",
        broken: "(Some(_), Some(_)) => false,",
        caught_by: "a raise is more than any harm called for",
    },
    Mutant {
        breaks: "a revert is sent as planned work",
        file: "sizing/src/resize/write.rs",
        sound: "cause((from, to)) != Cause::Planned",
        broken: "cause((from, to)) == Cause::Boost",
        caught_by: "a revert queues with planned work",
    },
    Mutant {
        breaks: "a pod that a later LimitRange refuses is resized",
        file: "sizing/src/plan/limit_range.rs",
        sound: "(!is_in_range).then_some(",
        broken: "(!is_in_range && sizes.is_empty()).then_some(",
        caught_by: "the namespace refuses a resize",
    },
    Mutant {
        breaks: "a new pod may request more than a node has",
        file: "sizing/src/plan/room.rs",
        sound: "<= most.max(written)",
        broken: "<= most.max(written).scale(2.0)",
        caught_by: "fits no node",
    },
    Mutant {
        breaks: "a restart does not wait for the disruption budget",
        file: "sizing/src/plan/constraints.rs",
        sound: "find(|budget| !budget.allows_disruption)",
        broken: "find(|budget| budget.name.is_empty())",
        caught_by: "a restart breaks a disruption budget",
    },
    Mutant {
        breaks: "what an init container holds is claimed as a saving",
        file: "sizing/src/engine/forecast.rs",
        sound: "given + after - before",
        broken: "A::of(&size_of(index)).request.unwrap_or(given + after - before)",
        caught_by: "the claim of",
    },
    Mutant {
        breaks: "a storm of reverts in one namespace stops the cluster",
        file: "sizing/src/state/storm.rs",
        sound: "const NAMESPACES: usize = 3;",
        broken: "const NAMESPACES: usize = 1;",
        caught_by: "one namespace has changed the sizing of another",
    },
    Mutant {
        breaks: "with no maxAllowed, raises go past four times the user's limit",
        file: "sizing/src/state/ceiling.rs",
        sound: ".scale(DEFAULT_CEILING)",
        broken: ".scale(DEFAULT_CEILING * 2.0)",
        caught_by: "over the ceiling",
    },
    Mutant {
        breaks: "a raise that meets its ceiling is blamed on the node",
        file: "sizing/src/plan/resource.rs",
        sound: "A::capped_at(reached.unwrap_or_default())",
        broken: "reached.map_or(Hold::NodeUnknown, |_| Hold::NodeFull(A::RESOURCE))",
        caught_by: "no status says why",
    },
    Mutant {
        breaks: "harm to a sidecar is answered in the pod's first container",
        file: "sizing/src/state/pod/mod.rs",
        sound: "exit.id == *id)\n        })",
        broken: "exit.id == *id) }).map(|_| 0)",
        caught_by: "a raise is more than any harm called for",
    },
    Mutant {
        breaks: "a request is cut whether or not that sets its HPA moving",
        file: "sizing/src/plan/resource.rs",
        sound: "bounded != wanted && !on_record",
        broken: "bounded != wanted && !on_record && wanted > has",
        caught_by: "steady load does not settle",
    },
];

impl Mutant {
    fn apply(&self, source: &str) -> Result<String> {
        let Self { file, sound, broken, .. } = self;
        ensure!(
            source.matches(sound).count() == 1,
            "{file} must have `{sound}` exactly once; update the mutant in {}",
            file!()
        );
        Ok(source.replace(sound, broken))
    }
}

pub(crate) fn run() -> Result<()> {
    let scratch = workspace::target_directory()?.join("mutants");
    let copy = scratch.join("checkout");
    copy_checkout(&copy)?;
    let simulate = || {
        let mut cargo = workspace::cargo();
        cargo.args(TEST).current_dir(&copy).env("CARGO_TARGET_DIR", scratch.join("target"));
        cargo
    };

    progress("simulating with nothing broken");
    simulate().read()?;
    for mutant in &MUTANTS {
        progress(format_args!("simulating that {}", mutant.breaks));
        let file = copy.join(mutant.file);
        let source = fs::read_to_string(&file)?;
        fs::write(&file, mutant.apply(&source)?)?;
        let output = simulate().output()?;
        fs::write(&file, source)?;

        let printed = [output.stdout, output.stderr].concat();
        let printed = String::from_utf8_lossy(&printed);
        let Some(seed) = seed_after(mutant.caught_by, &printed) else {
            bail!("no seed failed with \"{}\":\n{printed}", mutant.caught_by);
        };
        println!("{}: seed {seed} fails with \"{}\"", mutant.breaks, mutant.caught_by);
    }
    Ok(())
}

fn seed_after(message: &str, printed: &str) -> Option<u64> {
    let report = printed
        .lines()
        .find(|line| line.starts_with("HEADROOM_SEED=") && line.contains(message))?;
    report.split(['=', ' ']).nth(1)?.parse().ok()
}

fn copy_checkout(to: &Path) -> Result<()> {
    if to.exists() {
        fs::remove_dir_all(to)?;
    }
    let listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    let files = Command::new("git").args(listing).current_dir(workspace::root()).read()?;
    for name in files.split('\0').filter(|name| workspace::root().join(name).is_file()) {
        let copy = to.join(name);
        fs::create_dir_all(copy.parent().unwrap_or(to))?;
        fs::copy(workspace::root().join(name), copy)
            .with_context(|| format!("cannot copy {name}"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mutant_still_applies() {
        for mutant in &MUTANTS {
            let source = fs::read_to_string(workspace::root().join(mutant.file)).unwrap();
            assert_ne!(mutant.apply(&source).unwrap(), source);
        }
    }
}
