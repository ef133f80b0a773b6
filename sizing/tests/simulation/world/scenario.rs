//! The settings, actions and readings that many scenarios share. They concern the first workload.

use std::time::Duration;

use headroom_api::built_in_settings;
use headroom_model::{Evidence, OomScope, Size};
use headroom_sizing::{
    engine::Input,
    facts::{GuardrailResult, TemplateContainer},
    outcome::Activity,
    recommend::Controlled,
    record::{ChangeId, ContainerRecord, RolloutPhase},
    settings::{Boost, Canary, Mode, Settings},
};

use super::{World, quick, size};

pub(crate) const KILL: Evidence = Evidence::OomKill { scope: OomScope::Container, processes: 1 };

pub(crate) fn oversized() -> Size {
    size("1/2", "64Mi/128Mi")
}

/// Auto mode with the built-in periods, so that hours pass before any planned change.
pub(crate) fn auto() -> Settings {
    Settings { mode: Mode::Auto, ..built_in_settings() }
}

/// Like [`auto`], but new pods get three times their CPU for two minutes.
pub(crate) fn boosted() -> Settings {
    let mut settings = auto();
    settings.containers.boost = Some(Boost { multiplier: 3.0, duration: Duration::from_mins(2) });
    settings
}

pub(crate) fn canary(auto_promote: bool) -> Mode {
    Mode::Canary(Canary { percentage: 25, observation: Duration::from_mins(1), auto_promote })
}

/// Like [`quick`], but planned changes move the CPU limit too.
pub(crate) fn with_limits(mode: Mode) -> Settings {
    let mut settings = quick(mode);
    settings.containers.tuning.cpu.controlled = Controlled::RequestsAndLimits;
    settings
}

/// Like [`quick`], but planned changes move no limit, even a Guaranteed pod's.
pub(crate) fn requests_only(mode: Mode) -> Settings {
    let mut settings = quick(mode);
    let tuning = &mut settings.containers.tuning;
    (tuning.cpu.controlled, tuning.memory.controlled) =
        (Controlled::RequestsOnly, Controlled::RequestsOnly);
    settings
}

/// Lets planned changes lower memory requests and limits.
pub(crate) fn cutting_memory(mut settings: Settings) -> Settings {
    let memory = &mut settings.containers.tuning.memory;
    (memory.allow_decrease, memory.controlled) = (true, Controlled::RequestsAndLimits);
    settings
}

impl World {
    /// Makes oversized pods, and runs until the first `confirmed` of them have been resized.
    pub(crate) fn shrunk(settings: Settings, replicas: usize, confirmed: usize) -> Self {
        let mut world = Self::with(settings, oversized(), replicas);
        world.run_until(|world| world.count("ResizeConfirmed") == confirmed);
        world
    }

    /// Gives the first pod this load, and then runs for `seconds`.
    pub(crate) fn run_at(&mut self, cpu: &str, memory: &str, seconds: u64) {
        self.load(0, cpu, memory);
        self.run(seconds);
    }

    pub(crate) fn change_policy(&mut self, change: impl FnOnce(&mut Settings)) {
        self.change_workload(0, |workload| change(&mut workload.settings));
    }

    pub(crate) fn change_app(&mut self, change: impl FnOnce(&mut TemplateContainer)) {
        self.change_workload(0, |workload| change(workload.facts.template.get_mut("app").unwrap()));
    }

    pub(crate) fn release(&mut self) {
        self.send(Input::Release(self.workloads[0].id.clone()));
    }

    /// Sends the guardrails' results for the change on trial.
    pub(crate) fn judge(&mut self, results: Vec<GuardrailResult>) {
        self.send(Input::Guardrails(self.workloads[0].id.clone(), self.on_trial(), results));
    }

    pub(crate) fn answer_eviction(&mut self, pod: usize, result: Result<(), String>) {
        self.send(Input::Evicted(self.pods[pod].facts.id.uid.clone(), result));
    }

    /// Lists the pods whose CPU is no longer that of [`oversized`].
    pub(crate) fn changed(&self) -> Vec<usize> {
        (0..self.pods.len()).filter(|&pod| self.spec(pod).cpu != oversized().cpu).collect()
    }

    pub(crate) fn on_trial(&self) -> ChangeId {
        self.status().record.trial.as_ref().unwrap().change.id
    }

    pub(crate) fn phase(&self) -> Option<RolloutPhase> {
        self.status().record.trial.as_ref().map(|trial| trial.stage)
    }

    pub(crate) fn waits_for(&self) -> &'static str {
        match &self.status().activity {
            Activity::Waiting(hold) => hold.reason(),
            other => panic!("it is {other:?}"),
        }
    }

    /// Returns the undo record that is stored for the first pod's `app`.
    pub(crate) fn undo_record(&self) -> ContainerRecord {
        self.pods[0].read_record(&[]).expect("no record").containers["app"]
    }
}
