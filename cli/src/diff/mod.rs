//! `diff`: how far pod templates are from their recommendations, and closing the gap in Git.

mod advice;
mod files;
mod kustomize;
mod live;
mod template;

use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use headroom_model::Ratio;
use similar::TextDiff;

use crate::{
    cluster::{Namespaces, OneCluster},
    exit,
    manifest::Files,
    output::{Output, Tone},
    workload::{UNMANAGED, WorkloadName},
};

const CODES: &str = "Exit codes, as for `kubectl diff`:
  0  there is no difference, or --write or --kustomize did its work
  1  there is a difference
  2  something failed";

/// Compare recommendations with the live workloads or with your manifests, and update those
#[derive(Debug, clap::Args)]
#[command(after_help = CODES)]
pub(crate) struct Options {
    /// Only this workload, as NAME or KIND/NAME
    workload: Option<WorkloadName>,
    #[command(flatten)]
    files: Files,
    /// Put the recommended sizes into the files, keeping comments and layout
    #[arg(long, requires = "filename")]
    write: bool,
    /// Print a kustomize component that patches the sizes in
    #[arg(long, conflicts_with = "filename")]
    kustomize: bool,
    /// Pass over a value that is off by less than this
    #[arg(long, value_name = "PERCENT", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u8).range(..=100))]
    min_change: u8,
    #[command(flatten)]
    namespaces: Namespaces,
    #[command(flatten)]
    cluster: OneCluster,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    exit::as_in_diff();
    if !options.files.is_empty() {
        return files::run(options, out).await;
    }
    let cluster = options.cluster.connect(&options.namespaces.scope()).await?;
    let mut sizings = cluster.sizings_of(options.workload.as_ref()).await?;
    sizings.retain(|it| it.status.as_ref().is_none_or(|it| it.state != UNMANAGED));
    if sizings.is_empty() {
        let place = cluster.whereabouts();
        exit::note(format_args!(
            "No policy covers a workload {place}; there is nothing to compare."
        ));
    }
    let workloads = live::workloads(&cluster, &sizings, options.threshold()).await?;
    if options.kustomize {
        return kustomize::print(&workloads, cluster.namespace.is_none(), out);
    }
    for workload in workloads.iter().filter(|it| !it.edits.is_empty()) {
        exit::found();
        let [before, after] = workload.before_and_after()?;
        let name = workload.advice.path();
        print_diff(
            [&format!("live/{name}"), &format!("recommended/{name}")],
            &before,
            &after,
            out,
        )?;
    }
    Ok(())
}

impl Options {
    const fn threshold(&self) -> Ratio {
        Ratio::percent(self.min_change)
    }
}

/// A unified diff, or nothing if the texts are equal.
fn print_diff(names: [&str; 2], before: &str, after: &str, out: &mut Output) -> io::Result<()> {
    let diff = TextDiff::from_lines(before, after);
    let diff = diff.unified_diff().context_radius(5).header(names[0], names[1]).to_string();
    if !io::stdout().is_terminal() {
        // `git apply` needs the file's own tabs and line breaks.
        return out.write_all(diff.as_bytes());
    }
    for (index, line) in diff.lines().enumerate() {
        let tone = match line.chars().next() {
            _ if index < names.len() => Tone::Heading,
            Some('-') => Tone::Bad,
            Some('+') => Tone::Good,
            Some('@') => Tone::Faint,
            _ => Tone::Plain,
        };
        out.line(tone.on(line.replace('\t', "    ")))?;
    }
    Ok(())
}
