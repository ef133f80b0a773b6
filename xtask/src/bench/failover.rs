//! How long a failover leaves pods unguarded. It runs on the fault tests' rig, with no node.

use anyhow::Result;
use headroom_tests::{
    bench::{Report, Samples},
    process::Run,
};

use crate::{
    lab::{self, Lab, Parts},
    workspace,
};

const TRIES: u16 = 10;

pub(super) fn run(options: &lab::Options, most_tries: Option<u16>) -> Result<Report> {
    // The agent's program is built along with its tests.
    let targets = ["test", "--workspace", "--bench", "failover"];
    workspace::cargo().args(targets).args(["--test", "agent", "--no-run"]).run()?;
    let lab = Lab::named("bench-failover")?;
    let _lease = lab.up(Parts::ControlPlane, options)?;
    let mut cargo = lab.command("cargo");
    workspace::leave_cargo_run(&mut cargo);
    let tries = most_tries.map_or(TRIES, |most| most.min(TRIES)).to_string();
    let printed = cargo.args(targets).args(["--offline", "--", &tries]).read()?;
    let cases: [Vec<f64>; 3] = serde_json::from_str(&printed)?;
    let [steady, handover, crash] = cases.map(|times| Samples::new("ms", times));

    let mut report = Report::default();
    report.row("no failover: from an OOM kill to the raised limit", &steady);
    report.row("from SIGTERM to the successor's first raise", &handover);
    report.row("from SIGKILL to the successor's first raise", &crash);
    for (target, times, most) in
        [("3 s after a handover", handover, 3e3), ("20 s after a crash", crash, 20e3)]
    {
        let worst = times.worst();
        report.target(&format!("guarding within {target}"), worst <= most, times.show(worst));
    }
    report.note("debug builds, one pod, and a stand-in for the kubelet");
    Ok(report)
}
