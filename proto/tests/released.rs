//! Messages as release 0.1 puts them on the wire, which every later release must understand.
//!
//! Each line of a sample is a kind and a message in hex, encoded by `buf convert`. A sample is
//! never edited: a later release adds its own.

#![cfg(test)]

use std::time::Duration;

use headroom_model::{
    Runtime,
    brake::{BrakePermit, Grant, Grantee},
    *,
};
use headroom_proto::*;
use prost::Message;

const LOW: Ratio = Ratio::percent(7);
const HIGH: Ratio = Ratio::percent(80);
const LIMITS: Enforced = Enforced {
    container: Limits { cpu: Some(Limit::At(Millicores(250))), memory: Some(Limit::Unlimited) },
    pod: Limits { cpu: Some(Limit::Unlimited), memory: Some(Limit::At(Bytes(4096))) },
};

fn read<M: Wire>(sample: &str) -> Vec<M> {
    let message = |line: &str| {
        let hex = line.split_once(' ').unwrap().1;
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let bytes: Vec<_> = (0..hex.len()).step_by(2).map(byte).collect();
        M::from_wire(M::Message::decode(&*bytes).unwrap()).unwrap().expect(line)
    };
    sample.lines().map(message).collect()
}

fn events() -> [Event; 7] {
    let (usage, unreclaimable, growth) = (Millicores(240), Bytes(3000), Bytes(10));
    let began = |evidence| Event {
        pod: "p1".into(),
        container: Some("c1".into()),
        phase: Phase::Began,
        evidence,
        limits: LIMITS,
        age: Duration::from_millis(1234),
        samples: <_>::default(),
    };
    let contended = began(Evidence::CpuPressure { waiting: HIGH, usage });
    [
        began(Evidence::Throttled { level: QuotaLevel::Pod, periods: HIGH, stalled: LOW, usage }),
        contended.clone(),
        began(Evidence::MemoryPressure {
            stalled: LOW,
            refaulted: growth,
            unreclaimable,
            cache: None,
            usage: None,
        }),
        began(Evidence::MemoryNearLimit { unreclaimable, growth }),
        began(Evidence::MemoryHeld { unreclaimable, growth }),
        began(Evidence::OomKill { scope: OomScope::Node, processes: 3 }),
        Event { container: None, phase: Phase::Ended, ..contended },
    ]
}

fn reports() -> [Report; 6] {
    let (pod, container) = (PodUid::from("p1"), ContainerId::from("c1"));
    let state = ContainerState {
        pod: pod.clone(),
        container: container.clone(),
        limits: LIMITS,
        has_foreign_high: false,
    };
    let usage = Usage {
        span: Duration::from_mins(1),
        cpu: Some(CpuUsage {
            mean: Millicores(300),
            peak: Millicores(900),
            rates: [(40, 45_000), (50, 15_000)].into_iter().collect(),
            stalled: Some(LOW),
            waiting: Some(HIGH),
        }),
        memory: Some(MemoryUsage {
            working_set: Bytes(3000),
            split: None,
            runtime: Runtime::default(),
            current: Some(Bytes(4000)),
            stalled: Some(LOW),
        }),
    };
    [
        Report::State(NodeState {
            pods: vec![(pod.clone(), LIMITS.pod)],
            containers: vec![state.clone()],
            episodes: events()[5..6].into(),
            can_brake: true,
            can_probe: false,
        }),
        Report::Container(state),
        Report::ContainerGone { pod: pod.clone(), container: container.clone() },
        Report::Pod { pod: pod.clone(), limits: LIMITS.pod },
        Report::Summary(Summary { pod, container, age: Duration::from_millis(3), usage }),
        Report::Heartbeat,
    ]
}

#[test]
fn an_agent_of_release_0_1_is_understood() {
    let lacks = vec![
        KernelFeature::Pressure,
        KernelFeature::CpuController,
        KernelFeature::MemoryController,
        KernelFeature::HierarchicalEvents,
    ];
    let mut meant =
        vec![FromAgent::Hello(Hello { version: "0.1.0".into(), session: Session(7), lacks })];
    meant.extend((1..).zip(events()).map(|(sequence, event)| FromAgent::Event { sequence, event }));
    meant.extend(reports().map(FromAgent::Report));
    meant.push(FromAgent::Dropped(Dropped { events: 1, reports: 2 }));
    meant.push(FromAgent::Victims(vec![("p1".into(), 3)]));
    assert_eq!(read::<FromAgent>(include_str!("samples/from-agent-0.1.txt")), meant);
}

#[test]
fn a_controller_of_release_0_1_is_understood() {
    let pod = PodDirective {
        uid: "p1".into(),
        namespace: "shop".into(),
        name: "api-0".into(),
        containers: vec![("c1".into(), "app".into())],
        thresholds: Thresholds {
            throttled: Ratio::percent(1),
            cpu_pressure: Ratio::percent(2),
            memory_pressure: Ratio::percent(3),
            memory_near_limit: Ratio::percent(90),
        },
        summary_interval: Duration::from_secs(2),
        is_covered: true,
    };
    let grants =
        vec![Grant { to: Grantee::Named("c1".into()), reach: Bytes(8192), longest_hold: None }];
    let permit = BrakePermit {
        pod: "p1".into(),
        grants,
        probes: vec![],
        valid_for: Duration::from_secs(90),
    };
    let meant = [
        FromController::Directive(Directive::Pods(vec![pod.clone()])),
        FromController::Directive(Directive::Pod(pod)),
        FromController::Directive(Directive::Forget("p1".into())),
        FromController::Directive(Directive::Brake(permit)),
        FromController::Ack(4),
        FromController::Refusal(Refusal { pod: "p1".into(), reason: "not here".into() }),
    ];
    assert_eq!(read::<FromController>(include_str!("samples/from-controller-0.1.txt")), meant);
}
