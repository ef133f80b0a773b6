//! The benchmarks of the agent alone, most of which `headroom-bench` carries out.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};
use headroom_tests::{bench::Report, process::Run};

use crate::{
    image::{Build, PRODUCT, compile_static},
    lab::Lab,
};

const BENCH: &str = "headroom-bench";
const RIVAL: &str = "cgroupfs-sweep";

pub(super) fn size() -> Result<Report> {
    let [image, _] = Build::Release.images()?;
    let programs = PRODUCT.into_iter().map(program).collect::<Result<Vec<_>>>()?;
    let mut report = Report::default();
    for path in programs.iter().chain([&image]) {
        let packed = Command::new("gzip").arg("--stdout").arg(path).output()?;
        ensure!(packed.status.success(), "gzip cannot read {}", path.display());
        let [plain, packed] = [fs::metadata(path)?.len(), packed.stdout.len() as u64]
            .map(|bytes| bytes as f64 / f64::from(1 << 20));
        let name = path.file_name().unwrap_or_default().display();
        report.note(format_args!("{name}: {plain:.1} MiB, or {packed:.1} MiB with gzip"));
    }
    Ok(report)
}

pub(super) fn parse() -> Result<Report> {
    Ok(serde_json::from_str(&Command::new(program(BENCH)?).arg("parse").read()?)?)
}

pub(super) fn footprint() -> Result<Report> {
    let agent = program("headroom-agent")?;
    Ok(serde_json::from_str(&Command::new(program(BENCH)?).arg("footprint").arg(agent).read()?)?)
}

pub(super) fn sweep(lab: &Lab) -> Result<Report> {
    let rival = compile_static(["--manifest-path", "bench/cgroupfs/Cargo.toml"])?.join(RIVAL);
    on_the_node(lab, "sweep", &rival)
}

pub(super) fn churn(lab: &Lab) -> Result<Report> {
    on_the_node(lab, "churn", &program("headroom-agent")?)
}

/// Runs a benchmark that takes the path of another program.
fn on_the_node(lab: &Lab, benchmark: &str, other: &Path) -> Result<Report> {
    let copy = format!("/root/{benchmark}-subject");
    lab.put(other, &copy)?;
    lab.put(&program(BENCH)?, &format!("/root/{BENCH}"))?;
    let mut output = Vec::new();
    let line = format!("/root/{BENCH} {benchmark} {copy}");
    let status = lab.shell(&line, &[], &mut output)?;
    ensure!(status == 0, "the node says: {}", String::from_utf8_lossy(&output).trim());
    // What the other program logs comes first.
    let report = output.trim_ascii_end().rsplit(|&byte| byte == b'\n').next();
    Ok(serde_json::from_slice(report.unwrap_or_default())?)
}

pub(super) fn program(name: &str) -> Result<PathBuf> {
    Ok(compile_static(["--bin", name])?.join(name))
}
