//! The names that the controller shares with the chart.

/// The controller's ServiceAccount, its Lease, and its name in Events and managed fields.
pub(crate) const CONTROLLER: &str = "headroom-controller";
pub(crate) const AGENT_ACCOUNT: &str = "headroom-agent";
/// Both the Secret and the ConfigMap.
pub(crate) const AUTHORITY: &str = "headroom-ca";
/// Both the Service and its EndpointSlice.
pub(crate) const FEED: &str = "headroom-feed";
pub(crate) const FEED_PORT: &str = "feed";
pub(crate) const PAUSE: &str = headroom_api::PAUSE_CONFIG_MAP;
pub(crate) const FEED_AUDIENCE: &str = "headroom.dev/feed";
/// The Service.
pub(crate) const WEBHOOK: &str = "headroom-webhook";
/// Both the mutating and the validating one.
pub(crate) const WEBHOOK_CONFIGURATION: &str = "headroom";
pub(crate) const POD_HOOK: &str = "pods.headroom.dev";
pub(crate) const POLICY_HOOK: &str = "policies.headroom.dev";

pub(crate) fn webhook_host(namespace: &str) -> String {
    format!("{WEBHOOK}.{namespace}.svc")
}

pub(crate) fn feed_host(namespace: &str) -> String {
    format!("{FEED}.{namespace}.svc")
}
