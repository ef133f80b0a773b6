//! What is sent is what arrives, and what breaks the contract is refused.

#![cfg(test)]

use std::{fmt::Debug, time::Duration};

use headroom_model::{
    MemorySplit, Runtime, RuntimeKind, Sample, Samples,
    brake::{BrakePermit, Grant, Grantee},
    *,
};
use headroom_proto::*;
use prost::Message;

const POD: &str = "0b9c1f52-6d1e-4a57-9c33-7e2f8a41d6b0";

fn container() -> ContainerId {
    "5e".repeat(32).into()
}

fn limits() -> Enforced {
    Enforced {
        container: Limits { cpu: Some(Limit::At(Millicores(250))), memory: Some(Limit::Unlimited) },
        pod: Limits { cpu: None, memory: Some(Limit::At(Bytes::mib(64))) },
    }
}

fn event(evidence: Evidence) -> Event {
    let (container, age) = (Some(container()), Duration::from_millis(1234));
    let (limits, samples) = (limits(), minute());
    Event { pod: POD.into(), container, phase: Phase::Began, evidence, limits, age, samples }
}

fn minute() -> Samples {
    let second = |number: u64| Sample { cpu: Some(Millicores(900 - number)), ..Sample::default() };
    (0..60).map(second).collect()
}

fn kill() -> Event {
    event(Evidence::OomKill { scope: OomScope::Node, processes: 3 })
}

/// A busy container's minute, with rates spread over three doublings.
fn summary() -> FromAgent {
    let cpu = CpuUsage {
        mean: Millicores(300),
        peak: Millicores(900),
        rates: (38..62).map(|bucket| (bucket, 2500)).collect(),
        stalled: Some(Ratio::ZERO),
        waiting: None,
    };
    let memory = MemoryUsage {
        working_set: Bytes::gib(1),
        split: Some(MemorySplit {
            warm_cache: Some(Bytes::mib(7)),
            unreclaimable: Bytes::mib(500),
            needed_cache: Bytes::mib(300),
            other_cache: Bytes::mib(224),
            cache_is_cold: true,
        }),
        runtime: Runtime {
            kind: Some(RuntimeKind::Java),
            heap: Some(Bytes::mib(400)),
            heap_share: Some(Ratio::percent(75)),
        },
        current: Some(Bytes::gib(2)),
        stalled: Some(Ratio::percent(2)),
    };
    let usage = Usage { span: Duration::from_mins(1), cpu: Some(cpu), memory: Some(memory) };
    let (pod, age) = (POD.into(), Duration::from_millis(3));
    FromAgent::Report(Report::Summary(Summary { pod, container: container(), age, usage }))
}

fn receive<M: Wire>(bytes: &[u8]) -> Result<Option<M>, Invalid> {
    M::from_wire(M::Message::decode(bytes).unwrap())
}

fn assert_arrives<M: Wire + Clone + Debug + PartialEq>(message: M) {
    assert_eq!(receive(&message.clone().into_wire().encode_to_vec()), Ok(Some(message)));
}

fn numbered(event: v1::Event) -> v1::AgentMessage {
    let kind = Some(v1::agent_message::Kind::Event(event));
    v1::AgentMessage { sequence: 9, kind, ..<_>::default() }
}

#[test]
fn every_kind_of_event_arrives_as_sent() {
    let (low, high, usage) = (Ratio::percent(7), Ratio::percent(80), Millicores(240));
    let (small, large) = (Bytes(4096), Bytes::gib(3));
    for evidence in [
        Evidence::Throttled { level: QuotaLevel::Pod, periods: high, stalled: low, usage },
        Evidence::CpuPressure { waiting: high, usage },
        Evidence::MemoryPressure {
            stalled: low,
            refaulted: small,
            unreclaimable: large,
            cache: Some(small),
            usage: Some(Millicores(7)),
        },
        Evidence::MemoryNearLimit { unreclaimable: large, growth: small },
        Evidence::MemoryHeld { unreclaimable: large, growth: small },
        Evidence::OomKill { scope: OomScope::Pod, processes: 2 },
        Evidence::OomKill { scope: OomScope::Nested, processes: 1 },
    ] {
        assert_arrives(FromAgent::Event { sequence: 1, event: event(evidence) });
        let ended = Event { container: None, phase: Phase::Ended, ..event(evidence) };
        assert_arrives(FromAgent::Event { sequence: u64::MAX, event: ended });
    }
}

#[test]
fn every_other_report_arrives_as_sent() {
    let state = ContainerState {
        pod: POD.into(),
        container: container(),
        limits: limits(),
        has_foreign_high: true,
    };
    let pods = vec![(POD.into(), limits().pod)];
    for report in [
        Report::State(NodeState {
            pods,
            containers: vec![state.clone()],
            episodes: vec![kill()],
            can_brake: true,
            can_probe: true,
        }),
        Report::Container(state),
        Report::ContainerGone { pod: POD.into(), container: container() },
        Report::Pod { pod: POD.into(), limits: limits().container },
        Report::Heartbeat,
    ] {
        assert_arrives(FromAgent::Report(report));
    }
    assert_arrives(summary());
    assert_arrives(FromAgent::Dropped(Dropped { events: 1, reports: 2 }));
    assert_arrives(FromAgent::Victims(vec![("p".into(), 3)]));
    let lacks = vec![KernelFeature::Pressure, KernelFeature::HierarchicalEvents];
    assert_arrives(FromAgent::Hello(Hello { version: "1.2.3".into(), session: Session(7), lacks }));
}

