//! Kubernetes versions.

use headroom_api::native::{OLDEST_MINOR, minor};
use kube::Client;

use crate::{StartError, client::call};

/// The API server's minor version, if Headroom can work with it.
pub(crate) async fn of_server(client: &Client) -> Result<u32, StartError> {
    let info = call::with_deadline(client.apiserver_version()).await?;
    // Built outside a release, a server has only `major` and `minor`.
    let declared = minor(&format!("{}.{}", info.major, info.minor));
    let found = declared.or_else(|| minor(&info.git_version));
    found.filter(|&minor| minor >= OLDEST_MINOR).ok_or(StartError::TooOld(info.git_version))
}

#[cfg(test)]
mod tests {
    use axum::{Json, Router};
    use headroom_testkit::http;

    use super::*;

    #[tokio::test]
    async fn a_cluster_without_in_place_resize_is_refused_by_its_version() {
        let info = serde_json::json!({"major": "1", "minor": "32+", "gitVersion": "v1.32.9-eks"});
        let server = http::serve(Router::new().fallback(async || Json(info))).await;
        let url = format!("http://{server}").parse().unwrap();
        let error = of_server(&kube::Config::new(url).try_into().unwrap()).await.unwrap_err();
        let message = error.to_string();
        assert!(message.contains("v1.32.9-eks") && message.contains("needs 1.33"), "{message}");
    }

    #[test]
    fn vendors_suffixes_are_ignored() {
        let versions = ["v1.34.2-eks-1a2b3c", "v1.33.1+k3s1", "1.35+", "v1.100.0", "", "v0.0.0"];
        assert_eq!(versions.map(minor), [Some(34), Some(33), Some(35), Some(100), None, None]);
    }
}
