//! Converts the messages from controller to agent.

use headroom_model::{
    Bytes, Directive, PodDirective, Ratio, Thresholds,
    brake::{BrakePermit, Grant, Grantee},
};

use super::{Invalid, Wire, duration, line, list, millis, name};
use crate::{
    FromController, Refusal,
    v1::{self, controller_message::Kind},
};

impl Wire for FromController {
    type Message = v1::ControllerMessage;

    fn into_wire(self) -> v1::ControllerMessage {
        let kind = match self {
            Self::Directive(Directive::Pods(pods)) => {
                Kind::Pods(v1::PodList { pods: pods.into_iter().map(Into::into).collect() })
            }
            Self::Directive(Directive::Pod(pod)) => Kind::Pod(pod.into()),
            Self::Directive(Directive::Forget(pod)) => {
                Kind::Forget(v1::Forget { pod_uid: pod.to_string() })
            }
            Self::Directive(Directive::Brake(permit)) => Kind::Brake(permit.into()),
            Self::Ack(sequence) => Kind::Ack(v1::Ack { sequence }),
            Self::Leading(standbys) => Kind::Leading(v1::Leading {
                standbys: standbys.iter().map(ToString::to_string).collect(),
            }),
            Self::Refusal(Refusal { pod, reason }) => {
                Kind::Refusal(v1::Refusal { pod_uid: pod.to_string(), reason })
            }
        };
        v1::ControllerMessage { kind: Some(kind) }
    }

    fn from_wire(message: v1::ControllerMessage) -> Result<Option<Self>, Invalid> {
        let Some(kind) = message.kind else { return Ok(None) };
        Ok(Some(match kind {
            Kind::Pods(wire) => Self::Directive(Directive::Pods(list("pods", wire.pods, pod)?)),
            Kind::Pod(wire) => Self::Directive(Directive::Pod(pod(wire)?)),
            Kind::Forget(wire) => {
                Self::Directive(Directive::Forget(name("pod_uid", wire.pod_uid)?))
            }
            Kind::Brake(wire) => Self::Directive(Directive::Brake(permit(wire)?)),
            Kind::Ack(wire) => Self::Ack(wire.sequence),
            Kind::Leading(wire) => Self::Leading(list("standbys", wire.standbys, |address| {
                address.parse().map_err(|_| Invalid::Address)
            })?),
            Kind::Refusal(wire) => Self::Refusal(Refusal {
                pod: name("pod_uid", wire.pod_uid)?,
                reason: line(&wire.reason),
            }),
        }))
    }
}

impl From<PodDirective> for v1::PodDirective {
    fn from(pod: PodDirective) -> Self {
        let containers = pod.containers.into_iter().map(|(id, name)| v1::NamedContainer {
            container_id: id.to_string(),
            name: name.to_string(),
        });
        Self {
            pod_uid: pod.uid.to_string(),
            namespace: pod.namespace.to_string(),
            name: pod.name,
            containers: containers.collect(),
            thresholds: Some(v1::Thresholds {
                throttled: Some(pod.thresholds.throttled.basis_points()),
                cpu_pressure: Some(pod.thresholds.cpu_pressure.basis_points()),
                memory_pressure: Some(pod.thresholds.memory_pressure.basis_points()),
                memory_near_limit: Some(pod.thresholds.memory_near_limit.basis_points()),
            }),
            summary_interval_ms: millis(pod.summary_interval),
            uncovered: !pod.is_covered,
        }
    }
}

fn pod(wire: v1::PodDirective) -> Result<PodDirective, Invalid> {
    Ok(PodDirective {
        uid: name("pod_uid", wire.pod_uid)?,
        namespace: name("namespace", wire.namespace)?,
        name: name("name", wire.name)?,
        containers: list("containers", wire.containers, |container| {
            Ok((name("container_id", container.container_id)?, name("name", container.name)?))
        })?,
        thresholds: thresholds(wire.thresholds.unwrap_or_default()),
        summary_interval: match wire.summary_interval_ms {
            0 => PodDirective::DEFAULT_SUMMARY_INTERVAL,
            set => duration(set),
        },
        is_covered: !wire.uncovered,
    })
}

fn thresholds(wire: v1::Thresholds) -> Thresholds {
    let default = Thresholds::default();
    let or = |points: Option<u32>, default| points.map_or(default, Ratio::from_basis_points);
    Thresholds {
        throttled: or(wire.throttled, default.throttled),
        cpu_pressure: or(wire.cpu_pressure, default.cpu_pressure),
        memory_pressure: or(wire.memory_pressure, default.memory_pressure),
        memory_near_limit: or(wire.memory_near_limit, default.memory_near_limit),
    }
}

impl From<BrakePermit> for v1::BrakePermit {
    fn from(permit: BrakePermit) -> Self {
        let (mut reaches, mut unnamed) = (Vec::new(), Vec::new());
        for Grant { to, reach: Bytes(memory_bytes), longest_hold } in permit.grants {
            let longest_hold_ms = longest_hold.map(millis);
            match to {
                Grantee::Named(id) => {
                    let container_id = id.to_string();
                    reaches.push(v1::BrakeReach { container_id, memory_bytes, longest_hold_ms });
                }
                Grantee::LimitedTo(Bytes(limit_bytes)) => {
                    unnamed.push(v1::UnnamedReach { limit_bytes, memory_bytes, longest_hold_ms });
                }
            }
        }
        let valid_for_ms = millis(permit.valid_for);
        let probed_container_ids = permit.probes.iter().map(ToString::to_string).collect();
        Self {
            pod_uid: permit.pod.to_string(),
            reaches,
            unnamed,
            valid_for_ms,
            probed_container_ids,
        }
    }
}

fn permit(wire: v1::BrakePermit) -> Result<BrakePermit, Invalid> {
    let grant = |to, reach, longest_hold: Option<u32>| Grant {
        to,
        reach: Bytes(reach),
        longest_hold: longest_hold.map(duration),
    };
    let mut grants = list("reaches", wire.reaches, |named| {
        let id = name("container_id", named.container_id)?;
        Ok(grant(Grantee::Named(id), named.memory_bytes, named.longest_hold_ms))
    })?;
    grants.extend(list("unnamed", wire.unnamed, |unnamed| {
        let to = Grantee::LimitedTo(Bytes(unnamed.limit_bytes));
        Ok(grant(to, unnamed.memory_bytes, unnamed.longest_hold_ms))
    })?);
    let probes = list("probed", wire.probed_container_ids, |id| name("container_id", id))?;
    let valid_for = duration(wire.valid_for_ms);
    Ok(BrakePermit { pod: name("pod_uid", wire.pod_uid)?, grants, probes, valid_for })
}
