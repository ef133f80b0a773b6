//! Converts the messages from agent to controller.

use headroom_model::{
    ContainerState, CpuHistogram, CpuUsage, Limits, Millicores, NodeState, PodUid, Ratio, Report,
    Summary, Usage,
};

use super::{
    Invalid, Wire, duration,
    event::{enforced, event, limits},
    line, list, millis, name,
};
use crate::{
    Dropped, FromAgent, Hello, KernelFeature, Session, packed_ids,
    v1::{self, agent_message::Kind},
};

impl Wire for FromAgent {
    type Message = v1::AgentMessage;

    fn into_wire(self) -> v1::AgentMessage {
        let (sequence, kind) = match self {
            Self::Hello(hello) => (0, Some(Kind::Hello(hello.into()))),
            Self::Event { sequence, event } => (sequence, Some(Kind::Event(event.into()))),
            Self::UnknownEvent { sequence } => (sequence, None),
            Self::Report(report) => (0, Some(report.into())),
            Self::Dropped(Dropped { events, reports }) => {
                (0, Some(Kind::Dropped(v1::Dropped { events, reports })))
            }
            Self::Victims(pods) => {
                let entry = |(pod, processes): (PodUid, _)| v1::PodVictims {
                    pod_uid: pod.to_string(),
                    processes,
                };
                let pods = pods.into_iter().map(entry).collect();
                (0, Some(Kind::Victims(v1::Victims { pods })))
            }
        };
        v1::AgentMessage { sequence, kind, packed_ids: Vec::new() }
    }

    fn from_wire(mut message: v1::AgentMessage) -> Result<Option<Self>, Invalid> {
        packed_ids::unpack(&mut message);
        let sequence = message.sequence;
        let unknown = (sequence > 0).then_some(Self::UnknownEvent { sequence });
        let Some(kind) = message.kind else { return Ok(unknown) };
        let report = match kind {
            Kind::Hello(wire) => return Ok(Some(Self::Hello(hello(&wire)))),
            Kind::Dropped(v1::Dropped { events, reports }) => {
                return Ok(Some(Self::Dropped(Dropped { events, reports })));
            }
            Kind::Victims(wire) => return Ok(Some(Self::Victims(victims(wire)?))),
            Kind::Event(wire) => match event(wire)? {
                None => return Ok(unknown),
                Some(event) if sequence > 0 => return Ok(Some(Self::Event { sequence, event })),
                Some(event) => Report::Event(event),
            },
            Kind::State(wire) => Report::State(node_state(wire)?),
            Kind::Container(wire) => Report::Container(container_state(wire)?),
            Kind::ContainerGone(wire) => Report::ContainerGone {
                pod: name("pod_uid", wire.pod_uid)?,
                container: name("container_id", wire.container_id)?,
            },
            Kind::Pod(wire) => pod_state(wire).map(|(pod, limits)| Report::Pod { pod, limits })?,
            Kind::Summary(wire) => Report::Summary(summary(wire)?),
            Kind::Heartbeat(_) => Report::Heartbeat,
        };
        Ok(Some(Self::Report(report)))
    }
}

impl From<Report> for Kind {
    fn from(report: Report) -> Self {
        match report {
            Report::State(state) => Self::State(v1::NodeState {
                pods: state.pods.into_iter().map(Into::into).collect(),
                containers: state.containers.into_iter().map(Into::into).collect(),
                episodes: state.episodes.into_iter().map(Into::into).collect(),
                can_brake: state.can_brake,
                can_probe: state.can_probe,
            }),
            Report::Event(event) => Self::Event(event.into()),
            Report::Container(state) => Self::Container(state.into()),
            Report::ContainerGone { pod, container } => Self::ContainerGone(v1::ContainerGone {
                pod_uid: pod.to_string(),
                container_id: container.to_string(),
            }),
            Report::Pod { pod, limits } => Self::Pod((pod, limits).into()),
            Report::Summary(summary) => Self::Summary(summary.into()),
            Report::Heartbeat => Self::Heartbeat(v1::Heartbeat {}),
        }
    }
}

const FEATURES: [(KernelFeature, v1::KernelFeature); 4] = [
    (KernelFeature::Pressure, v1::KernelFeature::Pressure),
    (KernelFeature::CpuController, v1::KernelFeature::CpuController),
    (KernelFeature::MemoryController, v1::KernelFeature::MemoryController),
    (KernelFeature::HierarchicalEvents, v1::KernelFeature::HierarchicalEvents),
];

