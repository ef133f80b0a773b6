//! Auto beside the real HPA controller, which must choose the counts that it would choose alone.

use anyhow::{Result, ensure};
use headroom_model::Millicores;

use crate::{
    autoscaled::Autoscaled,
    policy::Policy,
    stage::Stage,
    workload::{Kind, Workload},
};

pub struct Case {
    request: Millicores,
    target_percent: u32,
    /// Each load, and the count that it calls for. Loads lie well inside the range of their count.
    steps: &'static [(Millicores, usize)],
}

impl Case {
    /// A pod's target is 200m.
    pub const ONE_TWO_ONE: Self = Self {
        request: Millicores(400),
        target_percent: 50,
        steps: &[(Millicores(280), 2), (Millicores(100), 1)],
    };
    /// A pod's target is 60m, and five of them fit on the node.
    pub const UP_TO_FIVE_AND_BACK: Self = Self {
        request: Millicores(300),
        target_percent: 20,
        steps: &[
            (Millicores(140), 3),
            (Millicores(420), 5),
            (Millicores(140), 3),
            (Millicores(30), 1),
        ],
    };

    pub fn play(&self, stage: &Stage, kind: Kind) -> Result<()> {
        let workload = Workload {
            kind,
            cpu_request: self.request,
            cpu_limit: Millicores(1000),
            ..Workload::SMALL
        };
        let mut app = Autoscaled::new(stage, workload, self.steps[0].0, self.target_percent)?;
        stage.govern(&Policy::new("Auto").of(kind).sizing_in_seconds().chasing_usage())?;
        for &(load, replicas) in self.steps {
            app.scales(load, replicas)?;
            if replicas == 1 {
                is_shrunk(stage, &app)?;
                app.holds(replicas)?;
            } else {
                app.holds(replicas)?;
                is_held_back(stage, &app)?;
            }
        }
        app.pods().try_for_each(|pod| pod.ensure_never_restarted())
    }
}

/// Headroom wants other requests, and leaves them alone.
fn is_held_back(stage: &Stage, app: &Autoscaled) -> Result<()> {
    let status = stage
        .status_shows("the HPA's hold", |status| status["held"][0]["reason"] == "Autoscaler")?;
    stage.say(format_args!("Headroom would change cpu {}", status["summary"]["cpu"]));
    for pod in app.pods() {
        let journal = pod.journal()?;
        ensure!(journal.cpu_weights().count() == 1, "the request of {pod} changed: {journal:?}");
    }
    Ok(())
}

fn is_shrunk(stage: &Stage, app: &Autoscaled) -> Result<()> {
    for pod in app.pods() {
        pod.sees("a lower cpu.weight", |journal| {
            (journal.cpu_weights().last() < journal.cpu_weights().next()).then_some(())
        })?;
        stage.say(format_args!("at the HPA's minimum, {pod} requests {}", pod.cpu_request()?));
    }
    Ok(())
}
