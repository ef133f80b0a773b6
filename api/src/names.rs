//! The names that the controller and the plugin share with the chart.

/// The controller's ServiceAccount, Deployment, Lease and bindings, and its name in Events.
pub const CONTROLLER: &str = "headroom-controller";
pub const AGENT_ACCOUNT: &str = "headroom-agent";
/// Both the Secret and the ConfigMap.
pub const AUTHORITY: &str = "headroom-ca";
/// Both the Service and its EndpointSlice.
pub const FEED: &str = "headroom-feed";
pub const FEED_PORT: &str = "feed";
/// The ConfigMap in Headroom's namespace that pauses the whole cluster by existing. It is an object
/// of its own, so that deleting the Lease or the CA's ConfigMap cannot end a pause.
pub const PAUSE: &str = "headroom-pause";
pub const FEED_AUDIENCE: &str = "headroom.dev/feed";
/// The Service.
pub const WEBHOOK: &str = "headroom-webhook";
/// Both the mutating and the validating one.
pub const WEBHOOK_CONFIGURATION: &str = "headroom";
pub const POD_HOOK: &str = "pods.headroom.dev";
pub const POLICY_HOOK: &str = "policies.headroom.dev";

pub fn webhook_host(namespace: &str) -> String {
    format!("{WEBHOOK}.{namespace}.svc")
}

pub fn feed_host(namespace: &str) -> String {
    format!("{FEED}.{namespace}.svc")
}

/// Whether it can be an object's name. In a URL, anything else might ask for something else.
pub fn is_valid(text: &str) -> bool {
    let is_label = |it: &str| {
        let allowed = |it: u8| it.is_ascii_lowercase() || it.is_ascii_digit() || it == b'-';
        !it.is_empty() && it.bytes().all(allowed) && it.trim_matches('-') == it
    };
    text.len() <= 253 && text.split('.').all(is_label)
}
