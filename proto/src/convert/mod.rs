//! Converts between the model's types and the generated ones, and validates what is received.

mod directive;
mod event;
mod memory;
mod report;

use std::time::Duration;

use crate::MAX_ENTRIES;

/// A message in one direction of the feed.
pub trait Wire: Sized {
    type Message: prost::Message + Default;

    fn into_wire(self) -> Self::Message;

    /// Decodes a message, or returns `None` for a kind that this release does not know.
    fn from_wire(message: Self::Message) -> Result<Option<Self>, Invalid>;
}

/// How a message breaks the contract.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("{0} must be 1 to {MAX_NAME} letters, digits, dots, dashes or underscores")]
    Name(&'static str),
    #[error("{field} has {count} entries, and at most {MAX_ENTRIES} are allowed")]
    TooMany { field: &'static str, count: usize },
    #[error("a histogram needs one time for each bucket, and each bucket at most once")]
    Histogram,
    #[error("an event's samples must be six values for each of at most 60 seconds")]
    Samples,
    #[error("a standby's address must be IP:PORT")]
    Address,
}

/// The longest name that Kubernetes allows.
const MAX_NAME: usize = 253;
const MAX_TEXT_CHARS: usize = 512;

/// Validates a name. Names end up in logs and Kubernetes Events, so few characters are allowed.
fn name<T: From<String>>(field: &'static str, text: String) -> Result<T, Invalid> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
    if (1..=MAX_NAME).contains(&text.len()) && text.bytes().all(allowed) {
        Ok(text.into())
    } else {
        Err(Invalid::Name(field))
    }
}

/// Cuts free text down to one short line.
fn line(text: &str) -> String {
    text.chars().filter(|letter| !letter.is_control()).take(MAX_TEXT_CHARS).collect()
}

fn list<W, T>(
    field: &'static str,
    entries: Vec<W>,
    convert: impl FnMut(W) -> Result<T, Invalid>,
) -> Result<Vec<T>, Invalid> {
    if entries.len() > MAX_ENTRIES {
        return Err(Invalid::TooMany { field, count: entries.len() });
    }
    entries.into_iter().map(convert).collect()
}

/// Converts to milliseconds, saturating at 49 days.
fn millis(duration: Duration) -> u32 {
    u32::try_from(duration.as_millis()).unwrap_or(u32::MAX)
}

fn duration(millis: u32) -> Duration {
    Duration::from_millis(millis.into())
}
