//! The two ends of the stream, which hide the generated types.

use std::{
    net::IpAddr,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use tokio_stream::{Stream, StreamExt};
use tonic::{
    Request, Response, Status, Streaming, metadata::AsciiMetadataValue, transport::Channel,
};

use crate::{FromAgent, FromController, MAX_MESSAGE_BYTES, Wire, packed_ids, v1};

const AUTHORIZATION: &str = "authorization";
const BEARER: &str = "Bearer ";
const STANDBY: &str = "headroom-standby";
const PACKED_IDS: &str = "headroom-packed-ids";

/// The replica that a stream is meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Addressee {
    Leader,
    /// It may have taken over by the time that the stream opens.
    Standby,
}

/// The stream of validated messages from the other side.
#[derive(Debug)]
pub struct Incoming<M: Wire> {
    messages: Streaming<M::Message>,
    peer: Option<IpAddr>,
    addressee: Addressee,
}

impl<M: Wire> Incoming<M> {
    /// The next message of a known kind, or `None` once the other side has closed the stream.
    /// One that breaks the contract gives `INVALID_ARGUMENT`. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<M>, Status> {
        while let Some(message) = self.messages.message().await? {
            let decoded = M::from_wire(message);
            if let Some(known) = decoded.map_err(|why| Status::invalid_argument(why.to_string()))? {
                return Ok(Some(known));
            }
        }
        Ok(None)
    }
}

impl Incoming<FromAgent> {
    /// The address that the connection comes from.
    pub const fn peer(&self) -> Option<IpAddr> {
        self.peer
    }

    pub const fn addressee(&self) -> Addressee {
        self.addressee
    }
}

/// Opens the agent's end.
pub async fn open(
    channel: Channel,
    token: &str,
    addressee: Addressee,
    outgoing: impl Stream<Item = FromAgent> + Send + 'static,
) -> Result<Incoming<FromController>, Status> {
    let mut credentials: AsciiMetadataValue = format!("{BEARER}{token}")
        .parse()
        .map_err(|_| Status::unauthenticated("the token has characters that no token has"))?;
    credentials.set_sensitive(true);
    // Sending begins before the controller has answered.
    let may_pack = Arc::new(AtomicBool::new(false));
    let mut request = Request::new(on_the_wire(outgoing, may_pack.clone()));
    request.metadata_mut().insert(AUTHORIZATION, credentials);
    if addressee == Addressee::Standby {
        request.metadata_mut().insert(STANDBY, AsciiMetadataValue::from_static("true"));
    }
    let mut client =
        v1::feed_client::FeedClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
    let response = client.exchange(request).await?;
    may_pack.store(response.metadata().contains_key(PACKED_IDS), Ordering::Relaxed);
    Ok(Incoming { messages: response.into_inner(), peer: None, addressee })
}

fn on_the_wire(
    outgoing: impl Stream<Item = FromAgent>,
    may_pack: Arc<AtomicBool>,
) -> impl Stream<Item = v1::AgentMessage> {
    outgoing.map(move |message| {
        let mut wire = message.into_wire();
        if may_pack.load(Ordering::Relaxed) {
            packed_ids::pack(&mut wire);
        }
        wire
    })
}

/// The controller's end.
pub trait Feed: Send + Sync + 'static {
    type Outgoing: Stream<Item = Result<FromController, Status>> + Send + 'static;

    /// Called for each agent that connects with a bearer token, which is yet to be reviewed.
    fn accept(
        &self,
        token: String,
        incoming: Incoming<FromAgent>,
    ) -> impl Future<Output = Result<Self::Outgoing, Status>> + Send;
}

pub type FeedServer<F> = v1::feed_server::FeedServer<Typed<F>>;

/// The service to add to a tonic server.
pub fn server<F: Feed>(feed: F) -> FeedServer<F> {
    FeedServer::from_arc(Arc::new(Typed(feed))).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

#[derive(Debug)]
pub struct Typed<F>(F);

#[tonic::async_trait]
impl<F: Feed> v1::feed_server::Feed for Typed<F> {
    type ExchangeStream = Pin<Box<dyn Stream<Item = Result<v1::ControllerMessage, Status>> + Send>>;

    async fn exchange(
        &self,
        request: Request<Streaming<v1::AgentMessage>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        let header = request.metadata().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token = header.and_then(|value| value.strip_prefix(BEARER)).ok_or_else(|| {
            Status::unauthenticated("send the agent's token as `authorization: Bearer TOKEN`")
        })?;
        let (token, peer) = (token.to_owned(), request.remote_addr().map(|address| address.ip()));
        let is_for_a_standby = request.metadata().contains_key(STANDBY);
        let addressee = if is_for_a_standby { Addressee::Standby } else { Addressee::Leader };
        let incoming = Incoming { messages: request.into_inner(), peer, addressee };
        let outgoing = self.0.accept(token, incoming).await?;
        let outgoing: Self::ExchangeStream = Box::pin(outgoing.map(|it| it.map(Wire::into_wire)));
        let mut response = Response::new(outgoing);
        response.metadata_mut().insert(PACKED_IDS, AsciiMetadataValue::from_static("true"));
        Ok(response)
    }
}
