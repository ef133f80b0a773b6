//! One request to Prometheus: to that address alone, and bounded in size and time.

use std::{collections::BTreeMap, error::Error, iter::successors, sync::Arc, time::Duration};

use headroom_api::{
    Credential, PrometheusSource, SourceProblem,
    spec::{Sigv4, Tls},
};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_rustls::HttpsConnector;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::client::ConfigExt;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tower::BoxError;

use crate::{
    AwsIdentity, Endpoint, NoData, Range, Wording,
    answer::{self, Series},
};

const RANGE_DEADLINE: Duration = Duration::from_mins(1);
const INSTANT_DEADLINE: Duration = Duration::from_secs(10);
/// A week of one container is about 70 KiB.
const LONGEST_ANSWER: usize = 8 << 20;

pub enum Route {
    /// To the URL that `/api/v1` is under. It follows no redirect and uses no proxy.
    Direct(String),
    /// Through the API server's proxy to a Service, under this path.
    Proxy(kube::Client, Endpoint, String),
}

enum Transport {
    Direct(Box<Client<HttpsConnector<HttpConnector>, String>>),
    Proxy(kube::Client),
}

pub struct Server {
    /// How messages name it.
    address: String,
    /// What comes before `/api/v1` in a request.
    base: String,
    parameters: BTreeMap<String, String>,
    headers: HeaderMap,
    signer: Option<(Arc<AwsIdentity>, Sigv4)>,
    transport: Transport,
    pub(crate) wording: &'static Wording,
}

