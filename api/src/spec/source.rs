//! The `metricsSource` block.

use std::{collections::BTreeMap, time::Duration};

use headroom_sizing::recommend::{History, Lifetime};
use schemars::{JsonSchema, transform::Transform};
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use super::{LabelMatchers, Period, inherited_whole};
use crate::schema::{Shape, period_up_to, rule, supported_only_if, unsupported};

const BACKEND_FIX: &str = "remove it, since the agents measure usage, or use prometheus or vpa";
const RECORDING_FIX: &str = "remove it; Headroom queries the kubelet's own series";

#[derive(Clone, Debug, SmartDefault, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(
    transform = rule("!has(self.prometheus) || !has(self.vpa)", "set prometheus or vpa, not both"),
    transform = unsupported("datadog", Shape::Block, BACKEND_FIX),
    transform = unsupported("cloudwatch", Shape::Block, BACKEND_FIX),
    transform = unsupported("cpuRecordingMetric", Shape::Scalar, RECORDING_FIX),
    transform = unsupported("memoryRecordingMetric", Shape::Scalar, RECORDING_FIX),
    transform = supported_only_if(
        "podAggregation",
        Shape::Scalar,
        "self == 'Max'",
        "write Max or remove it; a workload is sized for its busiest pod",
    ),
)]
pub struct MetricsSource {
    /// Fills history from Prometheus, for the time that no agent has measured. It is inherited as
    /// a whole.
    #[serde(serialize_with = "inherited_whole")]
    pub prometheus: Option<Prometheus>,
    /// Takes a VerticalPodAutoscaler's target in place of usage.
    #[serde(serialize_with = "inherited_whole")]
    pub vpa: Option<Vpa>,
    /// Usage older than this is not considered.
    #[schemars(transform = period_up_to("720h"))]
    #[default(Period(Duration::from_hours(7 * 24)))]
    pub history_window: Period,
    /// The length of one data point.
    #[schemars(transform = period_up_to("1h"))]
    #[default(Period(Duration::from_mins(5)))]
    pub query_step: Period,
    /// A recommendation is applied once this many data points of usage are known.
    #[schemars(range(min = 1, max = 1_000_000))]
    #[default(48)]
    pub minimum_data_points: u32,
    /// The span over which Prometheus averages CPU usage. It must hold two scrapes or more.
    #[schemars(transform = period_up_to("1h"))]
    // Long enough for two scrapes at any usual interval.
    #[default(Period(Duration::from_mins(5)))]
    pub rate_window: Period,
}

impl From<&MetricsSource> for History {
    fn from(source: &MetricsSource) -> Self {
        Self {
            window: source.history_window.0,
            step: source.query_step.0,
            minimum_points: source.minimum_data_points,
            lifetime: Lifetime::NextHour,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = rule(
    "!has(self.sigv4) || !has(self.bearerTokenSecret)",
    "set sigv4 or bearerTokenSecret, not both",
))]
pub struct Prometheus {
    /// The URL that /api/v1 is under. Unless the ClusterSizingDefaults set it, their
    /// prometheusAccess must list it. Without it, Prometheus is looked for in the namespaces that
    /// prometheusAccess names.
    #[schemars(length(max = 512), transform = address_rule())]
    pub address: Option<String>,
    /// The labels that this cluster's series have in a store that several share, such as
    /// cluster: prod. They are added to every query.
    #[serde(default)]
    pub label_matchers: LabelMatchers,
    /// Sent with each query, such as X-Scope-OrgID for Mimir.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 16), transform = rule(
        "!('Authorization' in self || 'authorization' in self)",
        "a policy is not secret: remove Authorization, and use bearerTokenSecret",
    ))]
    pub headers: BTreeMap<String, String>,
    /// Added to each query, such as dedup for Thanos or extra_label for VictoriaMetrics.
    #[serde(default)]
    #[schemars(extend("maxProperties" = 16), transform = rule(
        "!['query', 'start', 'end', 'step', 'time', 'timeout'].exists(name, name in self)",
        "remove query, start, end, step, time and timeout, which Headroom sets",
    ))]
    pub query_parameters: BTreeMap<String, String>,
    /// A Secret in the policy's namespace that holds a bearer token. A Role in that namespace
    /// must let the controller get it.
    pub bearer_token_secret: Option<SecretKey>,
    /// Signs queries with the controller's AWS identity, for Amazon Managed Service for Prometheus.
    /// Unless the ClusterSizingDefaults set it, their prometheusAccess must list it for the address.
    pub sigv4: Option<Sigv4>,
    /// How the server of an https address is verified.
    #[serde(default)]
    pub tls: Tls,
}

pub(super) fn address_rule() -> impl Transform {
    rule(
        "self.matches('^https?://[^/?#@ ]+(/[^?# ]*)?$')",
        "write a URL with no user or query, such as http://prometheus.monitoring.svc:9090",
    )
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sigv4 {
    /// The workspace's AWS region, such as eu-west-1.
    #[schemars(length(min = 1, max = 64), pattern("^[a-z0-9-]+$"))]
    pub region: String,
    /// An IAM role that the controller assumes first.
    #[schemars(length(max = 2048), pattern("^arn:"))]
    pub role_arn: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct SecretKey {
    /// The Secret's name.
    #[schemars(length(max = 253), transform = rule(
        "self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')",
        "write the bare name of a Secret in the policy's namespace",
    ))]
    pub name: String,
    /// The key that holds the token.
    #[schemars(length(min = 1, max = 253))]
    pub key: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tls {
    /// The certificates to trust, in PEM. Without it, the controller's system roots are trusted.
    #[schemars(length(max = 65536), transform = rule(
        "self.contains('-----BEGIN CERTIFICATE-----')",
        "paste the certificate in PEM, not in base64",
    ))]
    pub ca: Option<String>,
    /// Trusts any server.
    pub insecure_skip_verify: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub struct Vpa {
    /// Without it, the VerticalPodAutoscaler that targets the workload is used.
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,
    /// If it is set, it must be the policy's own namespace.
    #[schemars(length(min = 1, max = 63))]
    pub namespace: Option<String>,
}
