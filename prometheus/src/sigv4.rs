//! Signs queries for Amazon Managed Service for Prometheus.

use std::{
    collections::HashMap,
    time::{Duration, SystemTime},
};

use aws_config::{BehaviorVersion, Region, sts::AssumeRoleProvider};
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, error::CredentialsError},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4::SigningParams,
};
use aws_smithy_http_client::tls::{Provider, rustls_provider::CryptoMode};
use headroom_api::{SourceProblem, names, spec::Sigv4};
use headroom_model::Timestamp;
use http::Request;
use tokio::sync::Mutex;

use crate::{NoData, Wording, server::root_cause};

const SERVICE: &str = "aps";
/// Credentials are fetched again after this long, or this long before they expire.
const RENEWAL: Duration = Duration::from_mins(5);

/// This program's AWS identity, found where AWS's own tools look: the environment, a profile, a
/// service account's token, EKS Pod Identity and the node's role.
pub struct AwsIdentity {
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    /// With when to fetch them again. The lock is held meanwhile, so that only one query does.
    known: Mutex<HashMap<Sigv4, (Credentials, SystemTime)>>,
}

impl AwsIdentity {
    pub fn new(clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { clock: Box::new(clock), known: Mutex::default() }
    }

    pub(crate) async fn sign(
        &self,
        request: &mut Request<String>,
        how: &Sigv4,
        wording: &Wording,
    ) -> Result<(), NoData> {
        let credentials = self.credentials(how).await.map_err(|error| {
            let lack = match error {
                CredentialsError::CredentialsNotLoaded(_) => wording.no_aws_identity.into(),
                error => {
                    format!("{}; check the IAM role, and {}", root_cause(&error), wording.role_arn)
                }
            };
            NoData(SourceProblem::Credentials, format!("needs a signature, but {lack}"))
        })?;
        add_signature(request, credentials, &how.region, self.now()).map_err(|error| {
            NoData(SourceProblem::Credentials, format!("needs a signature, but {error}"))
        })
    }

    async fn credentials(&self, how: &Sigv4) -> Result<Credentials, CredentialsError> {
        let (mut known, now) = (self.known.lock().await, self.now());
        known.retain(|_, (_, renewal)| now < *renewal);
        if let Some((credentials, _)) = known.get(how) {
            return Ok(credentials.clone());
        }
        // Boxed, since every reader's task would otherwise have room for it.
        let credentials = Box::pin(fetch(how)).await?;
        let renewal = credentials.expiry().map_or(now + RENEWAL, |expiry| expiry - RENEWAL);
        known.insert(how.clone(), (credentials.clone(), renewal));
        Ok(credentials)
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs((self.clock)().unix_seconds())
    }
}

async fn fetch(Sigv4 { region, role_arn }: &Sigv4) -> Result<Credentials, CredentialsError> {
    let http =
        aws_smithy_http_client::Builder::new().tls_provider(Provider::Rustls(CryptoMode::Ring));
    let loader = aws_config::defaults(BehaviorVersion::latest()).http_client(http.build_https());
    let config = loader.region(Region::new(region.clone())).load().await;
    let Some(role) = role_arn else {
        let own =
            config.credentials_provider().ok_or_else(CredentialsError::not_loaded_no_source)?;
        return own.provide_credentials().await;
    };
    let assumed = AssumeRoleProvider::builder(role).session_name(names::CONTROLLER);
    assumed.configure(&config).build().await.provide_credentials().await
}

fn add_signature(
    request: &mut Request<String>,
    credentials: Credentials,
    region: &str,
    now: SystemTime,
) -> Result<(), tower::BoxError> {
    let identity = credentials.into();
    let parameters = SigningParams::builder().identity(&identity).region(region).name(SERVICE);
    let parameters = parameters.time(now).settings(SigningSettings::default()).build()?;
    let headers = request.headers().iter();
    let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let (method, url) = (request.method().as_str(), request.uri().to_string());
    let signable = SignableRequest::new(method, url, headers, SignableBody::empty())?;
    let (additions, _) = sign(signable, &parameters.into())?.into_parts();
    additions.apply_to_request_http1x(request);
    Ok(())
}