impl From<Hello> for v1::Hello {
    fn from(hello: Hello) -> Self {
        let lacks = FEATURES.into_iter().filter(|(ours, _)| hello.lacks.contains(ours));
        let lacks = lacks.map(|(_, wire)| wire.into()).collect();
        Self { agent_version: hello.version, session: hello.session.0, lacks }
    }
}

fn hello(wire: &v1::Hello) -> Hello {
    let lacks = FEATURES.into_iter().filter(|&(_, theirs)| wire.lacks.contains(&theirs.into()));
    Hello {
        version: line(&wire.agent_version),
        session: Session(wire.session),
        lacks: lacks.map(|(ours, _)| ours).collect(),
    }
}

fn victims(wire: v1::Victims) -> Result<Vec<(PodUid, u64)>, Invalid> {
    list("pods", wire.pods, |pod| Ok((name("pod_uid", pod.pod_uid)?, pod.processes)))
}

fn node_state(wire: v1::NodeState) -> Result<NodeState, Invalid> {
    Ok(NodeState {
        pods: list("pods", wire.pods, pod_state)?,
        containers: list("containers", wire.containers, container_state)?,
        episodes: list("episodes", wire.episodes, event)?.into_iter().flatten().collect(),
        can_brake: wire.can_brake,
        can_probe: wire.can_probe,
    })
}

impl From<(PodUid, Limits)> for v1::PodState {
    fn from((pod, limits): (PodUid, Limits)) -> Self {
        Self { pod_uid: pod.to_string(), limits: Some(limits.into()) }
    }
}

fn pod_state(wire: v1::PodState) -> Result<(PodUid, Limits), Invalid> {
    Ok((name("pod_uid", wire.pod_uid)?, limits(wire.limits)))
}

impl From<ContainerState> for v1::ContainerState {
    fn from(state: ContainerState) -> Self {
        Self {
            pod_uid: state.pod.to_string(),
            container_id: state.container.to_string(),
            limits: Some(state.limits.into()),
            has_foreign_high: state.has_foreign_high,
        }
    }
}

fn container_state(wire: v1::ContainerState) -> Result<ContainerState, Invalid> {
    Ok(ContainerState {
        pod: name("pod_uid", wire.pod_uid)?,
        container: name("container_id", wire.container_id)?,
        limits: enforced(wire.limits),
        has_foreign_high: wire.has_foreign_high,
    })
}

impl From<Summary> for v1::Summary {
    fn from(Summary { pod, container, age, usage }: Summary) -> Self {
        Self {
            pod_uid: pod.to_string(),
            container_id: container.to_string(),
            age_ms: millis(age),
            span_ms: millis(usage.span),
            cpu: usage.cpu.map(|cpu| {
                let (buckets, bucket_ms) = cpu.rates.buckets().unzip();
                v1::CpuUsage {
                    mean_millicores: cpu.mean.0,
                    peak_millicores: cpu.peak.0,
                    buckets,
                    bucket_ms,
                    stalled: cpu.stalled.map(Ratio::basis_points),
                    waiting: cpu.waiting.map(Ratio::basis_points),
                }
            }),
            memory: usage.memory.map(Into::into),
        }
    }
}

fn summary(wire: v1::Summary) -> Result<Summary, Invalid> {
    let memory = wire.memory.map(Into::into);
    let cpu = wire.cpu.map(cpu_usage).transpose()?;
    Ok(Summary {
        pod: name("pod_uid", wire.pod_uid)?,
        container: name("container_id", wire.container_id)?,
        age: duration(wire.age_ms),
        usage: Usage { span: duration(wire.span_ms), cpu, memory },
    })
}

fn cpu_usage(wire: v1::CpuUsage) -> Result<CpuUsage, Invalid> {
    let count = wire.buckets.len();
    if count != wire.bucket_ms.len() || count > CpuHistogram::BUCKETS.into() {
        return Err(Invalid::Histogram);
    }
    Ok(CpuUsage {
        mean: Millicores(wire.mean_millicores),
        peak: Millicores(wire.peak_millicores),
        rates: wire.buckets.into_iter().zip(wire.bucket_ms).collect(),
        stalled: wire.stalled.map(Ratio::from_basis_points),
        waiting: wire.waiting.map(Ratio::from_basis_points),
    })
}
