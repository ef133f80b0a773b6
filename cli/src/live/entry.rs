//! One event, whoever tells of it.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde::Serialize;

use crate::output::{Cell, Row, Tone};

/// Something that an agent saw, or that the controller did.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct Entry {
    pub(super) time: Timestamp,
    #[serde(skip)]
    pub(super) namespace: String,
    pub(super) pod: String,
    pub(super) container: Option<String>,
    pub(super) kind: String,
    pub(super) warning: bool,
    pub(super) message: String,
}

impl From<Event> for Entry {
    fn from(event: Event) -> Self {
        let time = event.event_time.map(|it| it.0).or(event.last_timestamp.map(|it| it.0));
        let path = event.involved_object.field_path.unwrap_or_default();
        let container = path.split(['{', '}']).nth(1);
        let message = event.message.unwrap_or_default();
        let bare = container.and_then(|name| message.strip_prefix(name)?.strip_prefix(": "));
        Self {
            time: time.unwrap_or_default(),
            namespace: event.metadata.namespace.unwrap_or_default(),
            pod: event.involved_object.name.unwrap_or_default(),
            container: container.map(Into::into),
            kind: event.reason.unwrap_or_default(),
            warning: event.type_.as_deref() == Some("Warning"),
            message: bare.unwrap_or(&message).into(),
        }
    }
}

impl Row for Entry {
    const COLUMNS: &[&str] = &["TIME", "KIND", "POD", "CONTAINER", "MESSAGE"];

    fn cells(&self) -> Vec<Cell> {
        vec![
            format_args!("{:.0}", self.time).into(),
            if self.warning { Tone::Warning } else { Tone::Plain }.on(&self.kind),
            (&self.pod).into(),
            Cell::or_dash(self.container.as_ref()),
            (&self.message).into(),
        ]
    }
}
