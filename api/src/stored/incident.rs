//! One entry in a workload's history of changes.

use headroom_model::Harm;
use headroom_sizing::record::{self, HistoryEntry, Symptom};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spelling::{SizeText, TimeText};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub(super) struct Incident {
    /// When it happened.
    at: TimeText,
    /// The container's name.
    container: String,
    /// What was done, and why.
    action: Action,
    /// The size before, as request/limit.
    from: SizeText,
    /// The size after, as request/limit.
    to: SizeText,
}

/// One list makes the enum, and so the schema, and both conversions. The compiler then refuses an
/// action that could be written but that the API server would not accept.
macro_rules! actions {
    ($($name:ident = $action:ident $(($($cause:tt)+))?,)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        enum Action {
            $($name,)+
        }

        impl From<record::Action> for Action {
            fn from(action: record::Action) -> Self {
                match action {
                    $(record::Action::$action $(($($cause)+))? => Self::$name,)+
                }
            }
        }

        impl From<Action> for record::Action {
            fn from(action: Action) -> Self {
                match action {
                    $(Action::$name => Self::$action $(($($cause)+))?,)+
                }
            }
        }
    };
}

actions! {
    Resized = Resized,
    SteppedBack = SteppedBack,
    RaisedForThrottling = Raised(Harm::Throttled),
    RaisedForCpuContention = Raised(Harm::CpuPressure),
    RaisedForMemoryPressure = Raised(Harm::MemoryPressure),
    RaisedForMemoryNearLimit = Raised(Harm::MemoryNearLimit),
    RaisedForMemoryHeld = Raised(Harm::MemoryHeld),
    RaisedForOomKill = Raised(Harm::OomKill),
    RevertedForThrottling = Reverted(Symptom::Harm(Harm::Throttled)),
    RevertedForCpuContention = Reverted(Symptom::Harm(Harm::CpuPressure)),
    RevertedForMemoryPressure = Reverted(Symptom::Harm(Harm::MemoryPressure)),
    RevertedForMemoryNearLimit = Reverted(Symptom::Harm(Harm::MemoryNearLimit)),
    RevertedForMemoryHeld = Reverted(Symptom::Harm(Harm::MemoryHeld)),
    RevertedForOomKill = Reverted(Symptom::Harm(Harm::OomKill)),
    RevertedForRestarts = Reverted(Symptom::Restarts),
    RevertedForNotReady = Reverted(Symptom::NotReady),
    RevertedForGuardrail = Reverted(Symptom::Guardrail),
    RevertedOnRequest = Reverted(Symptom::Requested),
}

impl From<HistoryEntry> for Incident {
    fn from(HistoryEntry { at, container, action, from, to }: HistoryEntry) -> Self {
        Self {
            at: TimeText(at),
            container: container.to_string(),
            action: action.into(),
            from: SizeText(from),
            to: SizeText(to),
        }
    }
}

impl From<&Incident> for HistoryEntry {
    fn from(Incident { at, container, action, from, to }: &Incident) -> Self {
        Self {
            at: at.0,
            container: container.as_str().into(),
            action: (*action).into(),
            from: from.0,
            to: to.0,
        }
    }
}
