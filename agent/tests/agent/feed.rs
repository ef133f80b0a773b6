//! The whole daemon against a TLS server on loopback.

use std::{net::SocketAddr, time::Duration};

use headroom_model::{Directive, Event, PodDirective, Report, Thresholds};
use headroom_proto::{FromAgent, FromController};
use headroom_testkit::{
    agent::Agent,
    cgroup::{FakeCgroup, UID, id},
    controller::{FakeController, FeedStream, NAME, TOKEN},
    http,
    wait::{eventually, soon},
};
use tokio::io::AsyncReadExt;

/// An agent that has yet to be given its CA and token, and a controller that waits for it.
struct Pair {
    app: FakeCgroup,
    controller: FakeController,
    debug: SocketAddr,
    health: SocketAddr,
}

impl Pair {
    async fn start() -> Self {
        let (app, controller) = (FakeCgroup::app(), FakeController::start().await);
        let Agent { debug, health } = Agent::start(&app.root, controller.address, NAME);
        http::until_ready(health).await;
        Self { app, controller, debug, health }
    }

    async fn connect(&mut self) -> FeedStream {
        self.app.root.mount_credentials(&self.controller.ca, &format!("{TOKEN}\n"));
        self.controller.accept().await
    }
}

async fn page_with(address: SocketAddr, path: &str, wanted: &str) -> String {
    let page = async || http::response(address, path).await.filter(|page| page.contains(wanted));
    eventually(wanted, page).await
}

#[tokio::test]
async fn what_is_unacknowledged_is_replayed_older_between_hello_and_state() {
    let mut pair = Pair::start().await;
    let mut stream = pair.connect().await;
    let hello = stream.receive().await;
    assert!(matches!(hello, FromAgent::Hello(_)));
    pair.app.count_kills(1, 1, 0);
    assert_eq!(stream.event().await.0, 1);
    pair.app.count_kills(2, 2, 0);
    let (_, unacknowledged) = stream.event().await;
    stream.outgoing.send(Ok(FromController::Ack(1))).unwrap();
    page_with(pair.debug, "/feed", r#""unacknowledged_events":1"#).await;
    drop(stream);

    let mut stream = pair.connect().await;
    assert_eq!(stream.receive().await, hello);
    assert!(
        matches!(stream.receive().await, FromAgent::Event { sequence: 1, .. }),
        "a recent kill"
    );
    let FromAgent::Event { sequence: 2, event } = stream.receive().await else { panic!() };
    assert_eq!(Event { age: unacknowledged.age, ..event.clone() }, unacknowledged);
    assert!(event.age > unacknowledged.age);
    let FromAgent::Report(Report::State(state)) = stream.receive().await else { panic!() };
    assert_eq!(state.containers[0].container, id(1).into());
}

#[tokio::test]
async fn each_obstacle_to_connecting_is_named_and_no_kill_is_lost_meanwhile() {
    let mut pair = Pair::start().await;
    pair.app.count_kills(1, 1, 0);
    page_with(pair.debug, "/feed", "cannot read the CA file").await;
    let stranger = rcgen::generate_simple_self_signed([NAME.into()]).unwrap();
    pair.app.root.mount_credentials(&stranger.cert.pem(), "stale");
    page_with(pair.debug, "/feed", "invalid peer certificate").await;
    pair.app.root.mount_credentials(&pair.controller.ca, "stale");
    page_with(pair.debug, "/feed", "wrong token").await;
    assert_eq!(pair.connect().await.event().await.0, 1);
}

#[tokio::test]
async fn a_directive_sets_names_thresholds_and_the_summary_interval_and_heartbeats_come() {
    let mut pair = Pair::start().await;
    pair.app.write("memory.max", "20000000");
    let mut stream = pair.connect().await;
    let pod = PodDirective {
        uid: UID.into(),
        namespace: "shop".into(),
        name: "api-0".into(),
        containers: vec![(id(1).into(), "app".into())],
        thresholds: Thresholds {
            memory_near_limit: headroom_model::Ratio::percent(50),
            ..Thresholds::default()
        },
        summary_interval: Duration::from_secs(1),
        is_covered: true,
    };
    stream.outgoing.send(Ok(FromController::Directive(Directive::Pods(vec![pod])))).unwrap();
    assert_eq!(stream.event().await.1.evidence.harm().name(), "memory_near_limit");
    for _ in 0..2 {
        stream.until(|message| matches!(message, FromAgent::Report(Report::Summary(_)))).await;
    }
    stream.until(|message| message == FromAgent::Report(Report::Heartbeat)).await;
    page_with(pair.debug, "/containers", r#""container":"app""#).await;
}

#[tokio::test]
async fn the_debug_port_needs_no_controller_and_the_health_port_names_no_pod() {
    let pair = Pair::start().await;
    let mut stream = http::request(pair.debug, "/events/stream").await.unwrap();
    let mut streamed = Vec::new();
    soon(stream.read_buf(&mut streamed)).await.unwrap();
    pair.app.count_kills(1, 1, 0);
    while !String::from_utf8_lossy(&streamed).contains("oom_kill") {
        assert!(soon(stream.read_buf(&mut streamed)).await.unwrap() > 0);
    }
    page_with(pair.debug, "/events", UID).await;
    page_with(pair.debug, "/containers", r#""working_set_bytes":10485760"#).await;
    page_with(pair.debug, "/kernel", r#""lacks":[]"#).await;
    page_with(pair.health, "/healthz", "200 OK").await;
    page_with(pair.health, "/containers", "404").await;
    let metrics = page_with(pair.health, "/metrics", r#"events_total{kind="oom_kill"} 1"#).await;
    assert!(!metrics.contains(UID));
}
