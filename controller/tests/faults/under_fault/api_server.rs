//! The API server is down, slow, or says no.

use std::time::Duration;

use headroom_api::SizingPolicy;
use headroom_model::Bytes;
use headroom_sizing::record::Floor;
use http::StatusCode;
use nix::sys::signal::Signal::SIGKILL;

use crate::rig::{Gateway, Line, Rig, Weather, eventually, site::WORKLOAD};

fn set_weather(rig: &Rig, weather: Weather) {
    rig.gateways.iter().for_each(|gateway| gateway.set(weather));
}

async fn nobody_leads(rig: &Rig) {
    for controller in &rig.controllers {
        controller.reaches("leader", |leads| leads == 0).await;
    }
}

/// The leader acknowledges the kill, cannot write, and loses the lease and all that it knew.
async fn outage(line: Line, more: Duration) {
    let rig = Rig::start().await;
    rig.gateways.iter().for_each(|gateway| gateway.wire.set(line));
    rig.oom();
    nobody_leads(&rig).await;
    tokio::time::sleep(more).await;
    rig.gateways.iter().for_each(|gateway| gateway.wire.set(Line::Open));
    rig.resized(1).await;
    assert_eq!(rig.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_kill_while_the_api_server_is_down_is_answered_once_it_is_back() {
    outage(Line::Cut, Duration::ZERO).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_controller_that_starts_during_an_outage_waits_for_its_end() {
    let mut rig = Rig::start().await;
    let leader = rig.leader().await;
    rig.controllers[1 - leader].end(SIGKILL).await;
    rig.controllers[leader].end(SIGKILL).await;
    rig.oom();
    let wire = rig.gateways[leader].wire.switch();
    wire.send_replace(Line::Cut);
    let mend = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        wire.send_replace(Line::Open);
    };
    tokio::join!(rig.restart_controller(leader), mend);
    rig.resized(1).await;
    assert_eq!(rig.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn writes_that_get_409_or_429_are_tried_until_they_pass() {
    let rig = Rig::start().await;
    for (times, status) in (1..).zip([StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS]) {
        rig.settle().await;
        set_weather(&rig, Weather::Refusing(status));
        rig.oom();
        let refused = || rig.gateways.iter().map(|it| it.pod_writes(status)).sum::<usize>();
        eventually("refusals", async || (refused() >= 4).then_some(())).await;
        set_weather(&rig, Weather::Clear);
        rig.resized(times).await;
    }
    let limit = Some(Bytes::mib(288));
    let remembered = |raise: &Floor| raise.size.memory.limit == limit;
    rig.site.stores("the last raise", |record| record.raises.values().any(remembered)).await;
    assert_eq!(rig.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_slow_api_server_whose_writes_land_after_their_deadline_gets_each_raise_once() {
    let rig = Rig::start().await;
    set_weather(&rig, Weather::Slow(Duration::from_secs(1)));
    rig.probe().await;
    rig.settle().await;
    set_weather(&rig, Weather::Slow(Duration::from_secs(7)));
    rig.oom();
    nobody_leads(&rig).await;
    set_weather(&rig, Weather::Clear);
    rig.resized(2).await;
    assert_eq!(rig.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_watch_that_dies_without_a_word_is_replaced() {
    let rig = Rig::start().await;
    rig.controllers[rig.leader().await].says("caught up").await;
    rig.probe().await;
    rig.gateways.iter().for_each(Gateway::strand_watches);
    rig.site.delete::<SizingPolicy>(WORKLOAD).await;
    rig.controllers[rig.leader().await].reaches("workloads", |managed| managed == 0).await;
}

mod slow {
    use super::*;

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_kill_is_answered_after_three_minutes_with_no_api_server() {
        outage(Line::Cut, Duration::from_mins(3)).await;
    }

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_kill_is_answered_after_the_api_server_vanished_without_a_word() {
        outage(Line::HalfOpen, Duration::from_secs(30)).await;
    }
}