impl Server {
    pub fn new(
        route: Route,
        source: &PrometheusSource,
        token: Option<&str>,
        aws: &Arc<AwsIdentity>,
        wording: &'static Wording,
    ) -> Result<Self, NoData> {
        let (address, base, transport) = match route {
            Route::Direct(url) => {
                let connector = connector(&url, &source.tls, wording)?;
                let client = Client::builder(TokioExecutor::new()).build(connector);
                (url.clone(), url, Transport::Direct(client.into()))
            }
            Route::Proxy(client, Endpoint { namespace, name, port, .. }, path) => (
                format!("the Service {namespace}/{name}:{port}{path}"),
                format!("/api/v1/namespaces/{namespace}/services/{name}:{port}/proxy{path}"),
                Transport::Proxy(client),
            ),
        };
        let signer = match &source.credential {
            Credential::Aws(how) => Some((aws.clone(), how.clone())),
            _ => None,
        };
        let (parameters, headers) =
            (source.query_parameters.clone(), headers(source, token, wording)?);
        Ok(Self { address, base, parameters, headers, signer, transport, wording })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub(crate) async fn range(&self, query: &str, range: Range) -> Result<Vec<Series>, NoData> {
        let span = [
            ("start", range.start.unix_seconds()),
            ("end", range.end.unix_seconds()),
            ("step", range.step.as_secs()),
        ];
        let request = self.request("query_range", query, &span, RANGE_DEADLINE)?;
        let fix = format!("shorten {}", self.wording.window);
        self.ask(request, (RANGE_DEADLINE, &fix), |status, body| {
            answer::matrix(status, body, range)
        })
        .await
    }

    /// The present value of each series. Any may be NaN or infinite.
    pub async fn instant(&self, query: &str) -> Result<Vec<f64>, NoData> {
        let request = self.request("query", query, &[], INSTANT_DEADLINE)?;
        self.ask(request, (INSTANT_DEADLINE, "use a recording rule"), answer::instant).await
    }

    /// Checks that it answers as Prometheus does.
    pub async fn probe(&self) -> Result<(), NoData> {
        let request = self.request("query", "vector(1)", &[], INSTANT_DEADLINE)?;
        self.ask(request, (INSTANT_DEADLINE, "check that it is up"), answer::instant)
            .await
            .map(drop)
    }

    async fn ask<T>(
        &self,
        request: Request<String>,
        (deadline, fix): (Duration, &str),
        parse: impl FnOnce(StatusCode, &[u8]) -> Result<T, NoData>,
    ) -> Result<T, NoData> {
        let answer =
            tokio::time::timeout(deadline, self.send(request)).await.unwrap_or_else(|_| {
                Err(NoData(
                    SourceProblem::Slow,
                    format!("did not answer within {deadline:?}; {fix}"),
                ))
            });
        let answer = answer.and_then(|(status, body)| parse(status, &body));
        answer.map_err(|NoData(problem, what)| NoData(problem, format!("{} {what}", self.address)))
    }

    fn request(
        &self,
        path: &str,
        query: &str,
        span: &[(&str, u64)],
        deadline: Duration,
    ) -> Result<Request<String>, NoData> {
        // Ours come first, because the first of two with one name counts.
        let parameters = form_urlencoded::Serializer::new(String::new())
            .append_pair("query", query)
            .extend_pairs(span.iter().map(|(name, seconds)| (name, seconds.to_string())))
            .append_pair("timeout", &format!("{}s", deadline.as_secs()))
            .extend_pairs(&self.parameters)
            .finish()
            // Servers disagree on whether a plus is a space when they check a signature.
            .replace('+', "%20");
        let mut request = Request::default();
        *request.uri_mut() =
            uri(&format!("{}/api/v1/{path}?{parameters}", self.base), self.wording)?;
        *request.headers_mut() = self.headers.clone();
        Ok(request)
    }

    async fn send(&self, mut request: Request<String>) -> Result<(StatusCode, Vec<u8>), NoData> {
        if let Some((identity, how)) = &self.signer {
            identity.sign(&mut request, how, self.wording).await?;
        }
        let unreachable = |error: &(dyn Error + 'static)| {
            let cause = root_cause(error);
            // The TLS library's error comes wrapped in an I/O error, which gives only its text.
            let fix = if cause.contains("certificate") {
                format!("{} must hold the CA of a certificate for that host", self.wording.ca)
            } else {
                format!("check {}, and that the server is up", self.wording.address)
            };
            NoData(SourceProblem::Unreachable, format!("cannot be reached: {cause}; {fix}"))
        };
        match &self.transport {
            Transport::Direct(client) => {
                self.receive(client.request(request).await.map_err(|error| unreachable(&error))?)
                    .await
            }
            Transport::Proxy(client) => {
                let response = client.send(request.map(|body| body.into_bytes().into())).await;
                let (status, body) =
                    self.receive(response.map_err(|error| unreachable(&error))?).await?;
                answer::of_proxy(status, &body, self.wording).map_or(Ok((status, body)), Err)
            }
        }
    }

    async fn receive(
        &self,
        response: Response<impl BodyExt<Error: Into<BoxError>>>,
    ) -> Result<(StatusCode, Vec<u8>), NoData> {
        let status = response.status();
        match Limited::new(response.into_body(), LONGEST_ANSWER).collect().await {
            Ok(body) => Ok((status, body.to_bytes().into())),
            Err(error) if error.is::<LengthLimitError>() => Err(NoData(
                SourceProblem::BadAnswer,
                format!("sent more than {} MiB; {}", LONGEST_ANSWER >> 20, self.wording.too_large),
            )),
            Err(error) => Err(NoData(
                SourceProblem::Partial,
                format!("broke off its answer: {}", root_cause(&*error)),
            )),
        }
    }
}

fn uri(text: &str, wording: &Wording) -> Result<Uri, NoData> {
    text.parse()
        .map_err(|error| misconfigured(format!("{} is not a URL: {error}", wording.address)))
}

/// Builds the connector with kube, which has the needed trust settings and the same TLS stack.
fn connector(
    address: &str,
    tls: &Tls,
    wording: &Wording,
) -> Result<HttpsConnector<HttpConnector>, NoData> {
    let mut config = kube::Config::new(uri(address, wording)?);
    config.accept_invalid_certs = tls.insecure_skip_verify == Some(true);
    if let Some(pem) = &tls.ca {
        let roots = CertificateDer::pem_slice_iter(pem.as_bytes()).map(|root| Ok(root?.to_vec()));
        let roots = roots.collect::<Result<_, rustls::pki_types::pem::Error>>();
        config.root_cert = Some(
            roots.map_err(|error| misconfigured(format!("{} is not PEM: {error}", wording.ca)))?,
        );
    } else if config.accept_invalid_certs || address.starts_with("http:") {
        // The system's roots are not needed, and may be missing.
        config.root_cert = Some(Vec::new());
    }
    config.rustls_https_connector().map_err(|error| {
        misconfigured(format!("{} must hold the server's CA: {}", wording.ca, root_cause(&error)))
    })
}

fn headers(
    source: &PrometheusSource,
    token: Option<&str>,
    wording: &Wording,
) -> Result<HeaderMap, NoData> {
    // `Host` would pick another site behind an allowed address, and the rest shape the exchange.
    const OURS: [HeaderName; 7] = [
        header::ACCEPT_ENCODING,
        header::AUTHORIZATION,
        header::CONNECTION,
        header::CONTENT_LENGTH,
        header::HOST,
        header::TRANSFER_ENCODING,
        header::UPGRADE,
    ];
    let mut headers = HeaderMap::new();
    for (name, value) in &source.headers {
        match (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            (Ok(name), Ok(value)) if !OURS.contains(&name) => headers.insert(name, value),
            _ => {
                return Err(misconfigured(format!(
                    "{} has {name:?}, which cannot be sent; remove it",
                    wording.headers
                )));
            }
        };
    }
    if let Some(token) = token {
        let mut value = HeaderValue::try_from(format!("Bearer {token}")).map_err(|_| {
            NoData(SourceProblem::Credentials, "the bearer token must be one line of text".into())
        })?;
        value.set_sensitive(true);
        headers.insert(header::AUTHORIZATION, value);
    }
    Ok(headers)
}

const fn misconfigured(message: String) -> NoData {
    NoData(SourceProblem::NotAllowed, message)
}

pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
