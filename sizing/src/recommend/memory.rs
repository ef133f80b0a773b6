//! Derives the memory target. Needed memory can raise a size. Other cache, and a working set that
//! may be all cache, can only block a reduction.

use headroom_model::{Allotment, Amount, Bytes, Millicores, Timestamp};

use super::{
    Claims, Part, Rule, Step, Subject, Tuning, estimate,
    next::Stepper,
    steps::Derivation,
    target::{Inputs, USUAL_STEPS},
};
use crate::profile::{Memory, Profile};

/// The margin that keeps peak usage below the level at which the guard calls it a near miss.
const HEADROOM: f64 = 0.2;
/// The factor by which a limit must exceed one that caused an OOM kill.
pub(crate) const OVER_A_KILL: f64 = 1.25;

/// The policy's memory per core, and the CPU request.
type FromCpu = (Bytes, Millicores);

pub(super) struct MemoryInputs<'a> {
    /// The inputs for unreclaimable memory, or for the working set if nothing else is known.
    pub(super) inputs: Inputs<'a, Bytes>,
    memory: &'a Memory,
    tuning: &'a Tuning,
    claims: Claims,
    peer_limit: Option<Bytes>,
    warm_cache: Option<Bytes>,
    knows_need: bool,
    /// The start of the history window.
    from: Timestamp,
}

impl<'a> MemoryInputs<'a> {
    pub(super) fn new(
        profile: &'a Profile,
        subject: &Subject,
        tuning: &'a Tuning,
        now: Timestamp,
    ) -> Self {
        let (memory, from) = (&profile.memory, now - tuning.history.window);
        let (need, working_set) = (&memory.unreclaimable, &memory.working_set);
        let knows_need = need.has_usage_since(from) || !working_set.has_usage_since(from);
        let demands = if knows_need { [need, working_set] } else { [working_set, need] };
        let inputs = Inputs::new(profile, &demands, &tuning.memory, subject, tuning.history, now);
        let Subject { claims, peer_limit, .. } = *subject;
        let warm_cache = profile.warm_cache.since(from);
        Self { inputs, memory, tuning, claims, peer_limit, warm_cache, knows_need, from }
    }

    /// The highest limit that caused an OOM kill in the history window.
    pub(super) fn kill(&self) -> Option<Bytes> {
        self.memory.kills.since(self.from)
    }

    /// Derives the target. It follows the CPU request if `from_cpu` is set.
    pub(super) fn stepper(self, from_cpu: Option<FromCpu>) -> Stepper<'a, Bytes> {
        let mut steps = Vec::with_capacity(USUAL_STEPS);
        let request = self.request(from_cpu, &mut steps);
        let limit = self.limit(request, &mut steps);
        let mut stepper = Stepper::new(self.inputs, Allotment { request, limit }, steps);
        stepper.keep_limit_above(self.memory, self.tuning.decrease_usage_margin);
        stepper
    }

    fn request(&self, from_cpu: Option<FromCpu>, steps: &mut Vec<Step>) -> Option<Bytes> {
        let inputs = &self.inputs;
        let mut request = match from_cpu {
            Some((per_core, cpu)) => {
                let rule = Rule::MemoryPerCore(per_core);
                Derivation::start(steps, Part::Request, rule, per_core.scale(cpu.cores()))
            }
            None => inputs.estimate(steps, |request| {
                let working_set = Inputs { demand: &self.memory.working_set, ..*inputs };
                let working_set = (working_set.demand.has_usage_since(self.from))
                    .then(|| estimate::request(&working_set, &mut Vec::new()).value());
                self.add_cache(request, working_set);
            })?,
        };
        if let Some(limit) = self.kill() {
            request.at_least(Rule::OomKill { limit }, limit);
        }
        let claimed = self.claims.claimed(inputs.original.limit);
        request.at_least(Rule::FixedMemory, inputs.current.request.min(Some(claimed)));
        Some(inputs.finish_request(request))
    }

    fn limit(&self, request: Option<Bytes>, steps: &mut Vec<Step>) -> Option<Bytes> {
        let inputs = &self.inputs;
        let mut limit = inputs.begin_limit(request, steps)?;
        if inputs.multiplier().is_none() && inputs.observed_peak().is_some() {
            self.add_limit_margins(&mut limit);
            let working_set = self.memory.working_set.peak_since(self.from).map(|peak| {
                let mut unshown = Vec::new();
                let mut limit = Derivation::resume(&mut unshown, Part::Limit, peak);
                self.add_limit_margins(&mut limit);
                limit.value()
            });
            self.add_cache(&mut limit, working_set);
        }
        if let Some(kill) = self.kill() {
            limit.at_least(Rule::OomKill { limit: kill }, kill.scale(OVER_A_KILL));
        }
        limit.at_least(Rule::OtherReplica, self.peer_limit.min(inputs.current.limit));
        // Some replica may still run with the heap that it took from the user's limit.
        let started_with = inputs.original.limit.or(inputs.current.limit)?;
        let peak = self.memory.fatal_peak_since(self.from).unwrap_or_default();
        if let Some((rule, least)) = self.claims.least_limit(started_with, peak) {
            limit.at_least(rule, inputs.current.limit.min(Some(least)));
        }
        Some(inputs.finish_limit(limit, request))
    }

    fn add_limit_margins(&self, limit: &mut Derivation<'_, Bytes>) {
        limit.add_margin(Rule::Overhead, self.tuning.memory.overhead);
        limit.set(Rule::BrakeGap, self.tuning.limit_to_use(limit.value()));
        limit.add_margin(Rule::Headroom, HEADROOM);
    }

    /// Applies the rules for cache. `working_set` is the value that working sets alone would give.
    fn add_cache(&self, value: &mut Derivation<'_, Bytes>, working_set: Option<Bytes>) {
        let Self { inputs, memory, from, .. } = *self;
        let current = value.part().of(inputs.current);
        let cache = memory.cache_since(from, inputs.history.stale_after());
        let cached = cache.filter(|_| self.knows_need).map(|cache| value.value() + cache);
        let warm = self.warm_cache.map(|cache| value.value() + cache);
        if self.knows_need {
            value.at_least(Rule::WorkingSet, working_set.min(current));
        } else {
            value.at_most(Rule::OnlyWorkingSet, current);
        }
        let padded = |amount: Bytes| amount.scale(1.0 + self.tuning.memory.overhead);
        value.at_least(Rule::NeededCache, memory.needed.since(from).map(padded));
        // A probe may have come in a quiet hour, so a cut that it allowed can be taken back.
        value.at_least(Rule::WarmCache, warm.min(value.part().of(inputs.original)));
        // Cache fills whatever room it is given, so it keeps no room that was added for a spike.
        let was_needed = memory.needed.since(Timestamp::default()).is_some();
        let most = if was_needed { current } else { current.min(value.part().of(inputs.original)) };
        value.at_least(Rule::OtherCache, cached.min(most));
    }
}
