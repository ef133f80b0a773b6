//! The rights that an install grants only on request, and the condition for a policy that lacks one.

use std::str::FromStr;

use headroom_model::Timestamp;

use super::{Conditions, PolicyStatus, conditions::ConditionDraft};
use crate::SizingPolicy;

/// An RBAC permission that the chart grants only if one of its values asks for it. It is
/// displayed as the controller's `--without` spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Right {
    Eviction,
    HpaTuning,
    TemplatePersistence,
}

/// Says what cannot be done without a right, and how to grant it.
#[derive(Clone, Copy, Debug, derive_more::Display)]
#[display("{}", <[String; 2]>::from(self.cause_and_fix()).join("; "))]
pub struct Withheld(pub Right);

impl Right {
    pub const ALL: [Self; 3] = [Self::Eviction, Self::HpaTuning, Self::TemplatePersistence];
}

impl FromStr for Right {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let names = Self::ALL.map(|right| right.to_string());
        let found = names.iter().position(|name| name == text).map(|index| Self::ALL[index]);
        found.ok_or_else(|| format!("give one of {}", names.join(", ")))
    }
}

impl Withheld {
    pub fn cause_and_fix(self) -> (String, String) {
        let (action, value) = match self.0 {
            Right::Eviction => ("evict pods, as InPlaceOrRecreate asks", "eviction"),
            Right::HpaTuning => ("tune an HPA, or put a tuned one back", "hpaTuning"),
            Right::TemplatePersistence => ("write sizes into templates", "templatePersistence"),
        };
        (
            format!("Headroom may not {action}"),
            format!("upgrade its chart with controller.{value}=true"),
        )
    }
}

impl PolicyStatus {
    /// Adds `Permitted=False` to the next status of a `policy` that needs this right.
    pub fn add_missing_right(&mut self, right: Right, policy: &SizingPolicy, now: Timestamp) {
        let message = Withheld(right).to_string();
        let draft = ConditionDraft::no(Conditions::PERMITTED, &format!("No{right:?}"), message);
        self.conditions.0.extend(policy.next_conditions([draft], now).0);
    }
}
