//! Derives the target request and limit of one resource.

use headroom_model::{Allotment, Amount, Bytes, Millicores, Ratio, Resource, Timestamp};

use super::{
    Controlled, History, Part, ResourceTuning, Rule, Step, Subject, estimate, knowledge::Knowledge,
    next::Stepper, round::round_up, steps::Derivation,
};
use crate::profile::{Demand, Profile, Rates};

/// The multiple of the original size at which growth stops if there is no `maxAllowed`. A leak or a
/// busy loop would otherwise raise its own limit for ever.
pub(crate) const DEFAULT_CEILING: f64 = 4.0;
pub(super) const USUAL_STEPS: usize = 8;

/// The smallest limit under which a pod can be created. The container runtime's own processes run
/// under that limit. They were killed under 12Mi, and needed about 20Mi.
pub(crate) fn least_limit_to_start<A: Amount>() -> A {
    match A::RESOURCE {
        Resource::Cpu => A::LIMIT_STEP,
        Resource::Memory => A::new(Bytes::mib(32).get()),
    }
}

/// Returns one core, if this is a Guaranteed container's CPU and its user gave it whole cores. The
/// kubelet's static CPU manager pins those, and only the kubelet knows whether it runs that manager.
pub(crate) fn whole_core<A: Amount>(original: Allotment<A>, guaranteed: bool) -> Option<A> {
    let core = (A::RESOURCE == Resource::Cpu && guaranteed).then(|| A::new(1000))?;
    original.request.filter(|request| request.get().is_multiple_of(core.get())).and(Some(core))
}

/// Everything that the recommendation for one resource of one container depends on.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a, A> {
    pub(super) demand: &'a Demand<A>,
    pub(super) tuning: &'a ResourceTuning<A>,
    pub(super) history: History,
    pub(super) now: Timestamp,
    pub(super) known: Knowledge,
    pub(super) current: Allotment<A>,
    pub(super) original: Allotment<A>,
    pub(super) guaranteed: bool,
    pub(super) is_init: bool,
    pub(super) external: Option<A>,
    /// The least and the most that suit a tuned HPA which scales on this resource.
    pub(super) for_hpa: Option<A>,
    pub(super) most_for_hpa: Option<A>,
    /// Whether the current image has failed to start under a lowered limit.
    pub(super) failed_start: bool,
}

impl<'a> Inputs<'a, Millicores> {
    pub(super) fn stepper(self, rates: &Rates, throttling: Ratio) -> Stepper<'a, Millicores> {
        let mut steps = Vec::with_capacity(USUAL_STEPS);
        let request = self.estimate(&mut steps, |_| {}).map(|mut request| {
            request.at_most(Rule::HpaScalesOut, self.most_for_hpa);
            self.finish_request(request)
        });
        let limit = self.begin_limit(request, &mut steps).map(|mut limit| {
            if self.multiplier().is_some() {
                return self.finish_limit(limit, request);
            }
            let burst = rates.exceeded_for(throttling, self.history.window, self.now);
            limit.at_least(Rule::ThrottlingTarget(throttling), burst);
            if self.observed_peak().is_some() {
                limit.add_margin(Rule::Overhead, self.tuning.overhead);
            }
            if burst.is_none() {
                limit.at_least(Rule::BurstsUnknown, self.current.limit);
            }
            // Every rise of this limit reserves as much, and the guard answers a peak in seconds.
            if self.tuning.controlled == Controlled::ByQosClass {
                limit.at_most(Rule::GuaranteedPeak, self.original.limit);
            }
            self.finish_limit(limit, request)
        });
        Stepper::new(self, Allotment { request, limit }, steps)
    }
}

impl<'a, A: Amount> Inputs<'a, A> {
    /// Gathers the inputs for the first of `demands`. The others only add to the covered time.
    pub(super) fn new<const N: usize>(
        profile: &Profile,
        demands: &[&'a Demand<A>; N],
        tuning: &'a ResourceTuning<A>,
        subject: &Subject,
        history: History,
        now: Timestamp,
    ) -> Self {
        let external = subject.external.and_then(|size| A::of(&size).request);
        let for_hpa = A::of(&subject.for_hpa).request;
        let known = match external {
            Some(_) => Knowledge::given(history),
            None => Knowledge::of(demands, history, now),
        };
        Self {
            demand: demands[0],
            tuning,
            history,
            now,
            known,
            current: A::of(&subject.current),
            original: A::of(&subject.original),
            guaranteed: subject.guaranteed,
            is_init: subject.is_init,
            external,
            for_hpa,
            most_for_hpa: for_hpa
                .and(A::of(&subject.original).request)
                .filter(|_| subject.scales_out),
            failed_start: profile.failed_start.is_some(),
        }
    }

    pub(super) fn controls_limit(&self) -> bool {
        self.tuning.controlled.moves_limits(self.guaranteed) && self.current.limit.is_some()
    }

    /// The limit's multiple of the request. A Guaranteed pod can have none but one.
    pub(super) fn multiplier(&self) -> Option<f64> {
        self.tuning.limit_multiplier.filter(|_| !self.guaranteed)
    }

    /// The step in which this part is set.
    pub(super) fn step(&self, part: Part) -> A {
        match part {
            Part::Request => A::UNIT,
            Part::Limit => whole_core(self.original, self.guaranteed).unwrap_or(A::LIMIT_STEP),
        }
    }

    pub(super) fn observed_peak(&self) -> Option<A> {
        self.demand.peak_since(self.now - self.history.window)
    }

    pub(super) fn is_within_bounds(&self, amount: A) -> bool {
        amount >= self.tuning.min_allowed && self.tuning.max_allowed.is_none_or(|max| amount <= max)
    }

    /// Applies `minAllowed` and `maxAllowed`. A limit stays on its step where they allow that.
    pub(super) fn bound(&self, derived: &mut Derivation<'_, A>) {
        let (min, max) = (self.tuning.min_allowed, self.tuning.max_allowed);
        if derived.part() == Part::Request {
            derived.at_least(Rule::MinAllowed, min);
            return derived.at_most(Rule::MaxAllowed, max);
        }
        let step = A::LIMIT_STEP;
        let max =
            max.map(|max| Some(max.round_down_to(step)).filter(|&max| max >= min).unwrap_or(max));
        derived.at_least(Rule::MinAllowed, min.max(step).round_up_to(step));
        derived.at_most(Rule::MaxAllowed, max.map(|max| max.max(step)));
    }

    /// Begins the request, even for a container that has none, though a resize cannot add one.
    /// `adjust` is applied only to a value that comes from usage.
    pub(super) fn estimate<'s>(
        &self,
        steps: &'s mut Vec<Step>,
        adjust: impl FnOnce(&mut Derivation<'s, A>),
    ) -> Option<Derivation<'s, A>> {
        if let Some(external) = self.external {
            let mut request = Derivation::start(steps, Part::Request, Rule::External, external);
            request.add_margin(Rule::Overhead, self.tuning.overhead);
            Some(request)
        } else if self.known.has_usage {
            let mut request = estimate::request(self, steps);
            adjust(&mut request);
            // An init container finishes under any request, and its pod would keep the padding.
            if !self.is_init {
                self.pad_for_low_confidence(&mut request);
            }
            Some(request)
        } else {
            Some(Derivation::start(steps, Part::Request, Rule::NoData, self.current.request?))
        }
    }

