//! Auto beside the real HPA controller, which must choose the counts that it would choose alone.

use anyhow::{Context, Result, ensure};
use headroom_model::Millicores;
use headroom_testkit::wait;
use serde_json::json;

use crate::{
    autoscaled::Autoscaled,
    env::TestEnv,
    install,
    policy::Policy,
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

    pub fn run(&self, env: &TestEnv, kind: Kind) -> Result<()> {
        let workload = Workload {
            kind,
            cpu_request: self.request,
            cpu_limit: Millicores(1000),
            ..Workload::SMALL
        };
        let mut app = Autoscaled::new(env, workload, self.steps[0].0, self.target_percent)?;
        let policy = Policy::new("Auto").sizing_in_seconds().chasing_usage();
        env.apply_policy(&policy.with("targetRef.kind", kind))?;
        for &(load, replicas) in self.steps {
            app.scales(load, replicas)?;
            if replicas == 1 {
                is_shrunk(env, &app)?;
                app.holds(replicas)?;
            } else {
                app.holds(replicas)?;
                is_held_back(env, &app)?;
            }
        }
        app.pods().try_for_each(|pod| pod.ensure_never_restarted())
    }
}

/// The HPA counts a pod that is not Ready as idle at its full request, so only the limit is boosted.
pub fn boosted_under_an_hpa(env: &TestEnv) -> Result<()> {
    install::be_patient_with_the_webhook(&env.kubectl)?;
    let Case { request, target_percent, steps } = Case::ONE_TWO_ONE;
    let workload = Workload { cpu_request: request, cpu_limit: Millicores(500), ..Workload::SMALL };
    let mut app = Autoscaled::new(env, workload, steps[1].0, target_percent)?;
    env.apply_policy(&Policy::new("Auto").boosting(2))?;
    let first: Vec<_> = app.pods().map(|pod| pod.name).collect();
    app.scales(steps[0].0, 2)?;
    let new = app.pods().find(|pod| !first.contains(&pod.name)).context("no pod is new")?;
    let (limit, weights) = new.sees("the end of its boost", |journal| {
        let limits: Vec<_> = journal.cpu_limits().map(|(_, limit)| limit).collect();
        (limits.last() == Some(&workload.cpu_limit))
            .then(|| (limits[0], journal.cpu_weights().count()))
    })?;
    env.log(format!("{new} started with a limit of {limit}"));
    ensure!((limit, weights) == (Millicores(1000), 1), "it had {weights} requests");
    Ok(())
}

pub fn tuned_with_the_requests(env: &TestEnv) -> Result<()> {
    install::with_value(&env.kubectl, &env.registry, "controller.hpaTuning=true", || tuned(env))
}

/// A pod's target is 150m, and four idle at the HPA's minimum where two would do.
fn tuned(env: &TestEnv) -> Result<()> {
    const REQUEST: Millicores = Millicores(300);
    const QUIET: Millicores = Millicores(200);
    install::be_patient_with_the_webhook(&env.kubectl)?;
    let mut app =
        Autoscaled::new(env, Workload { cpu_request: REQUEST, ..Workload::ROOMY }, QUIET, 50)?;
    env.kubectl.run(&["patch", "hpa/app", r#"--patch={"spec": {"minReplicas": 4}}"#])?;
    app.scales(QUIET, 4)?;
    let policy = |mode| Policy::new(mode).in_minutes().with("hpaTuning.minReplicas", 2);
    env.apply_policy(&policy("Recommend"))?;
    let status = env.status_shows("what tuning would free", |status| {
        status["autoscaler"]["reachableMinReplicas"] == 2
    })?;
    env.log(format!("without the opt-in: {}", status["autoscaler"]));

    env.kubectl.run(&["annotate", "hpa/app", "headroom.dev/auto-tune=true"])?;
    env.apply_policy(&policy("Auto").with("hpaTuning.enabled", true))?;
    app.scales(QUIET, 2)?;
    app.holds(2)?;
    for pod in app.pods() {
        let request = pod.cpu_request()?;
        env.log(format!("{pod} requests {request}"));
        ensure!(
            request > Millicores(QUIET.0 / 2) && request < REQUEST,
            "that does not suit its share"
        );
    }
    app.scales(Millicores(380), 3)?;
    app.holds(3)?;

    env.apply_policy(&policy("Restore"))?;
    app.scales(QUIET, 4)?;
    env.apply_policy(&policy("Recommend"))?;
    wait::until("the user's HPA to be back", || {
        let spec = env.kubectl.get(&["hpa/app"])?["spec"].take();
        let target = json!({"type": "Utilization", "averageUtilization": 50});
        let is_back =
            spec["minReplicas"] == 4 && spec["metrics"][0]["resource"]["target"] == target;
        ensure!(is_back, "it is {spec}");
        Ok(())
    })
}

/// Headroom wants other requests, and leaves them alone.
fn is_held_back(env: &TestEnv, app: &Autoscaled) -> Result<()> {
    let status =
        env.status_shows("the HPA's hold", |status| status["held"][0]["reason"] == "Autoscaler")?;
    env.log(format!(
        "Headroom would request {}",
        status["recommendations"][0]["recommended"]["requests"]["cpu"]
    ));
    for pod in app.pods() {
        let journal = pod.journal()?;
        ensure!(journal.cpu_weights().count() == 1, "the request of {pod} changed: {journal:?}");
    }
    Ok(())
}

fn is_shrunk(env: &TestEnv, app: &Autoscaled) -> Result<()> {
    for pod in app.pods() {
        pod.sees("a lower cpu.weight", |journal| {
            (journal.cpu_weights().last() < journal.cpu_weights().next()).then_some(())
        })?;
        env.log(format!("at the HPA's minimum, {pod} requests {}", pod.cpu_request()?));
    }
    Ok(())
}
