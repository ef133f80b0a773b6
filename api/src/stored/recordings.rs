//! The flight recorder's recordings in a `WorkloadSizing`.

use base64::{Engine, prelude::BASE64_STANDARD};
use headroom_model::{Harm, Samples};
use headroom_sizing::record::{self, DecisionPhase};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{
    readable::{Format, Readable},
    spelling::{SizeText, TimeText},
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Recordings(Readable<List>);

impl Recordings {
    pub fn read(&self) -> record::Recordings {
        let Readable::Yes(list) = &self.0 else { return <_>::default() };
        list.latest.iter().map(Into::into).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Replaces the recordings, unless the stored ones could not be read.
    pub(crate) fn updated(&self, recordings: &record::Recordings) -> Self {
        let Readable::Yes(_) = self.0 else { return self.clone() };
        let latest = recordings.iter().map(Into::into).collect();
        Self(Readable::Yes(List { latest, ..List::default() }))
    }

    pub fn fault(&self) -> Option<String> {
        let Readable::No { cause, .. } = &self.0 else { return None };
        Some(format!("status.recordings cannot be read: {cause}"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, SmartDefault)]
#[schemars(rename = "RecordingList")]
struct List {
    /// The version of this block's format.
    #[default(Self::VERSION)]
    version: u64,
    /// At most five, oldest first.
    #[serde(default)]
    latest: Vec<Recording>,
}

impl Format for List {
    const VERSION: u64 = 1;
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
struct Recording {
    /// When the harm began.
    at: TimeText,
    /// The pod's name.
    pod: String,
    /// The container's name.
    container: String,
    /// Such as oom_kill or throttled.
    harm: HarmText,
    /// What the agent measured.
    evidence: String,
    /// The container's size at the time, as request/limit.
    size: SizeText,
    /// The minute before the harm, in base64. The plugin's explain draws it.
    samples: SamplesText,
    /// What the controller did about it.
    decision: Option<Decision>,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Decision {
    /// When it was made.
    at: TimeText,
    /// The reason of its Event, such as Raised.
    reason: String,
    /// The change of size, and what held it.
    message: String,
    /// Whether the API server accepted a resize.
    resized: bool,
    /// When the kernel showed the new size.
    confirmed_at: Option<TimeText>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
struct HarmText(Harm);

impl From<HarmText> for String {
    fn from(HarmText(harm): HarmText) -> Self {
        harm.to_string()
    }
}

impl TryFrom<String> for HarmText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|_| format!("{text:?} is no kind of harm"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
struct SamplesText(Samples);

impl From<SamplesText> for String {
    fn from(SamplesText(samples): SamplesText) -> Self {
        BASE64_STANDARD.encode(samples.as_bytes())
    }
}

impl TryFrom<String> for SamplesText {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let samples = BASE64_STANDARD.decode(text).ok().and_then(|it| Samples::from_bytes(&it));
        samples.map(Self).ok_or("a recording's samples cannot be decoded")
    }
}

impl From<&record::Recording> for Recording {
    fn from(recording: &record::Recording) -> Self {
        let decision = recording.decision.as_ref().map(|decision| Decision {
            at: TimeText(decision.at),
            reason: decision.reason.to_string(),
            message: decision.message.to_string(),
            resized: decision.phase != DecisionPhase::Declined,
            confirmed_at: decision.confirmed_at().map(TimeText),
        });
        Self {
            at: TimeText(recording.at),
            pod: recording.pod.to_string(),
            container: recording.container.to_string(),
            harm: HarmText(recording.harm),
            evidence: recording.evidence.to_string(),
            size: SizeText(recording.size),
            samples: SamplesText(recording.samples.clone()),
            decision,
        }
    }
}

impl From<&Recording> for record::Recording {
    fn from(stored: &Recording) -> Self {
        let decision = stored.decision.as_ref().map(|decision| record::Decision {
            at: decision.at.0,
            reason: decision.reason.as_str().into(),
            message: decision.message.as_str().into(),
            phase: match decision.confirmed_at {
                Some(TimeText(at)) => DecisionPhase::Confirmed(at),
                None if decision.resized => DecisionPhase::Requested,
                None => DecisionPhase::Declined,
            },
        });
        Self {
            at: stored.at.0,
            pod: stored.pod.as_str().into(),
            container: stored.container.as_str().into(),
            harm: stored.harm.0,
            evidence: stored.evidence.as_str().into(),
            size: stored.size.0,
            samples: stored.samples.0.clone(),
            decision,
        }
    }
}
