//! `kubectl headroom history`.

use std::cmp::Ordering;

use anyhow::Result;
use headroom_api::{
    WorkloadRef, WorkloadSizing,
    status::{Conditions, Resources},
};
use headroom_model::Size;
use headroom_sizing::record::{Action, HistoryEntry};
use jiff::Timestamp;
use serde::Serialize;

use super::{Flags, Listing, Snapshot};
use crate::{
    output::{Cell, Output, Placed, Row, Tone, change},
    workload::label,
};

/// Show the latest resizes, raises and reverts, oldest first
///
/// Sizes are request/limit. A workload keeps its last 20 changes, each once however many pods it
/// touched.
#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    flags: Flags,
}

pub(crate) async fn run(options: &Options, out: &mut Output) -> Result<()> {
    super::show(options, &options.flags, out).await
}

#[derive(Serialize)]
pub(super) struct Incident {
    time: Timestamp,
    workload: WorkloadRef,
    container: String,
    action: &'static str,
    cause: Option<String>,
    from: Resources,
    to: Resources,
    policy: String,
}

impl Listing for Options {
    type Row = Incident;

    fn nothing(&self) -> &'static str {
        "Headroom has changed nothing {}."
    }

    fn rows(&self, snapshot: &Snapshot<'_>) -> Vec<Placed<Incident>> {
        snapshot.per_workload(|sizing| {
            let history = sizing.stored().record.history;
            history.iter().map(|entry| Incident::new(sizing, entry)).collect::<Vec<_>>()
        })
    }

    fn order(&self, one: &Incident, other: &Incident) -> Ordering {
        one.time.cmp(&other.time)
    }

    fn caveats(&self, sizing: &WorkloadSizing) -> Vec<String> {
        let conditions = sizing.status.as_ref().map(|status| &status.conditions);
        let fault = conditions.and_then(|it| it.with_status(Conditions::HISTORY_INTACT, false));
        Vec::from_iter(
            fault.zip(sizing.workload()).map(|(it, id)| format!("warning: {id}: {}", it.message)),
        )
    }
}

impl Incident {
    fn new(sizing: &WorkloadSizing, entry: &HistoryEntry) -> Self {
        let (action, cause) = match entry.action {
            Action::Resized => ("Resized", None),
            Action::SteppedBack => ("SteppedBack", None),
            Action::Raised(harm) => ("Raised", Some(harm.to_string())),
            Action::Reverted(symptom) => ("Reverted", Some(symptom.to_string())),
        };
        let millis = i64::try_from(entry.at.unix_millis()).unwrap_or(i64::MAX);
        Self {
            time: Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX),
            workload: sizing.spec.workload_ref.clone(),
            container: entry.container.to_string(),
            action,
            cause,
            from: entry.from.into(),
            to: entry.to.into(),
            policy: sizing.spec.policy.clone(),
        }
    }
}

impl Row for Incident {
    const COLUMNS: &[&str] = &["TIME", "WORKLOAD", "CONTAINER", "ACTION", "CAUSE", "CPU", "MEMORY"];
    const WIDE: &[&str] = &["POLICY"];

    fn cells(&self) -> Vec<Cell> {
        let (from, to) = (Size::from(self.from), Size::from(self.to));
        let tone = if self.cause.is_some() { Tone::Warning } else { Tone::Plain };
        vec![
            format!("{:.0}", self.time).into(),
            label(&self.workload).into(),
            (&self.container).into(),
            tone.on(self.action),
            Cell::or_dash(self.cause.as_ref()),
            change(from.cpu, to.cpu).into(),
            change(from.memory, to.memory).into(),
            (&self.policy).into(),
        ]
    }
}
