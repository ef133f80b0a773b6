//! gRPC on the feed's port: the feed itself, health and reflection.

use std::{convert::Infallible, time::Duration};

use headroom_proto::{FILE_DESCRIPTOR_SET, SERVICE_NAME};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{
    body::Incoming,
    server::conn::http2,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::watch,
};
use tokio_rustls::TlsAcceptor;
use tonic::{Status, body::Body, service::Routes, transport::server::Connected};
use tonic_health::{ServingStatus, server::HealthReporter};

use super::{FeedService, Role};
use crate::port::{self, Caller, Ended};

/// With these, a connection whose other end has vanished is closed within 20 seconds.
const PING_EVERY: Duration = Duration::from_secs(10);
const PING_DEADLINE: Duration = Duration::from_secs(10);
/// Time for the reason that a stream ended to reach the agent.
const IDLE: Duration = Duration::from_secs(10);
/// An agent needs one; the others are for health checks and reflection.
const STREAMS_PER_CONNECTION: u32 = 4;
/// What one connection may have sent that has not been read yet.
const WINDOW_BYTES: u32 = 128 << 10;
/// What one stream may hold for a caller that does not read.
const UNSENT_BYTES: usize = 16 << 10;
const HEADER_BYTES: u32 = 16 << 10;
/// Health and reflection need no token, and their requests hold only a name.
const QUESTION_BYTES: usize = 1 << 10;

pub(crate) async fn serve(
    listener: TcpListener,
    tls: TlsAcceptor,
    service: FeedService,
) -> Infallible {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reporting = report_health(reporter, service.intake.role.clone());
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let mut routes = Routes::new(headroom_proto::server(service))
        .add_service(health.max_decoding_message_size(QUESTION_BYTES));
    if let (Ok(new), Ok(old)) = (reflection().build_v1(), reflection().build_v1alpha()) {
        routes = routes
            .add_service(new.max_decoding_message_size(QUESTION_BYTES))
            .add_service(old.max_decoding_message_size(QUESTION_BYTES));
    }
    let routes = routes.prepare();
    let serving = port::serve(listener, IDLE, |socket, caller| {
        serve_connection(socket, tls.clone(), routes.clone(), caller)
    });
    tokio::join!(serving, reporting).0
}

/// Serves one connection with hyper, because tonic's own server cannot close a single one.
async fn serve_connection(
    socket: TcpStream,
    tls: TlsAcceptor,
    routes: Routes,
    caller: Caller,
) -> Ended {
    let (peer, routes) = (socket.connect_info(), TowerToHyperService::new(routes));
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer.clone());
        let is_feed = request.uri().path().split('/').nth(1) == Some(SERVICE_NAME);
        let (answer, caller) = (routes.call(request), caller.clone());
        async move {
            answer
                .await
                .map(|answer| if is_feed { stay_authenticated(answer, &caller) } else { answer })
        }
    });
    let stream = TokioIo::new(Box::pin(tls.accept(socket)).await?);
    let connection = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_DEADLINE)
        .max_header_list_size(HEADER_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .max_send_buf_size(UNSENT_BYTES)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .serve_connection(stream, service);
    Ok(connection.await?)
}

/// Keeps the connection authenticated until an admitted stream ends. A refusal has its status among
/// its headers.
fn stay_authenticated(answer: Response<Body>, caller: &Caller) -> Response<Body> {
    if answer.headers().contains_key(Status::GRPC_STATUS) {
        return answer;
    }
    let authenticated = caller.authenticate();
    answer.map(|body| {
        Body::new(body.map_frame(move |frame| {
            let _held = &authenticated;
            frame
        }))
    })
}

/// Reports the server as always serving, and the feed as serving only on the leader.
async fn report_health(reporter: HealthReporter, mut role: watch::Receiver<Role>) {
    loop {
        let leads = *role.borrow_and_update() == Role::Leader;
        let status = if leads { ServingStatus::Serving } else { ServingStatus::NotServing };
        reporter.set_service_status(SERVICE_NAME, status).await;
        if role.changed().await.is_err() {
            return;
        }
    }
}
