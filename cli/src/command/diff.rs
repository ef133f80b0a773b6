//! `diff`: how far pod templates are from their recommendations, and closing the gap in Git.

use std::{
    io::{self, IsTerminal, Write},
    path::PathBuf,
};

use anyhow::Result;
use headroom_model::Ratio;
use itertools::Itertools;
use similar::TextDiff;

use super::flags::{Files, Namespaces, OneCluster};
use crate::{
    cluster::{Cluster, Scope, WorkloadName},
    diff::{Source, files, kustomize, live},
    manifest,
    problem::require,
    render::{Format, Output, Tone, note},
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
    /// Take the sizes from this output of `scan -o json`, and not from the controller
    #[arg(long, value_name = "FILE")]
    scan: Option<PathBuf>,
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
    if !options.files.filename.is_empty() {
        return of_files(options, out).await;
    }
    let cluster = options.cluster.connect(&options.namespaces.scope(), out)?;
    let source = options.source(&cluster)?;
    let advice = source.advice(&cluster, options.workload.as_ref()).await?;
    if advice.is_empty() {
        let (place, covered) = (cluster.scope_text(), source.coverage());
        note(format!("No workload {place} is {covered}; there is nothing to compare."));
    }
    let workloads = live::workloads(&cluster, advice, options.threshold()).await?;
    if options.kustomize {
        return out.encoded(Format::Yaml, &kustomize::component(&workloads, &cluster)?);
    }
    for workload in workloads.iter().filter(|workload| !workload.edits.is_empty()) {
        out.found = true;
        let [before, after] = workload.before_and_after()?;
        let name = workload.advice.path();
        print_diff(["live", "recommended"], &name, [&before, &after], out)?;
    }
    Ok(())
}

async fn of_files(options: &Options, out: &mut Output) -> Result<()> {
    let manifests = manifest::read_all(&options.files.filename, options.files.recursive)?;
    let scope = options.namespaces.scope();
    require!(
        scope != Scope::All,
        "-f takes namespaces from the files, and else from -n",
        "remove -A"
    );
    let workloads = files::workloads(&manifests, options.workload.as_ref(), &scope)?;
    if options.write {
        files::require_namespaces(&workloads)?;
    }
    let cluster = options.cluster.connect(&scope, out)?;
    let edited =
        files::edit(&cluster, &options.source(&cluster)?, workloads, options.threshold()).await?;
    out.found = !options.write && !edited.is_empty();
    if options.write {
        // All are staged first, so that one that cannot be written stops the others too.
        let staged: Vec<_> =
            edited.iter().map(|(manifest, text)| manifest.stage(text)).try_collect()?;
        for (staged, (manifest, _)) in staged.into_iter().zip(&edited) {
            staged.commit()?;
            note(format!("updated {}", manifest.name()));
        }
    }
    for (manifest, text) in &edited {
        let name = manifest.name();
        let name = name.trim_start_matches("./").trim_start_matches('/');
        print_diff(["a", "b"], name, [&manifest.text, text], out)?;
    }
    Ok(())
}

impl Options {
    fn source(&self, cluster: &Cluster) -> Result<Source> {
        self.scan.as_ref().map_or(Ok(Source::Controller), |path| Source::scan(path, cluster))
    }

    const fn threshold(&self) -> Ratio {
        Ratio::percent(self.min_change)
    }
}

/// Prints a unified diff, or nothing if the texts are equal.
fn print_diff(sides: [&str; 2], name: &str, texts: [&str; 2], out: &mut Output) -> io::Result<()> {
    let names = sides.map(|side| format!("{side}/{name}"));
    let diff = TextDiff::from_lines(texts[0], texts[1]);
    let diff = diff.unified_diff().context_radius(5).header(&names[0], &names[1]).to_string();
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
