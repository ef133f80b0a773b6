//! Points the feed's Service at the leader. The Service has no selector, so only this does.

use std::{convert::Infallible, net::SocketAddr, time::Duration};

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tracing::warn;

use crate::{lease::Fence, names};

/// Applying what is already there stores nothing, and it mends a slice that someone deleted.
const REPEAT_EVERY: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub(crate) async fn advertise(
    slices: &Api<EndpointSlice>,
    address: SocketAddr,
    fence: &Fence,
) -> Infallible {
    let slice = Patch::Apply(json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {
            "name": names::FEED,
            "labels": {
                "kubernetes.io/service-name": names::FEED,
                "endpointslice.kubernetes.io/managed-by": "headroom.dev",
            },
        },
        "addressType": if address.is_ipv4() { "IPv4" } else { "IPv6" },
        "endpoints": [{"addresses": [address.ip()], "conditions": {"ready": true}}],
        "ports": [{"name": names::FEED_PORT, "port": address.port(), "protocol": "TCP"}],
    }));
    let params = PatchParams::apply(names::CONTROLLER).force();
    loop {
        let pause = match fence.call(slices.patch(names::FEED, &params, &slice)).await {
            Ok(_) => REPEAT_EVERY,
            Err(error) => {
                warn!(%error, "cannot point the feed's Service here, so agents cannot connect");
                RETRY_AFTER
            }
        };
        tokio::time::sleep(pause).await;
    }
}
