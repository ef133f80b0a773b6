//! IDs go as bytes to a controller that asks for that, and arrive as they were.

#![cfg(test)]

use std::{pin::Pin, time::Duration};

use headroom_model::{Report, Summary, Usage};
use headroom_proto::{
    Addressee, Feed, FromAgent, FromController, Incoming, Wire,
    v1::{self, agent_message::Kind, feed_client::FeedClient, feed_server},
};
use tokio::{net::TcpListener, sync::mpsc};
use tokio_stream::{
    Pending, Stream, StreamExt,
    wrappers::{ReceiverStream, TcpListenerStream},
};
use tonic::{
    Request, Response, Status, Streaming,
    transport::{Channel, Server, server::Router},
};

const HEADER: &str = "headroom-packed-ids";
const POD: &str = "0b9c1f52-6d1e-4a57-9c33-7e2f8a41d6b0";
const CONTAINER: &str = "00e1d2c3b4a5968778695a4b3c2d1e0ff0e1d2c3b4a5968778695a4b3c2d1e0f";

/// A controller made from `feed.proto` alone, which passes on what is on the wire.
struct Raw {
    asks_for_packed_ids: bool,
    heard: mpsc::Sender<v1::AgentMessage>,
}

#[tonic::async_trait]
impl feed_server::Feed for Raw {
    type ExchangeStream = Pin<Box<dyn Stream<Item = Result<v1::ControllerMessage, Status>> + Send>>;

    async fn exchange(
        &self,
        request: Request<Streaming<v1::AgentMessage>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        let heard = self.heard.clone();
        let answers: Self::ExchangeStream = Box::pin(request.into_inner().filter_map(move |it| {
            heard.try_send(it.ok()?).unwrap();
            None
        }));
        let mut response = Response::new(answers);
        if self.asks_for_packed_ids {
            response.metadata_mut().insert(HEADER, "true".parse().unwrap());
        }
        Ok(response)
    }
}

struct Silent;

impl Feed for Silent {
    type Outgoing = Pending<Result<FromController, Status>>;

    async fn accept(&self, _: String, _: Incoming<FromAgent>) -> Result<Self::Outgoing, Status> {
        Ok(tokio_stream::pending())
    }
}

async fn connect(server: Router) -> Channel {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(server.serve_with_incoming(TcpListenerStream::new(listener)));
    Channel::from_shared(address).unwrap().connect().await.unwrap()
}

/// Sends a summary, checks that it reads as it was sent, and returns it as it was on the wire.
async fn sent(asks_for_packed_ids: bool, pod: &str, container: &str) -> (Vec<u8>, v1::Summary) {
    let ((heard, mut hearing), (outbox, queued)) = (mpsc::channel(1), mpsc::channel(1));
    let controller = feed_server::FeedServer::new(Raw { asks_for_packed_ids, heard });
    let channel = connect(Server::builder().add_service(controller)).await;
    let opening =
        headroom_proto::open(channel, "token", Addressee::Leader, ReceiverStream::new(queued));
    let _stream = opening.await.unwrap();

    let usage = Usage { span: Duration::from_mins(1), cpu: None, memory: None };
    let summary =
        Summary { pod: pod.into(), container: container.into(), age: Duration::ZERO, usage };
    let message = FromAgent::Report(Report::Summary(summary));
    outbox.send(message.clone()).await.unwrap();
    let wire = hearing.recv().await.unwrap();
    assert_eq!(FromAgent::from_wire(wire.clone()), Ok(Some(message)));
    let Some(Kind::Summary(summary)) = wire.kind else { panic!("{wire:?}") };
    (wire.packed_ids, summary)
}

#[tokio::test]
async fn the_controller_asks_for_packed_ids() {
    let channel = connect(Server::builder().add_service(headroom_proto::server(Silent))).await;
    let mut request = Request::new(tokio_stream::pending());
    request.metadata_mut().insert("authorization", "Bearer token".parse().unwrap());
    let response = FeedClient::new(channel).exchange(request).await.unwrap();
    assert!(response.metadata().contains_key(HEADER));
}

#[tokio::test]
async fn a_controller_that_asks_gets_bytes_in_place_of_text() {
    let (packed, summary) = sent(true, POD, CONTAINER).await;
    assert_eq!(hex::encode(packed), format!("0b9c1f526d1e4a579c337e2f8a41d6b0{CONTAINER}"));
    assert_eq!([summary.pod_uid, summary.container_id], ["", ""]);
}

#[tokio::test]
async fn a_controller_that_does_not_ask_gets_text() {
    let (packed, summary) = sent(false, POD, CONTAINER).await;
    assert_eq!((&*packed, &*summary.pod_uid, &*summary.container_id), (&[][..], POD, CONTAINER));
}

#[tokio::test]
async fn ids_that_packing_would_change_stay_text() {
    let (of_a_static_pod, uppercase) = (POD.replace('-', ""), CONTAINER.to_uppercase());
    for (pod, container) in
        [(&*of_a_static_pod, CONTAINER), (POD, &uppercase), (POD, "abc"), ("ab", CONTAINER)]
    {
        assert!(sent(true, pod, container).await.0.is_empty(), "{pod} {container}");
    }
}
