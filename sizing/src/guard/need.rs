//! How much a harmed container needs.
//!
//! A target depends only on the event: its evidence, and the limit that was in force. So the same
//! event always gives the same target, however often it is replayed.

use headroom_model::{
    Allotment, Amount, Bytes, Evidence, Millicores, OomScope, Ratio, Resource, Size, brake,
};

use crate::Hold;

/// Room above the demand that the evidence shows.
const MARGIN: f64 = 1.2;
/// A raise is large enough to matter, and small enough that one odd reading does little.
const CPU_STEP: (f64, f64) = (1.5, 4.0);
/// A kill hides how much more was wanted, and another costs a restart.
const OOM_STEP: f64 = 1.5;
const OOM_LEAST: Bytes = Bytes::mib(64);
const MEMORY_STEP: (f64, f64) = (1.25, 2.0);
/// A growing container is given room for this many more seconds of it.
const GROWTH_SECONDS: f64 = 30.0;
/// Without refaults, a stall is the limit's doing only if this much of it cannot be reclaimed.
const CROWDED: f64 = 0.8;

/// The values to raise, given the size that was in force. None are set if no raise would help.
pub(crate) fn need(evidence: Evidence, size: Size) -> Result<Size, Hold> {
    let cpu = |cpu| Size { cpu, ..Size::default() };
    let memory_limit = || size.memory.limit.ok_or(Hold::NoLimit(Resource::Memory));
    let memory = |limit| Size { memory: limit_of(limit), ..Size::default() };

    Ok(match evidence {
        Evidence::Throttled { stalled, .. } => {
            let limit = size.cpu.limit.ok_or(Hold::NoLimit(Resource::Cpu))?;
            cpu(limit_of(within(unhindered(limit, stalled), limit, CPU_STEP)))
        }
        Evidence::CpuPressure { waiting, usage } => {
            let request = size.cpu.request.ok_or(Hold::NoRequest(Resource::Cpu))?;
            let demand = unhindered(usage, waiting).min(usage.scale(CPU_STEP.1));
            // Waiting that a larger request would not end, or not by enough to be worth a resize.
            if demand < request.scale(MARGIN) {
                return Ok(Size::default());
            }
            let demand = demand.round_up_to(Millicores::LIMIT_STEP);
            cpu(Allotment::request_only(size.cpu.limit.map_or(demand, |limit| demand.min(limit))))
        }
        Evidence::MemoryPressure { refaulted, unreclaimable, .. } => {
            let limit = memory_limit()?;
            if refaulted == Bytes(0) && unreclaimable < limit.scale(CROWDED) {
                return Ok(Size::default());
            }
            memory(limit.scale(MEMORY_STEP.0))
        }
        Evidence::MemoryNearLimit { unreclaimable, growth } => memory(within(
            unreclaimable + growth.scale(GROWTH_SECONDS),
            memory_limit()?,
            MEMORY_STEP,
        )),
        Evidence::MemoryHeld { unreclaimable, growth } => {
            let wanted = unreclaimable.scale(MARGIN) + growth.scale(GROWTH_SECONDS);
            memory(within(brake::limit_for(wanted), memory_limit()?, MEMORY_STEP))
        }
        Evidence::OomKill { scope: OomScope::Node, .. } => return Err(Hold::NodeOom),
        Evidence::OomKill { .. } => {
            let limit = memory_limit()?;
            memory(limit.scale(OOM_STEP).max(limit + OOM_LEAST))
        }
    })
}

/// What it would have used, with a margin, had it not been kept waiting for `lost` of the time.
fn unhindered(usage: Millicores, lost: Ratio) -> Millicores {
    usage.scale(MARGIN / (1.0 - lost.fraction()).max(0.01))
}

fn within<A: Amount>(wanted: A, limit: A, (least, most): (f64, f64)) -> A {
    wanted.clamp(limit.scale(least), limit.scale(most))
}

fn limit_of<A: Amount>(limit: A) -> Allotment<A> {
    Allotment { request: None, limit: Some(limit.round_up_to(A::LIMIT_STEP)) }
}
