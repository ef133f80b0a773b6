//! How much a harmed container needs.
//!
//! A target depends only on the event: its evidence, and the limit that was in force. So the same
//! event always gives the same target, however often it is replayed.

use headroom_model::{
    Allotment, Amount, Bytes, CROWDED, Evidence, Millicores, OomScope, Ratio, Resource, Size, brake,
};

use crate::{
    outcome::Hold,
    state::{Shortage, WEIGHT_STEP},
};

/// The margin above the demand that the evidence shows.
const MARGIN: f64 = 1.2;
/// The least and most that a CPU raise multiplies by: enough to matter, but safe on a bad reading.
const CPU_STEP: (f64, f64) = (1.5, 4.0);
/// The factor after an OOM kill. A kill hides how much was wanted, and another costs a restart.
const OOM_STEP: f64 = 1.5;
const OOM_LEAST: Bytes = Bytes::mib(64);
const MEMORY_STEP: (f64, f64) = (1.25, 2.0);
/// The seconds of further growth that a raise leaves room for.
const GROWTH_SECONDS: f64 = 30.0;
/// The factor for cache, which is large enough that its effect on refaults stands out from noise.
const CACHE_STEP: f64 = 1.5;

/// Returns the values to raise, given the size that was in force. None are set if no raise would
/// help. A raise for contention adds the share of time that was lost to the request `waited_with`.
pub(super) fn need(evidence: Evidence, size: Size, waited_with: Millicores) -> Result<Size, Hold> {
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
            let demand = contended_demand(usage, waiting);
            let wanted = demand.min(waited_with.scale(1.0 + waiting.fraction()));
            // A larger request would not end this waiting, or a raise has answered it already.
            if demand < request.scale(MARGIN) || wanted <= request {
                return Ok(Size::default());
            }
            let wanted = wanted.max(request + WEIGHT_STEP).round_up_to(Millicores::LIMIT_STEP);
            cpu(Allotment::request_only(size.cpu.limit.map_or(wanted, |limit| wanted.min(limit))))
        }
        Evidence::MemoryPressure { unreclaimable, .. } => {
            let limit = memory_limit()?;
            if Shortage::of(evidence, Some(limit)).is_some() {
                memory(limit.scale(CACHE_STEP))
            } else if unreclaimable >= limit.scale(CROWDED) {
                memory(limit.scale(MEMORY_STEP.0))
            } else {
                Size::default()
            }
        }
        Evidence::MemoryNearLimit { unreclaimable, growth } => {
            let wanted = unreclaimable + growth.scale(GROWTH_SECONDS);
            memory(within(wanted, memory_limit()?, MEMORY_STEP))
        }
        // The new limit must put the next brake clear of the use and its margin.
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

/// Whether this is contention that the request is not to blame for, since demand is below it.
pub(super) fn is_within_request(evidence: Evidence, size: Size) -> bool {
    matches!(evidence, Evidence::CpuPressure { waiting, usage }
        if Some(contended_demand(usage, waiting)) <= size.cpu.request)
}

fn contended_demand(usage: Millicores, waiting: Ratio) -> Millicores {
    unhindered(usage, waiting).min(usage.scale(CPU_STEP.1))
}

/// Estimates the usage, plus a margin, had the container not been stalled for `lost` of the time.
fn unhindered(usage: Millicores, lost: Ratio) -> Millicores {
    usage.scale(MARGIN / (1.0 - lost.fraction()).max(0.01))
}

fn within<A: Amount>(wanted: A, limit: A, (least, most): (f64, f64)) -> A {
    wanted.clamp(limit.scale(least), limit.scale(most))
}

fn limit_of<A: Amount>(limit: A) -> Allotment<A> {
    Allotment { request: None, limit: Some(limit.round_up_to(A::LIMIT_STEP)) }
}
