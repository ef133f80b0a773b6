//! One event, from an agent or from the controller.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use serde::Serialize;

/// Something that an agent saw, or that the controller did.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct EventRow {
    pub(crate) time: Timestamp,
    #[serde(skip)]
    pub(crate) namespace: String,
    pub(crate) pod: String,
    pub(crate) container: Option<String>,
    pub(crate) kind: String,
    pub(crate) warning: bool,
    pub(crate) message: String,
}

impl From<Event> for EventRow {
    fn from(event: Event) -> Self {
        let time = event.event_time.map(|time| time.0).or(event.last_timestamp.map(|time| time.0));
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
