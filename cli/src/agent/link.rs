//! One HTTP connection to an agent, inside a port-forward. It opens no local port.

use std::{fmt, time::Duration};

use futures::{Stream, stream};
use http_body_util::{BodyExt, Limited};
use hyper::{
    Request,
    body::Incoming,
    client::conn::http1::{SendRequest, handshake},
};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::Portforwarder};
use serde::de::DeserializeOwned;
use tokio::{task::JoinSet, time::timeout};

use crate::cluster::{Cluster, RequestError};

const DEBUG_PORT: u16 = 7080;
const PATIENCE: Duration = Duration::from_secs(10);
/// Several times what the most containers that an agent watches come to.
const LONGEST_PAGE: usize = 16 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LinkError {
    /// With Headroom's namespace.
    Forbidden(String),
    Failed(String),
}

impl LinkError {
    pub(crate) fn refused(home: &Cluster, error: &RequestError) -> Self {
        match error.code {
            Some(403) => Self::Forbidden(home.namespace.clone().unwrap_or_default()),
            _ => Self::Failed(error.to_string()),
        }
    }

    fn broken(cause: impl fmt::Display) -> Self {
        Self::Failed(format!("the connection to the agent failed: {cause}"))
    }
}

impl fmt::Display for LinkError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forbidden(namespace) => write!(
                f,
                "asking agents takes list on pods, and get and create on pods/portforward, in \
                 {namespace}"
            ),
            Self::Failed(cause) => f.write_str(cause),
        }
    }
}

/// Dropping it closes the connection.
pub(crate) struct Link {
    requests: SendRequest<String>,
    _forwarder: Forwarder,
    _connection: JoinSet<hyper::Result<()>>,
}

struct Forwarder(Portforwarder);

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Link {
    pub(crate) async fn open(home: &Cluster, agent: &Pod) -> Result<Self, LinkError> {
        let (pods, name) = (home.api::<Pod>(), agent.name_any());
        let forwarder = home.ask(pods.portforward(&name, &[DEBUG_PORT])).await;
        let mut forwarder = Forwarder(forwarder.map_err(|it| LinkError::refused(home, &it))?);
        let stream = forwarder.0.take_stream(DEBUG_PORT);
        let stream = stream.ok_or_else(|| LinkError::broken("its port was not forwarded"))?;
        let (requests, connection) =
            handshake(TokioIo::new(stream)).await.map_err(LinkError::broken)?;
        Ok(Self { requests, _forwarder: forwarder, _connection: JoinSet::from_iter([connection]) })
    }

    pub(crate) async fn page<T: DeserializeOwned>(&mut self, path: &str) -> Result<T, LinkError> {
        let body = Limited::new(self.get(path).await?, LONGEST_PAGE);
        let bytes = patiently(body.collect()).await?.to_bytes();
        serde_json::from_slice(&bytes).map_err(|cause| {
            LinkError::Failed(format!(
                "cannot read the agent's {path}: {cause}; upgrade this plugin"
            ))
        })
    }

    /// Each line of an endless page. It ends when the connection does.
    pub(crate) async fn lines(
        mut self,
        path: &str,
    ) -> Result<impl Stream<Item = Vec<u8>> + use<>, LinkError> {
        let body = self.get(path).await?;
        Ok(stream::unfold((self, body, Vec::new()), async |(link, mut body, mut unread)| {
            while unread.len() < LONGEST_PAGE {
                if let Some(end) = unread.iter().position(|&byte| byte == b'\n') {
                    return Some((unread.drain(..=end).collect(), (link, body, unread)));
                }
                unread.extend(body.frame().await?.ok()?.into_data().unwrap_or_default());
            }
            None
        }))
    }

    async fn get(&mut self, path: &str) -> Result<Incoming, LinkError> {
        let request = Request::get(path).header("host", "localhost").body(String::new());
        patiently(self.requests.ready()).await?;
        let answer =
            patiently(self.requests.send_request(request.map_err(LinkError::broken)?)).await?;
        match answer.status() {
            status if status.is_success() => Ok(answer.into_body()),
            status => Err(LinkError::Failed(format!("the agent answers {path} with {status}"))),
        }
    }
}

async fn patiently<T>(
    work: impl Future<Output = Result<T, impl fmt::Display>>,
) -> Result<T, LinkError> {
    let late = |_| LinkError::broken(format_args!("no answer in {PATIENCE:?}"));
    timeout(PATIENCE, work).await.map_err(late)?.map_err(LinkError::broken)
}
