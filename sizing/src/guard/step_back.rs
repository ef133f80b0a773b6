//! What Headroom adds, it takes back.

use headroom_model::{Allotment, Amount, Bytes};

use super::calm::MARGIN;
use crate::{cluster::Scene, notice::Cause, recommend::OVER_A_KILL};

impl Scene<'_> {
    /// Lowers the raises that calm has shown to be too high.
    pub(crate) fn step_back(&mut self, index: usize) {
        let is_raised = self.pod.containers[index].record.raise != <_>::default();
        if is_raised && (self.permit.reduction.is_some() || !self.workload.plans_changes()) {
            return;
        }
        let guaranteed = self.pod.is_guaranteed();
        let least_memory = if is_raised { self.least_memory(index) } else { None };
        let container = &mut self.pod.containers[index];
        let settings = self.workload.settings.container(&container.facts.name);
        let period = settings.guard.step_back_after;
        let (before, baseline) = (container.record.raise, container.record.baseline);
        // A step is taken from what it has, which may be less than was wished for.
        let raise = before.at_most(container.facts.spec);

        let (mut after, calm) = (before, &mut container.calm);
        if let Some(cpu) = calm.cpu.step_back(raise.cpu, baseline.cpu, None, period) {
            after.cpu = cpu;
        }
        if let Some(memory) =
            calm.memory.step_back(raise.memory, baseline.memory, least_memory, period)
        {
            after.memory = memory;
        }
        // Contention comes and goes with the neighbours, and is cheap to answer again
        // unless that takes a restart.
        let quiet = period.min(self.workload.settings.observation);
        if !container.facts.restart_on_cpu_resize
            && calm.contention.end(raise.cpu.request.is_some(), quiet)
        {
            after.cpu = Allotment { request: None, ..after.cpu };
        }
        if guaranteed {
            (after.cpu.request, after.memory.request) = (after.cpu.limit, after.memory.limit);
        }
        if after != before {
            container.record.raise = after;
            container.want(Cause::StepBack, self.now);
        }
    }

    /// A kill is final, so memory is kept for as long as the history remembers a need for it.
    fn least_memory(&self, index: usize) -> Option<Bytes> {
        let container = &self.pod.containers[index];
        let slot = self.workload.slot(&container.facts.name, self.node);
        let tuning = &self.workload.settings.container(&slot.container).tuning;
        let from = self.now - tuning.history.window;
        let remembered = self.workload.profiles.get(&slot).and_then(|profile| {
            let memory = &profile.memory;
            let peak = memory.recent_fatal_peak(from).map(|peak| tuning.limit_to_use(peak));
            let kill = memory.kills.since(from).map(|limit| limit.scale(OVER_A_KILL));
            peak.map(|peak| peak.scale(MARGIN)).max(kill).max(memory.needed.since(from))
        });
        remembered.max(self.workload.least_limit_for(container, self.node, self.now))
    }
}
