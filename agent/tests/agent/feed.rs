//! The whole daemon against a TLS server on loopback.

use std::{fs, net::SocketAddr, path::PathBuf, time::Duration};

use headroom_agent::{Daemon, FeedOptions, Options, Root};
use headroom_model::{Directive, Event, PodDirective, Report, Thresholds};
use headroom_proto::{FromAgent, FromController};
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::sleep,
};

use crate::{
    controller::{Call, Controller, NAME, soon},
    folder::{Group, UID, id, root},
};

/// An agent that has yet to be given its CA and token, and a controller that waits for it.
struct Pair {
    _root: TempDir,
    app: Group,
    controller: Controller,
    ca_file: PathBuf,
    token_file: PathBuf,

    debug: SocketAddr,
    health: SocketAddr,
}

impl Pair {
    async fn start() -> Self {
        let any_port: SocketAddr = "127.0.0.1:0".parse().unwrap();
        let controller = Controller::start().await;
        let root = root();
        let app = Group::pod(root.path()).container(1);
        let [ca_file, token_file] = ["ca.crt", "token"].map(|name| root.path().join(name));
        let feed = FeedOptions {
            controller: controller.address.to_string().parse().unwrap(),
            server_name: NAME.into(),
            ca_file: ca_file.clone(),
            token_file: token_file.clone(),
        };
        let options = Options {
            feed,
            debug_address: any_port,
            health_address: any_port,
            brake: false,
            proc_root: None,
        };
        let daemon = Daemon::bind(Root::open(root.path()).unwrap(), options).await.unwrap();
        let (debug, health) = (daemon.debug_address().unwrap(), daemon.health_address().unwrap());
        tokio::spawn(daemon.run(std::future::pending()));
        page_with(health, "/readyz", "200 OK").await;
        Self { _root: root, app, controller, ca_file, token_file, debug, health }
    }

    async fn call(&mut self) -> Call {
        fs::write(&self.ca_file, &self.controller.ca).unwrap();
        fs::write(&self.token_file, "right\n").unwrap();
        self.controller.call().await
    }
}

async fn request(address: SocketAddr, path: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
    stream
}

async fn page_with(address: SocketAddr, path: &str, wanted: &str) -> String {
    soon(async {
        loop {
            let mut page = String::new();
            request(address, path).await.read_to_string(&mut page).await.unwrap();
            if page.contains(wanted) {
                return page;
            }
            sleep(Duration::from_millis(20)).await;
        }
    })
    .await
}

#[tokio::test]
async fn what_is_unacknowledged_is_replayed_older_between_hello_and_state() {
    let mut pair = Pair::start().await;
    let mut call = pair.call().await;
    let hello = call.next().await;
    assert!(matches!(hello, FromAgent::Hello(_)));
    pair.app.count_kills(1, 1, 0);
    assert_eq!(call.event().await.0, 1);
    pair.app.count_kills(2, 2, 0);
    let (_, unacknowledged) = call.event().await;
    call.outgoing.send(Ok(FromController::Ack(1))).unwrap();
    page_with(pair.debug, "/feed", r#""unacknowledged_events":1"#).await;
    drop(call);

    let mut call = pair.call().await;
    assert_eq!(call.next().await, hello);
    assert!(matches!(call.next().await, FromAgent::Event { sequence: 1, .. }), "a recent kill");
    let FromAgent::Event { sequence: 2, event } = call.next().await else { panic!() };
    assert_eq!(Event { age: unacknowledged.age, ..event.clone() }, unacknowledged);
    assert!(event.age > unacknowledged.age);
    let FromAgent::Report(Report::State(state)) = call.next().await else { panic!() };
    assert_eq!(state.containers[0].container, id(1).into());
}

#[tokio::test]
async fn each_obstacle_to_connecting_is_named_and_no_kill_is_lost_meanwhile() {
    let mut pair = Pair::start().await;
    pair.app.count_kills(1, 1, 0);
    page_with(pair.debug, "/feed", "cannot read the CA file").await;
    let stranger = rcgen::generate_simple_self_signed([NAME.into()]).unwrap();
    fs::write(&pair.ca_file, stranger.cert.pem()).unwrap();
    fs::write(&pair.token_file, "stale").unwrap();
    page_with(pair.debug, "/feed", "invalid peer certificate").await;
    fs::write(&pair.ca_file, &pair.controller.ca).unwrap();
    page_with(pair.debug, "/feed", "wrong token").await;
    assert_eq!(pair.call().await.event().await.0, 1);
}

#[tokio::test]
async fn a_directive_sets_names_thresholds_and_the_summary_interval_and_heartbeats_come() {
    let mut pair = Pair::start().await;
    pair.app.write("memory.max", "20000000");
    let mut call = pair.call().await;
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
    };
    call.outgoing.send(Ok(FromController::Directive(Directive::Pods(vec![pod])))).unwrap();
    assert_eq!(call.event().await.1.evidence.harm().name(), "memory_near_limit");
    for _ in 0..2 {
        call.until(|message| {
            matches!(message, FromAgent::Report(Report::Summary(_))).then_some(())
        })
        .await;
    }
    call.until(|message| (message == FromAgent::Report(Report::Heartbeat)).then_some(())).await;
    page_with(pair.debug, "/containers", r#""container":"app""#).await;
}

#[tokio::test]
async fn the_debug_port_needs_no_controller_and_the_health_port_names_no_pod() {
    let pair = Pair::start().await;
    let mut stream = request(pair.debug, "/events/stream").await;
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
