//! What becomes of the brake when the agent's process, or its stream, ends.

use std::time::Duration;

use headroom_proto::FromController;
use headroom_testkit::{
    agent,
    cgroup::{FakeCgroup, MIB, id},
    controller::{FakeController, FeedStream, NAME, TOKEN},
    process::Process,
};
use nix::sys::signal::Signal;
use tonic::Status;

use crate::brake::{limited, permit};

struct Armed {
    app: FakeCgroup,
    controller: FakeController,
    agent: Process,
    stream: FeedStream,
}

impl Armed {
    async fn start() -> Self {
        let (app, mut controller) = (limited(), FakeController::start().await);
        app.root.mount_credentials(&controller.ca, TOKEN);
        let agent = spawn(&app, &controller);
        let mut stream = controller.accept().await;
        assert!(stream.state().await.can_brake);
        let permit = FromController::Directive(permit(512, Duration::from_hours(1)));
        stream.outgoing.send(Ok(permit)).unwrap();
        app.brake_becomes(Some(96));
        Self { app, controller, agent, stream }
    }
}

fn spawn(FakeCgroup { root, .. }: &FakeCgroup, controller: &FakeController) -> Process {
    Process::spawn(agent::run(root.path(), root, controller.address, NAME).arg("--brake"))
}

#[tokio::test(flavor = "multi_thread")]
async fn it_lets_go_when_the_feed_is_lost() {
    let armed = Armed::start().await;
    drop(armed.stream);
    armed.app.brake_becomes(None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewal_of_the_feed_keeps_the_brake_and_its_permit() {
    let mut armed = Armed::start().await;
    armed.stream.outgoing.send(Err(Status::unauthenticated("the token's time is up"))).unwrap();
    let mut stream = armed.controller.accept().await;
    stream.state().await;
    // Only a permit that was kept can move the brake.
    armed.app.limit_memory(256);
    armed.app.brake_becomes(Some(224));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_lets_go_when_a_renewal_does_not_succeed() {
    let armed = Armed::start().await;
    armed.app.root.write("token", "stale");
    armed.stream.outgoing.send(Err(Status::unauthenticated("the token's time is up"))).unwrap();
    armed.app.brake_becomes(None);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_has_let_go_by_the_time_that_sigterm_ends_it() {
    let mut armed = Armed::start().await;
    armed.agent.end(Signal::SIGTERM).await;
    assert_eq!(armed.app.read("memory.high"), "max");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_sigkill_leaves_behind_is_swept_by_the_next_agent_even_under_another_limit() {
    let mut armed = Armed::start().await;
    armed.agent.end(Signal::SIGKILL).await;
    assert_ne!(armed.app.read("memory.high"), "max");
    armed.app.limit_memory(300);
    let _next = spawn(&armed.app, &armed.controller);
    armed.app.brake_becomes(None);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_watchdog_lets_go_for_an_agent_that_is_killed_or_frozen() {
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let armed = Armed::start().await;
        // It is looked at before the braked one.
        let other = armed.app.root.create(armed.app.dir.with_file_name(id(0)));
        let foreign = (115 * MIB + procfs::page_size()).to_string();
        other.write("memory.high", &foreign);
        let _watchdog = Process::spawn(&mut agent::command("watchdog", armed.app.root.path()));
        armed.agent.signal(signal);
        armed.app.brake_becomes(None);
        assert_eq!(other.read("memory.high"), foreign);
    }
}
