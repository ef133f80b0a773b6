//! The messages of the feed, in each direction.

use std::net::SocketAddr;

use headroom_model::{Directive, Event, PodUid, Report};
use strum::{Display, IntoStaticStr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FromAgent {
    /// The first message on each connection.
    Hello(Hello),
    /// An event, which is sent again on each connection until it is acknowledged.
    Event {
        sequence: u64,
        event: Event,
    },
    /// An event of a kind from a later release. There is nothing to do but acknowledge it.
    UnknownEvent {
        sequence: u64,
    },
    /// A report, which is sent once and not acknowledged.
    Report(Report),
    Dropped(Dropped),
    /// How many processes each pod has ever lost to the OOM killer. Pods with none are left out.
    Victims(Vec<(PodUid, u64)>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FromController {
    Directive(Directive),
    /// Acknowledges every event up to this sequence number.
    Ack(u64),
    Refusal(Refusal),
    /// The sender leads, and these other replicas are to hear the node too.
    Leading(Vec<SocketAddr>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hello {
    pub version: String,
    pub session: Session,
    pub lacks: Vec<KernelFeature>,
}

/// One run of an agent's process. Sequence numbers count from 1 in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, derive_more::Display)]
#[display("{_0:016x}")]
pub struct Session(pub u64);

/// A kernel feature without which the agent sees less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum KernelFeature {
    #[strum(to_string = "psi")]
    Pressure,
    CpuController,
    MemoryController,
    #[strum(to_string = "hierarchical_memory_events")]
    HierarchicalEvents,
}

/// How many messages the agent has dropped from full buffers since the session began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dropped {
    pub events: u64,
    pub reports: u64,
}

/// Tells an agent that its report about this pod was rejected.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub pod: PodUid,
    pub reason: String,
}
