//! `headroom-agent watch`: events on standard output, with no cluster.

use std::{
    io::{self, Write},
    sync::mpsc,
    time::Instant,
};

use crate::{Access, Finding, Root, Sampler, Scope, Sink, view};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    Text,
    Json,
}

struct Printer {
    format: Format,
    outcome: io::Result<()>,
}

impl Sink for Printer {
    fn finding(&mut self, finding: Finding) {
        let line = match self.format {
            Format::Text => view::finding_text(&finding),
            Format::Json => view::finding_json(&finding).to_string(),
        };
        if self.outcome.is_ok() {
            self.outcome = writeln!(io::stdout(), "{line}");
        }
    }

    fn is_closed(&self) -> bool {
        self.outcome.is_err()
    }
}

pub(crate) fn watch(root: &Root, format: Format) -> io::Result<()> {
    let now = Instant::now();
    let printer = Printer { format, outcome: Ok(()) };
    let mut sampler = Sampler::new(root, Scope::Host, printer, Access::default(), now)?;
    let cgroups = sampler.containers(now).len();
    tracing::info!(root = %root.path().display(), cgroups, "watching; a healthy host prints nothing");
    let (_keep_open, commands) = mpsc::channel();
    sampler.run(&commands)?;
    match sampler.sink.outcome {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}