#[test]
fn everything_from_the_controller_arrives_as_sent() {
    let pod = PodDirective {
        uid: POD.into(),
        namespace: "shop".into(),
        name: "api-0.eu".into(),
        containers: vec![(container(), "app".into())],
        thresholds: Thresholds { throttled: Ratio::ZERO, ..Thresholds::default() },
        summary_interval: Duration::from_secs(2),
        is_covered: false,
    };
    assert_arrives(FromController::Directive(Directive::Pods(vec![pod.clone()])));
    let longest_hold = Some(Duration::from_secs(4));
    let grants = [Grantee::Named(container()), Grantee::LimitedTo(Bytes::gib(1))]
        .map(|to| Grant { to, reach: Bytes::gib(5), longest_hold })
        .into();
    let permit = BrakePermit {
        pod: POD.into(),
        grants,
        probes: vec!["c1".into()],
        valid_for: Duration::from_secs(90),
    };
    assert_arrives(FromController::Directive(Directive::Brake(permit)));
    assert_arrives(FromController::Directive(Directive::Pod(pod)));
    assert_arrives(FromController::Directive(Directive::Forget(POD.into())));
    assert_arrives(FromController::Ack(4));
    assert_arrives(FromController::Refusal(Refusal { pod: POD.into(), reason: "no".into() }));
}

#[test]
fn a_kind_from_a_later_release_is_skipped() {
    let field_fifteen = [15 << 3 | 2, 0];
    assert_eq!(receive::<FromAgent>(&field_fifteen), Ok(None));
    assert_eq!(receive::<FromController>(&field_fifteen), Ok(None));
}

#[test]
fn an_event_from_a_later_release_can_still_be_acknowledged() {
    let new_level = v1::event::Evidence::OomKill(v1::OomKill { level: 40, processes: 1 });
    for evidence in [None, Some(new_level)] {
        let received = FromAgent::from_wire(numbered(v1::Event { evidence, ..kill().into() }));
        assert_eq!(received, Ok(Some(FromAgent::UnknownEvent { sequence: 9 })));
    }
}

#[test]
fn only_a_name_passes_for_a_name() {
    for pod_uid in [String::new(), "a\nb".into(), "a".repeat(254)] {
        let received = FromAgent::from_wire(numbered(v1::Event { pod_uid, ..kill().into() }));
        assert_eq!(received, Err(Invalid::Name("pod_uid")));
    }
}

#[test]
fn packed_ids_that_spell_no_name_are_refused() {
    for (bytes, field) in [(15, "pod_uid"), (16 + 127, "container_id")] {
        let unnamed = numbered(v1::Event { pod_uid: String::new(), ..kill().into() });
        let received =
            FromAgent::from_wire(v1::AgentMessage { packed_ids: vec![7; bytes], ..unnamed });
        assert_eq!(received, Err(Invalid::Name(field)));
    }
}

#[test]
fn more_than_a_minute_of_samples_is_refused() {
    let samples = vec![0; 61 * 6];
    let received = FromAgent::from_wire(numbered(v1::Event { samples, ..kill().into() }));
    assert_eq!(received, Err(Invalid::Samples));
}

#[test]
fn a_list_past_the_bound_is_refused() {
    let count = MAX_ENTRIES + 1;
    let pods = vec![(POD.into(), Limits::default()); count];
    let state = FromAgent::Report(Report::State(NodeState { pods, ..NodeState::default() }));
    let refusal = Invalid::TooMany { field: "pods", count };
    assert_eq!(FromAgent::from_wire(state.into_wire()), Err(refusal));
}

#[test]
fn the_largest_state_fits_in_a_message() {
    let state = ContainerState {
        pod: POD.into(),
        container: container(),
        limits: limits(),
        has_foreign_high: true,
    };
    let state = FromAgent::Report(Report::State(NodeState {
        can_brake: false,
        can_probe: false,
        pods: vec![(POD.into(), limits().pod); MAX_ENTRIES],
        containers: vec![state; MAX_ENTRIES],
        episodes: vec![kill(); MAX_ENTRIES],
    }));
    assert!(state.into_wire().encoded_len() < MAX_MESSAGE_BYTES);
}

#[test]
fn a_histogram_with_a_time_missing_is_refused() {
    let mut wire = summary().into_wire();
    let Some(v1::agent_message::Kind::Summary(summary)) = &mut wire.kind else { panic!() };
    summary.cpu.as_mut().unwrap().bucket_ms.pop();
    assert_eq!(FromAgent::from_wire(wire), Err(Invalid::Histogram));
}

#[test]
fn summaries_of_220_busy_containers_take_less_than_a_kibibyte_a_second() {
    let grpc_http2_and_tls_framing = 5 + 9 + 22;
    let mut wire = summary().into_wire();
    let Some(v1::agent_message::Kind::Summary(usual)) = &mut wire.kind else { panic!() };
    // A probe ends in at most one summary of sixty.
    usual.memory.as_mut().unwrap().split.as_mut().unwrap().warm_cache_kib = None;
    let each = wire.encoded_len() + grpc_http2_and_tls_framing;
    assert!(220 * each / 60 < 1024, "{each} bytes each");
}
