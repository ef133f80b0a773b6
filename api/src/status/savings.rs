//! What Auto would free, in whole units so that a sum does not depend on its order.

use derive_more::{Add, Sum};
use headroom_model::{Amount, Bytes, Capacity, Millicores};
use headroom_sizing::outcome::{Advice, Requests};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Add, Sum,
)]
#[serde(rename_all = "camelCase", default)]
pub struct Savings {
    /// The CPU that the pods requested at their original sizes.
    #[schemars(with = "String")]
    pub cpu_request_total: Millicores,
    /// The CPU that they request now, with any raises.
    #[schemars(with = "String")]
    pub cpu_request_in_force: Millicores,
    /// What the containers that need less CPU would give up.
    #[schemars(with = "String")]
    pub cpu_request_reduction: Millicores,
    /// What the containers that need more CPU would gain.
    #[schemars(with = "String")]
    pub cpu_request_increase: Millicores,
    /// The memory that the pods requested at their original sizes.
    #[schemars(with = "String")]
    pub memory_request_total: Bytes,
    /// The memory that they request now, with any raises.
    #[schemars(with = "String")]
    pub memory_request_in_force: Bytes,
    /// What the containers that need less memory would give up.
    #[schemars(with = "String")]
    pub memory_request_reduction: Bytes,
    /// What the containers that need more memory would gain.
    #[schemars(with = "String")]
    pub memory_request_increase: Bytes,
    /// At the prices in costPricing. A negative amount is a cost.
    pub estimated_monthly_savings: Money,
}

impl Savings {
    /// Whether both or neither have reached their savings, and if both, the same ones. The figures
    /// may drift until they are reached, and must be exact from then on.
    pub(super) fn agrees_once_reached(&self, other: &Self) -> bool {
        let reached = |savings: &Self| savings.is_reached().then(|| savings.reachable());
        reached(self) == reached(other)
    }

    pub fn reachable(&self) -> Capacity {
        Capacity {
            cpu: self.cpu_request_total + self.cpu_request_increase - self.cpu_request_reduction,
            memory: self.memory_request_total + self.memory_request_increase
                - self.memory_request_reduction,
        }
    }

    fn is_reached(&self) -> bool {
        self.reachable()
            == Capacity { cpu: self.cpu_request_in_force, memory: self.memory_request_in_force }
    }

    /// Whether the totals are equal, the other amounts within 2% of them, and the money within 10%.
    pub(super) fn is_similar_to(&self, other: &Self) -> bool {
        let is_near = |(ours, theirs): ([u64; 4], [u64; 4])| {
            let total = ours[0];
            total == theirs[0] && ours.iter().zip(theirs).all(|(a, b)| a.abs_diff(b) <= total / 50)
        };
        let [ours, theirs] = [self, other].map(|savings| savings.estimated_monthly_savings.cents);
        self.amounts().into_iter().zip(other.amounts()).all(is_near)
            && ours.abs_diff(theirs) <= ours.unsigned_abs() / 10
    }

    /// Each resource's amounts, with the total first.
    fn amounts(&self) -> [[u64; 4]; 2] {
        let cpu = [
            self.cpu_request_total,
            self.cpu_request_in_force,
            self.cpu_request_reduction,
            self.cpu_request_increase,
        ];
        let memory = [
            self.memory_request_total,
            self.memory_request_in_force,
            self.memory_request_reduction,
            self.memory_request_increase,
        ];
        [cpu.map(Amount::get), memory.map(Amount::get)]
    }
}

impl From<&Advice> for Savings {
    fn from(Advice { reach, .. }: &Advice) -> Self {
        let Requests { original, current, reachable, .. } = reach.requests;
        Self {
            cpu_request_total: original.cpu,
            cpu_request_in_force: current.cpu,
            cpu_request_reduction: original.cpu - reachable.cpu,
            cpu_request_increase: reachable.cpu - original.cpu,
            memory_request_total: original.memory,
            memory_request_in_force: current.memory,
            memory_request_reduction: original.memory - reachable.memory,
            memory_request_increase: reachable.memory - original.memory,
            estimated_monthly_savings: reach.monthly_savings.into(),
        }
    }
}

/// Written with two decimals and no currency, such as `"12.30"`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Sum)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Money {
    pub cents: i64,
}

impl std::ops::Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cents: self.cents.saturating_add(other.cents) }
    }
}

impl From<f64> for Money {
    fn from(amount: f64) -> Self {
        Self { cents: (amount * 100.0).round() as i64 }
    }
}

impl From<Money> for String {
    fn from(money: Money) -> Self {
        format!("{:.2}", money.cents as f64 / 100.0)
    }
}

impl TryFrom<String> for Money {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse::<f64>().map(Self::from)
    }
}
