//! What becomes of the brake when the agent's process, or its stream, ends.

use std::{fs, process::Stdio, time::Duration};

use headroom_model::Report;
use headroom_proto::{FromAgent, FromController};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;
use tokio::process::{Child, Command};
use tonic::Status;

use crate::{
    brake::{limited, permit},
    controller::{Call, Controller, NAME, soon},
    folder::{Group, MIB, id, root},
};

struct Armed {
    root: TempDir,
    app: Group,
    controller: Controller,
    agent: Child,
    call: Call,
}

impl Armed {
    async fn start() -> Self {
        let (root, mut controller) = (root(), Controller::start().await);
        let app = limited(&root);
        fs::write(root.path().join("ca.crt"), &controller.ca).unwrap();
        fs::write(root.path().join("token"), "right").unwrap();
        let agent = spawn(&root, &controller);
        let mut call = controller.call().await;
        let can_brake = call.until(|message| match message {
            FromAgent::Report(Report::State(state)) => Some(state.can_brake),
            _ => None,
        });
        assert!(can_brake.await);
        let permit = FromController::Directive(permit(512, Duration::from_hours(1)));
        call.outgoing.send(Ok(permit)).unwrap();
        app.brake_becomes(Some(96));
        Self { root, app, controller, agent, call }
    }

    fn send(&self, signal: Signal) {
        let pid = i32::try_from(self.agent.id().unwrap()).unwrap();
        kill(Pid::from_raw(pid), signal).unwrap();
    }

    async fn signal(&mut self, signal: Signal) -> bool {
        self.send(signal);
        soon(self.agent.wait()).await.unwrap().success()
    }
}

fn spawn(root: &TempDir, controller: &Controller) -> Child {
    Command::new(env!("CARGO_BIN_EXE_headroom-agent"))
        .args(["run", "--brake", "--cgroup-root=.", "--ca-file=ca.crt", "--token-file=token"])
        .args(["--debug-address=127.0.0.1:0", "--health-address=127.0.0.1:0"])
        .args(["--server-name", NAME, "--controller", &controller.address.to_string()])
        .current_dir(root.path())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn it_lets_go_when_the_feed_is_lost() {
    let armed = Armed::start().await;
    drop(armed.call);
    armed.app.brake_becomes(None);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_renewal_of_the_feed_keeps_the_brake_and_its_permit() {
    let mut armed = Armed::start().await;
    armed.call.outgoing.send(Err(Status::unauthenticated("the token's time is up"))).unwrap();
    let mut call = armed.controller.call().await;
    call.until(|it| matches!(it, FromAgent::Report(Report::State(_))).then_some(())).await;
    // Only a permit that was kept can move the brake.
    armed.app.write("memory.max", &(256 * MIB).to_string());
    armed.app.brake_becomes(Some(224));
}

#[tokio::test(flavor = "multi_thread")]
async fn it_lets_go_when_a_renewal_does_not_succeed() {
    let armed = Armed::start().await;
    fs::write(armed.root.path().join("token"), "stale").unwrap();
    armed.call.outgoing.send(Err(Status::unauthenticated("the token's time is up"))).unwrap();
    armed.app.brake_becomes(None);
}

#[tokio::test(flavor = "multi_thread")]
async fn it_has_let_go_by_the_time_that_sigterm_ends_it() {
    let mut armed = Armed::start().await;
    assert!(armed.signal(Signal::SIGTERM).await);
    assert_eq!(armed.app.read("memory.high"), "max");
}

#[tokio::test(flavor = "multi_thread")]
async fn what_sigkill_leaves_behind_is_swept_by_the_next_agent_even_under_another_limit() {
    let mut armed = Armed::start().await;
    assert!(!armed.signal(Signal::SIGKILL).await);
    assert_ne!(armed.app.read("memory.high"), "max");
    armed.app.write("memory.max", &(300 * MIB).to_string());
    let _next = spawn(&armed.root, &armed.controller);
    armed.app.brake_becomes(None);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_watchdog_lets_go_for_an_agent_that_is_killed_or_frozen() {
    for signal in [Signal::SIGKILL, Signal::SIGSTOP] {
        let armed = Armed::start().await;
        // It is looked at before the braked one.
        let other = Group::create(armed.app.dir.parent().unwrap(), &id(0));
        let foreign = (115 * MIB + procfs::page_size()).to_string();
        other.write("memory.high", &foreign);
        let _watchdog = Command::new(env!("CARGO_BIN_EXE_headroom-agent"))
            .args(["watchdog", "--cgroup-root=."])
            .current_dir(armed.root.path())
            .stderr(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        armed.send(signal);
        armed.app.brake_becomes(None);
        assert_eq!(other.read("memory.high"), foreign);
    }
}
