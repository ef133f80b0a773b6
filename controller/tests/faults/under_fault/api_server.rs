//! The API server is down, slow, or says no.

use std::time::Duration;

use headroom_api::SizingPolicy;
use headroom_model::Bytes;
use headroom_sizing::record::Floor;
use headroom_testkit::{
    cluster::WORKLOAD,
    faults::{ApiFault, ApiProxy, Step, TestEnv},
    proxy::Link,
    wait::eventually,
};
use http::StatusCode;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use nix::sys::signal::Signal::SIGKILL;

fn set_fault(env: &TestEnv, fault: ApiFault) {
    env.api_proxies.iter().for_each(|proxy| proxy.set(fault));
}

async fn nobody_leads(env: &TestEnv) {
    for controller in &env.controllers {
        controller.reaches("headroom_leader", |leads| leads == 0).await;
    }
}

/// The leader acknowledges the kill, cannot write, and loses the lease and all that it knew.
async fn outage(link: Link, more: Duration) {
    let env = TestEnv::start().await;
    env.api_proxies.iter().for_each(|proxy| proxy.tcp.set(link));
    env.oom();
    nobody_leads(&env).await;
    tokio::time::sleep(more).await;
    env.api_proxies.iter().for_each(|proxy| proxy.tcp.set(Link::Open));
    env.resized(1).await;
    assert_eq!(env.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_kill_while_the_api_server_is_down_is_answered_once_it_is_back() {
    outage(Link::Cut, Duration::ZERO).await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_controller_that_starts_during_an_outage_waits_for_its_end() {
    let mut env = TestEnv::start().await;
    let leader = env.leader().await;
    env.controllers[1 - leader].end(SIGKILL).await;
    env.controllers[leader].end(SIGKILL).await;
    env.oom();
    let link = env.api_proxies[leader].tcp.switch();
    link.send_replace(Link::Cut);
    let mend = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        link.send_replace(Link::Open);
    };
    tokio::join!(env.restart_controller(leader), mend);
    env.resized(1).await;
    assert_eq!(env.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn writes_that_get_409_or_429_are_tried_until_they_pass() {
    let env = TestEnv::start().await;
    for (times, status) in (1..).zip([StatusCode::CONFLICT, StatusCode::TOO_MANY_REQUESTS]) {
        env.settle().await;
        set_fault(&env, ApiFault::Refusing(status));
        env.oom();
        let refused =
            || env.api_proxies.iter().map(|proxy| proxy.pod_writes(status)).sum::<usize>();
        eventually("refusals", async || refused() >= 4).await;
        set_fault(&env, ApiFault::None);
        env.resized(times).await;
    }
    let limit = Some(Bytes::mib(288));
    let remembered = |raise: &Floor| raise.size.memory.limit == limit;
    env.stores("the last raise", |record| record.raises.values().any(remembered)).await;
    assert_eq!(env.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_slow_api_server_whose_writes_land_after_their_deadline_gets_each_raise_once() {
    let env = TestEnv::start().await;
    set_fault(&env, ApiFault::Slow(Duration::from_secs(1)));
    env.oom_is_answered().await;
    env.settle().await;
    set_fault(&env, ApiFault::Slow(Duration::from_secs(7)));
    env.oom();
    nobody_leads(&env).await;
    set_fault(&env, ApiFault::None);
    env.resized(2).await;
    assert_eq!(env.recovers().await, [128, 192, 288]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn the_event_of_a_raise_just_before_an_outage_is_written_after_it() {
    let env = TestEnv::start().await;
    let mut answer = env.gate.hold(Step::Answer);
    env.oom();
    answer.reached().await;
    set_fault(&env, ApiFault::Refusing(StatusCode::TOO_MANY_REQUESTS));
    drop(answer);
    env.controllers[env.leader().await].says("Raised").await;
    env.api_proxies.iter().for_each(|proxy| proxy.tcp.set(Link::Cut));
    nobody_leads(&env).await;

    set_fault(&env, ApiFault::None);
    env.api_proxies.iter().for_each(|proxy| proxy.tcp.set(Link::Open));
    let (events, raised) =
        (env.namespace.api::<Event>(), ListParams::default().fields("reason=Raised"));
    eventually("its Event", async || events.list(&raised).await.unwrap().items.len() == 1).await;
    assert_eq!(env.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_watch_that_dies_without_a_word_is_replaced() {
    let env = TestEnv::start().await;
    env.controllers[env.leader().await].says("caught up").await;
    env.oom_is_answered().await;
    env.api_proxies.iter().for_each(ApiProxy::stall_watches);
    env.namespace.delete::<SizingPolicy>(WORKLOAD).await;
    env.controllers[env.leader().await].reaches("headroom_workloads", |managed| managed == 0).await;
}

mod slow {
    use super::*;

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_kill_is_answered_after_three_minutes_with_no_api_server() {
        outage(Link::Cut, Duration::from_mins(3)).await;
    }

    #[tokio::test]
    #[ignore = "needs an API server"]
    async fn a_kill_is_answered_after_the_api_server_vanished_without_a_word() {
        outage(Link::HalfOpen, Duration::from_secs(30)).await;
    }
}
