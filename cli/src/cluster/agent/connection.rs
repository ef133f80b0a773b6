//! One HTTP connection to an agent, inside a port-forward. It opens no local port.

use std::{fmt::Display, time::Duration};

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

use crate::{
    cluster::Cluster,
    problem::{Problem, problem},
};

const DEBUG_PORT: u16 = 7080;
const TIMEOUT: Duration = Duration::from_secs(10);
/// Several times what the most containers that an agent watches come to.
const LONGEST_PAGE: usize = 16 << 20;

/// Rewords a refusal to name every right that reaching an agent takes.
pub(crate) fn name_rights(home: &Cluster, error: Problem) -> Problem {
    if !error.is_forbidden() {
        return error;
    }
    let rights = "list on pods, and get and create on pods/portforward";
    let cause = format!("asking agents takes {rights}, in {}", home.namespace_name());
    Problem { cause, fix: None, ..error }
}

fn broken(cause: impl Display) -> Problem {
    Problem::without_fix(format!("the connection to the agent failed: {cause}"))
}

/// An open connection to one agent. Dropping it closes the connection.
pub(crate) struct AgentConnection {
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

impl AgentConnection {
    pub(crate) async fn open(home: &Cluster, agent: &Pod) -> Result<Self, Problem> {
        let (pods, name) = (home.api::<Pod>(), agent.name_any());
        let forwarder = home.request(pods.portforward(&name, &[DEBUG_PORT])).await;
        let mut forwarder = Forwarder(forwarder.map_err(|error| name_rights(home, error))?);
        let stream = forwarder.0.take_stream(DEBUG_PORT);
        let stream = stream.ok_or_else(|| broken("its port was not forwarded"))?;
        let (requests, connection) = handshake(TokioIo::new(stream)).await.map_err(broken)?;
        Ok(Self { requests, _forwarder: forwarder, _connection: JoinSet::from_iter([connection]) })
    }

    pub(crate) async fn page<T: DeserializeOwned>(&mut self, path: &str) -> Result<T, Problem> {
        let body = Limited::new(self.get(path).await?, LONGEST_PAGE);
        let bytes = with_timeout(body.collect()).await?.to_bytes();
        serde_json::from_slice(&bytes).map_err(|cause| {
            problem!("cannot read the agent's {path}: {cause}", "upgrade this plugin")
        })
    }

    /// Streams the lines of an endless page, until the connection ends.
    pub(crate) async fn lines(
        mut self,
        path: &str,
    ) -> Result<impl Stream<Item = Vec<u8>> + use<>, Problem> {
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

    async fn get(&mut self, path: &str) -> Result<Incoming, Problem> {
        let request = Request::get(path).header("host", "localhost").body(String::new());
        with_timeout(self.requests.ready()).await?;
        let answer = with_timeout(self.requests.send_request(request.map_err(broken)?)).await?;
        match answer.status() {
            status if status.is_success() => Ok(answer.into_body()),
            status => Err(Problem::without_fix(format!("the agent answers {path} with {status}"))),
        }
    }
}

async fn with_timeout<T>(
    work: impl Future<Output = Result<T, impl Display>>,
) -> Result<T, Problem> {
    let late = |_| broken(format!("no answer in {TIMEOUT:?}"));
    timeout(TIMEOUT, work).await.map_err(late)?.map_err(broken)
}