    /// Begins the limit, or returns `None` if the policy leaves limits alone.
    pub(super) fn begin_limit<'s>(
        &self,
        request: Option<A>,
        steps: &'s mut Vec<Step>,
    ) -> Option<Derivation<'s, A>> {
        let current = self.current.limit.filter(|_| self.controls_limit())?;
        let (rule, limit) = match (self.multiplier().zip(request), self.observed_peak()) {
            (Some((times, request)), _) => (Rule::LimitMultiplier(times), request.scale(times)),
            (None, Some(peak)) => (Rule::Peak, peak),
            (None, None) => (Rule::NoData, current),
        };
        Some(Derivation::start(steps, Part::Limit, rule, limit))
    }

    /// Pads the value by up to 100% while confidence is low. That slows a fall but never causes a
    /// rise, or every new image would grow its pods.
    fn pad_for_low_confidence(&self, derived: &mut Derivation<'_, A>) {
        let confidence = self.known.confidence;
        let padded = derived.value().scale(1.0 + (1.0 - confidence.fraction()).powi(2));
        let current = derived.part().of(self.current).unwrap_or(padded);
        derived.at_least(Rule::LowConfidence(confidence), padded.min(current));
    }

    pub(super) fn finish_limit(&self, mut limit: Derivation<'_, A>, request: Option<A>) -> A {
        if self.multiplier().is_none() {
            self.pad_for_low_confidence(&mut limit);
            self.round(&mut limit);
        }
        if self.failed_start {
            limit.at_least(Rule::FailedStart, self.original.limit.min(self.current.limit));
        }
        limit.at_least(Rule::LimitCoversRequest, request);
        let step = self.step(Part::Limit);
        let rule = if step == A::LIMIT_STEP { Rule::Rounded } else { Rule::WholeCores };
        self.round_to(&mut limit, rule, |limit| limit.round_up_to(step));
        if let (None, Some(original)) = (self.tuning.max_allowed, self.original.limit) {
            let ceiling = original.scale(DEFAULT_CEILING).round_down_to(A::LIMIT_STEP);
            limit.at_most(Rule::GrowthCeiling, self.current.limit.max(Some(ceiling)));
        }
        self.hold_and_bound(limit)
    }

    pub(super) fn finish_request(&self, mut request: Derivation<'_, A>) -> A {
        request.at_least(Rule::HpaTarget, self.for_hpa);
        self.round(&mut request);
        self.hold_and_bound(request)
    }

    fn round(&self, derived: &mut Derivation<'_, A>) {
        self.round_to(derived, Rule::Rounded, round_up);
    }

    /// Rounds the value up, but never past the current or the original size.
    fn round_to(&self, derived: &mut Derivation<'_, A>, rule: Rule, round: impl Fn(A) -> A) {
        let rounded = round(derived.value());
        let stops = [self.current, self.original].map(|size| derived.part().of(size));
        let stops = stops.into_iter().flatten().filter(|&stop| derived.value() <= stop);
        derived.set(rule, stops.fold(rounded, A::min));
    }

    fn hold_and_bound(&self, mut derived: Derivation<'_, A>) -> A {
        // Only too little memory under its limit keeps an init container from finishing.
        if self.is_init && (A::RESOURCE, derived.part()) != (Resource::Memory, Part::Limit) {
            derived.at_most(Rule::InitContainer, derived.part().of(self.original));
        }
        // While collecting, the target is an early guess that nothing acts on.
        if !self.known.may_lower && self.known.collecting().is_none() {
            derived.at_least(Rule::Stale, derived.part().of(self.current));
        }
        self.bound(&mut derived);
        self.leave_room_to_start(&mut derived);
        derived.value()
    }

    pub(super) fn leave_room_to_start(&self, derived: &mut Derivation<'_, A>) {
        if derived.part() == Part::Limit {
            let least = self.original.limit.min(Some(least_limit_to_start()));
            derived.at_least(Rule::RuntimeMinimum, least);
        }
    }
}
