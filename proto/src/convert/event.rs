//! Converts events, and the limits that they carry.

use headroom_model::{
    Bytes, Enforced, Event, Evidence, Limit, Limits, Millicores, OomScope, Phase, QuotaLevel,
    Ratio, Samples,
};

use super::{Invalid, duration, millis, name};
use crate::v1::{
    self, Level,
    event::Evidence as Kind,
    limits::{Cpu, Memory},
};

impl From<Event> for v1::Event {
    fn from(event: Event) -> Self {
        Self {
            pod_uid: event.pod.to_string(),
            container_id: event.container.map(|id| id.to_string()).unwrap_or_default(),
            ended: event.phase == Phase::Ended,
            limits: Some(event.limits.into()),
            age_ms: millis(event.age),
            evidence: Some(event.evidence.into()),
            samples: event.samples.differences(),
        }
    }
}

/// Decodes an event, or returns `None` if this release does not know its harm or level.
pub(super) fn event(wire: v1::Event) -> Result<Option<Event>, Invalid> {
    let Some(evidence) = wire.evidence.and_then(evidence) else { return Ok(None) };
    let container = Some(wire.container_id).filter(|id| !id.is_empty());
    Ok(Some(Event {
        pod: name("pod_uid", wire.pod_uid)?,
        container: container.map(|id| name("container_id", id)).transpose()?,
        phase: if wire.ended { Phase::Ended } else { Phase::Began },
        evidence,
        limits: enforced(wire.limits),
        age: duration(wire.age_ms),
        samples: Samples::from_differences(&wire.samples).ok_or(Invalid::Samples)?,
    }))
}

impl From<Evidence> for Kind {
    fn from(evidence: Evidence) -> Self {
        match evidence {
            Evidence::Throttled { level, periods, stalled, usage } => {
                let level = match level {
                    QuotaLevel::Container => Level::Container,
                    QuotaLevel::Pod => Level::Pod,
                };
                Self::Throttled(v1::Throttled {
                    level: level.into(),
                    periods: periods.basis_points(),
                    stalled: stalled.basis_points(),
                    usage_millicores: usage.0,
                })
            }
            Evidence::CpuPressure { waiting, usage } => Self::CpuPressure(v1::CpuPressure {
                waiting: waiting.basis_points(),
                usage_millicores: usage.0,
            }),
            Evidence::MemoryPressure { stalled, refaulted, unreclaimable, cache, usage } => {
                Self::MemoryPressure(v1::MemoryPressure {
                    stalled: stalled.basis_points(),
                    refaulted_bytes_per_second: refaulted.0,
                    unreclaimable_bytes: unreclaimable.0,
                    cache_bytes: cache.map(|bytes| bytes.0),
                    usage_millicores: usage.map(|cpu| cpu.0),
                })
            }
            Evidence::MemoryNearLimit { unreclaimable, growth } => {
                Self::MemoryNearLimit(v1::MemoryNearLimit {
                    unreclaimable_bytes: unreclaimable.0,
                    growth_bytes_per_second: growth.0,
                })
            }
            Evidence::MemoryHeld { unreclaimable, growth } => Self::MemoryHeld(v1::MemoryHeld {
                unreclaimable_bytes: unreclaimable.0,
                growth_bytes_per_second: growth.0,
            }),
            Evidence::OomKill { scope, processes } => {
                let level = match scope {
                    OomScope::Container => Level::Container,
                    OomScope::Pod => Level::Pod,
                    OomScope::Node => Level::Node,
                    OomScope::Nested => Level::Nested,
                };
                Self::OomKill(v1::OomKill { level: level.into(), processes })
            }
        }
    }
}

fn evidence(kind: Kind) -> Option<Evidence> {
    let share = Ratio::from_basis_points;
    Some(match kind {
        Kind::Throttled(wire) => Evidence::Throttled {
            level: match wire.level() {
                Level::Container => QuotaLevel::Container,
                Level::Pod => QuotaLevel::Pod,
                Level::Node | Level::Nested | Level::Unspecified => return None,
            },
            periods: share(wire.periods),
            stalled: share(wire.stalled),
            usage: Millicores(wire.usage_millicores),
        },
        Kind::CpuPressure(wire) => Evidence::CpuPressure {
            waiting: share(wire.waiting),
            usage: Millicores(wire.usage_millicores),
        },
        Kind::MemoryPressure(wire) => Evidence::MemoryPressure {
            stalled: share(wire.stalled),
            refaulted: Bytes(wire.refaulted_bytes_per_second),
            unreclaimable: Bytes(wire.unreclaimable_bytes),
            cache: wire.cache_bytes.map(Bytes),
            usage: wire.usage_millicores.map(Millicores),
        },
        Kind::MemoryNearLimit(wire) => Evidence::MemoryNearLimit {
            unreclaimable: Bytes(wire.unreclaimable_bytes),
            growth: Bytes(wire.growth_bytes_per_second),
        },
        Kind::MemoryHeld(wire) => Evidence::MemoryHeld {
            unreclaimable: Bytes(wire.unreclaimable_bytes),
            growth: Bytes(wire.growth_bytes_per_second),
        },
        Kind::OomKill(wire) => Evidence::OomKill {
            scope: match wire.level() {
                Level::Container => OomScope::Container,
                Level::Pod => OomScope::Pod,
                Level::Node => OomScope::Node,
                Level::Nested => OomScope::Nested,
                Level::Unspecified => return None,
            },
            processes: wire.processes,
        },
    })
}

impl From<Enforced> for v1::Enforced {
    fn from(limits: Enforced) -> Self {
        Self { container: Some(limits.container.into()), pod: Some(limits.pod.into()) }
    }
}

pub(super) fn enforced(wire: Option<v1::Enforced>) -> Enforced {
    let wire = wire.unwrap_or_default();
    Enforced { container: limits(wire.container), pod: limits(wire.pod) }
}

impl From<Limits> for v1::Limits {
    fn from(limits: Limits) -> Self {
        Self {
            cpu: limits.cpu.map(|limit| match limit {
                Limit::At(Millicores(amount)) => Cpu::CpuMillicores(amount),
                Limit::Unlimited => Cpu::CpuUnlimited(v1::Unlimited {}),
            }),
            memory: limits.memory.map(|limit| match limit {
                Limit::At(Bytes(amount)) => Memory::MemoryBytes(amount),
                Limit::Unlimited => Memory::MemoryUnlimited(v1::Unlimited {}),
            }),
        }
    }
}

pub(super) fn limits(wire: Option<v1::Limits>) -> Limits {
    let wire = wire.unwrap_or_default();
    Limits {
        cpu: wire.cpu.map(|limit| match limit {
            Cpu::CpuMillicores(amount) => Limit::At(Millicores(amount)),
            Cpu::CpuUnlimited(_) => Limit::Unlimited,
        }),
        memory: wire.memory.map(|limit| match limit {
            Memory::MemoryBytes(amount) => Limit::At(Bytes(amount)),
            Memory::MemoryUnlimited(_) => Limit::Unlimited,
        }),
    }
}
