//! The flags that say where Prometheus is and how to ask it. They mirror a policy's fields.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use headroom_api::{
    Credential, Location, PrometheusSource,
    spec::{LabelMatchers, MetricsSource, Sigv4, Tls},
};
use headroom_prometheus::{AwsIdentity, NoData, Route, Server, Wording};
use serde_json::{Value, json};

use crate::{
    cluster::Cluster,
    problem::{Problem, require},
    view::scan::discovery::{self, Address},
};

const WORDING: Wording = Wording {
    address: "--prometheus",
    matchers: "--label-matcher",
    headers: "--header",
    ca: "--prometheus-ca",
    window: "--history-window",
    role_arn: "--sigv4-role-arn",
    too_large: "shorten --history-window",
    no_aws_identity: "no AWS credentials were found; export them, or set AWS_PROFILE",
};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Prometheus options")]
pub(super) struct Flags {
    /// A URL, or NAMESPACE/SERVICE[:PORT][/PATH] to go through the API server [default: found by its Service]
    #[arg(long, value_name = "ADDRESS")]
    prometheus: Option<Address>,
    /// A label that this cluster's series have in a shared store; it can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    label_matcher: Vec<(String, String)>,
    /// A header for each query, such as X-Scope-OrgID=prod; it can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    header: Vec<(String, String)>,
    /// A parameter for each query, such as dedup=true; it can be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = pair)]
    query_parameter: Vec<(String, String)>,
    /// A file with a bearer token, for a URL
    #[arg(long, value_name = "FILE")]
    prometheus_token_file: Option<PathBuf>,
    /// The certificates to trust in PEM, for an https URL
    #[arg(long, value_name = "FILE")]
    prometheus_ca: Option<PathBuf>,
    /// Trust any server at an https URL
    #[arg(long, conflicts_with = "prometheus_ca")]
    prometheus_insecure_skip_verify: bool,
    /// Sign queries with your AWS identity, for Amazon Managed Service for Prometheus
    #[arg(long, value_name = "REGION", conflicts_with = "prometheus_token_file", value_parser = crate::command::flags::object_name)]
    sigv4_region: Option<String>,
    /// An IAM role to assume first
    #[arg(long, value_name = "ARN", requires = "sigv4_region")]
    sigv4_role_arn: Option<String>,
}

pub(super) struct Connection {
    pub(super) server: Server,
    pub(super) source: PrometheusSource,
    /// A policy's `metricsSource.prometheus` for the same server, if it needs nothing secret.
    pub(super) for_policies: Option<Value>,
}

impl Flags {
    pub(super) async fn connect(&self, cluster: &Cluster) -> Result<Connection> {
        let route = self.route(cluster).await?;
        let address = match &route {
            Route::Direct(url) => url.clone(),
            Route::Proxy(_, endpoint, path) => endpoint.url_by_name() + path,
        };
        let source = self.source(address.clone())?;
        let for_policies =
            (matches!(route, Route::Proxy(..)) && self.header.is_empty()).then(|| {
                let mut fields = json!({"address": address});
                for (name, pairs) in [
                    ("labelMatchers", &source.matchers.0),
                    ("queryParameters", &source.query_parameters),
                ] {
                    if !pairs.is_empty() {
                        fields[name] = json!(pairs);
                    }
                }
                fields
            });

        let token = self.prometheus_token_file.as_deref().map(text_of).transpose()?;
        let aws = Arc::new(AwsIdentity::new(|| jiff::Timestamp::now().into()));
        let problem = |NoData(_, message)| Problem::without_fix(message);
        let server = Server::new(route, &source, token.as_deref().map(str::trim), &aws, &WORDING);
        let server = server.map_err(problem)?;
        server.probe().await.map_err(problem)?;
        Ok(Connection { server, source, for_policies })
    }

    async fn route(&self, cluster: &Cluster) -> Result<Route> {
        if let Some(Address::Url(url)) = &self.prometheus {
            return Ok(Route::Direct(url.clone()));
        }
        let files = self.prometheus_token_file.as_ref().or(self.prometheus_ca.as_ref());
        require!(
            files.is_none() && self.sigv4_region.is_none() && !self.prometheus_insecure_skip_verify,
            "the API server's proxy passes on no token, signature or TLS setting",
            "give --prometheus a URL"
        );
        let (endpoint, path) = match &self.prometheus {
            Some(Address::Service { namespace, name, port, path }) => {
                let mut endpoint = discovery::named(cluster, namespace, name).await?;
                endpoint.port = port.unwrap_or(endpoint.port);
                (endpoint, path.clone())
            }
            _ => (discovery::find(cluster).await?, String::new()),
        };
        Ok(Route::Proxy(cluster.client.clone(), endpoint, path))
    }

    fn source(&self, address: String) -> Result<PrometheusSource> {
        let role_arn = self.sigv4_role_arn.clone();
        let sigv4 = self.sigv4_region.clone().map(|region| Sigv4 { region, role_arn });
        let ca = self.prometheus_ca.as_deref().map(text_of).transpose()?;
        require!(
            ca.as_ref().is_none_or(|pem| pem.contains("-----BEGIN CERTIFICATE-----")),
            "--prometheus-ca holds no certificate",
            "give a file in PEM"
        );
        let mut names = self.query_parameter.iter().map(|(name, _)| name.as_str());
        require!(
            !names.any(|name| ["query", "start", "end", "step", "time", "timeout"].contains(&name)),
            "Headroom sets query, start, end, step, time and timeout",
            "remove that --query-parameter"
        );
        Ok(PrometheusSource {
            location: Location::Address(address),
            credential: sigv4.map_or(Credential::None, Credential::Aws),
            matchers: LabelMatchers(self.label_matcher.iter().cloned().collect()),
            headers: self.header.iter().cloned().collect(),
            query_parameters: self.query_parameter.iter().cloned().collect(),
            tls: Tls { ca, insecure_skip_verify: Some(self.prometheus_insecure_skip_verify) },
            rate_window: MetricsSource::default().rate_window.0,
        })
    }
}

fn text_of(path: &Path) -> Result<String> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// Takes the value in quotes too, as PromQL writes a matcher.
fn pair(text: &str) -> Result<(String, String), &'static str> {
    let is_name = |name: &str| !name.is_empty() && !name.ends_with('!');
    let found = text
        .split_once('=')
        .filter(|(name, value)| is_name(name.trim()) && !value.starts_with('~'));
    let (name, value) = found.ok_or("write NAME=VALUE")?;
    let value = value.trim();
    let bare = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    Ok((name.trim().into(), bare.unwrap_or(value).into()))
}
