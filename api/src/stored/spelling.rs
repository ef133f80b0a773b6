//! Sizes, times and IDs as text that people can read.

use derive_more::{Display, From, Into};
use headroom_model::{Allotment, Amount, Size, Timestamp};
use headroom_sizing::record::ChangeId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::SerializeDisplay;

/// As in `cpu 100m/500m, memory 64Mi/-`: request and limit, with `-` for one that is not set.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Display, JsonSchema, SerializeDisplay, Deserialize,
)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(super) struct SizeText(pub Size);

impl SizeText {
    pub(super) fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

impl TryFrom<String> for SizeText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let size = || {
            let (cpu, memory) = text.strip_prefix("cpu ")?.split_once(", memory ")?;
            Some(Self(Size { cpu: allotment(cpu)?, memory: allotment(memory)? }))
        };
        size()
            .ok_or_else(|| format!("{text:?} is not a size such as \"cpu 100m/1, memory 64Mi/-\""))
    }
}

fn allotment<A: Amount>(text: &str) -> Option<Allotment<A>> {
    let value = |text: &str| (text != "-").then(|| text.parse()).transpose().ok();
    let (request, limit) = text.split_once('/')?;
    Some(Allotment { request: value(request)?, limit: value(limit)? })
}

/// RFC 3339, to the millisecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, From, Into)]
#[from(jiff::Timestamp)]
#[into(jiff::Timestamp)]
#[serde(into = "jiff::Timestamp", from = "jiff::Timestamp")]
#[schemars(with = "String")]
pub(super) struct TimeText(pub Timestamp);

/// A string, as in the annotation that promotes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, JsonSchema, SerializeDisplay, Deserialize)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub(super) struct ChangeText(pub ChangeId);

impl TryFrom<String> for ChangeText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_change_id(&text).map(Self).ok_or_else(|| format!("{text:?} is not a change's ID"))
    }
}

pub(crate) fn parse_change_id(text: &str) -> Option<ChangeId> {
    text.parse().ok().map(Timestamp::from_unix_millis).map(ChangeId)
}
