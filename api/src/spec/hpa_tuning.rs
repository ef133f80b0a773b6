//! The `hpaTuning` block.

use headroom_model::Ratio;
use headroom_sizing::settings;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

#[derive(Clone, Copy, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct HpaTuning {
    /// Whether planned changes in Auto and Canary tune an HPA that has the annotation
    /// headroom.dev/auto-tune. While it is off, the status says what the other fields would free.
    pub enabled: bool,
    /// The HPA's minReplicas is lowered no further than this.
    #[schemars(range(min = 1, max = 10_000))]
    #[default(3)]
    pub min_replicas: u32,
    /// The most of its request that a pod is to use at the HPA's target.
    #[schemars(range(min = 10, max = 100))]
    #[default(85)]
    pub max_utilization_percent: u8,
}

impl From<HpaTuning> for settings::HpaTuning {
    fn from(HpaTuning { enabled, min_replicas, max_utilization_percent }: HpaTuning) -> Self {
        Self { enabled, min_replicas, max_utilization: Ratio::percent(max_utilization_percent) }
    }
}
