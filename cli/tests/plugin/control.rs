//! `pause`, `resume`, `promote`, `revert` and `restore`: what they leave for the controller.

use headroom_api::WorkloadSizing;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::{
    fixtures::{condition, controller, sizing},
    test_env::{TestEnv, run},
};

const BEFORE: &str = "cpu 500m/1, memory 64Mi/-";
const AFTER: &str = "cpu 250m/1, memory 64Mi/-";

fn policy(env: &TestEnv, paused: bool) {
    env.apply(&format!(
        "{{apiVersion: headroom.dev/v1alpha1, kind: SizingPolicy, metadata: {{name: api}},
          spec: {{targetRef: {{kind: Deployment, name: api}}, paused: {paused}}}}}"
    ));
}

fn stored(env: &TestEnv, name: &str) -> WorkloadSizing {
    serde_json::from_value(env.get(&format!("workloadsizing/deployment-{name}"))).unwrap()
}

#[test]
fn a_command_line_that_leaves_room_for_doubt_is_refused() {
    for (arguments, saying) in [
        ("pause policy", "<NAME>"),
        ("pause policy ../secrets", "lower-case"),
        ("revert", "--since"),
        ("revert --since 1d", "48h"),
        ("restore", "--all"),
        ("restore --all --dry-run --wait 1m", "--wait"),
    ] {
        run(arguments).assert_fails(2, saying);
    }
    run("pause cluster prod").assert_fails(1, "--context");
    run("pause namespace a -n b").assert_fails(1, "give only one");
}

#[test]
#[ignore = "needs an API server"]
fn a_policys_pause_outlasts_a_sync_and_one_in_its_spec_is_left_to_its_owner() {
    let env = TestEnv::new();
    let mark =
        || env.get("sizingpolicy/api")["metadata"]["annotations"]["headroom.dev/pause"].take();
    policy(&env, false);
    assert!(env.headroom("pause policy api --dry-run").ok().ends_with("paused (dry run)\n"));
    assert_eq!(mark(), Value::Null);
    env.headroom("pause policy api --dry-run --as nobody").assert_fails(1, "ask for a Role");

    env.headroom("pause policy api").ok();
    policy(&env, true);
    assert_eq!(mark(), "true");
    env.headroom("resume policy api").assert_fails(1, "sets spec.paused");
    assert_eq!(mark(), Value::Null);
}

#[test]
#[ignore = "needs an API server"]
fn resuming_names_the_wider_pauses_that_still_stand() {
    let env = TestEnv::new();
    let run = |command| env.headroom(&format!("{command} --headroom-namespace {}", env.namespace));
    run("pause cluster").assert_fails(1, "Headroom does not run in namespace");
    env.apply(&controller("[]"));
    policy(&env, false);
    run("pause cluster --dry-run").ok();
    assert_eq!(run("pause cluster").ok(), "cluster test paused\n");
    assert_eq!(run("pause cluster").ok(), "cluster test is paused already\n");
    run("pause namespace").ok();
    let namespace = env.get(&format!("namespace/{}", env.namespace));
    assert_eq!(namespace["metadata"]["annotations"]["headroom.dev/freeze"], "true");

    let hints = run("resume policy api").stderr;
    assert!(hints.contains("resume cluster") && hints.contains("resume namespace"), "{hints}");
    run("resume cluster --dry-run").ok();
    assert_eq!(run("resume cluster").ok(), "cluster test resumed\n");
    assert_eq!(run("resume namespace").stderr + &run("resume policy api").stderr, "");
}

#[test]
#[ignore = "needs an API server"]
fn only_the_change_that_was_meant_is_promoted_and_not_early_by_accident() {
    let env = TestEnv::new();
    let trial = json!({
        "id": "1800000000000", "stage": "Canary", "observedMilliseconds": 5000,
        "sizes": [{"container": "app", "size": AFTER}],
    });
    env.apply(
        &sizing("Deployment", "api", &json!({"record": {"version": 1, "trial": trial}}))
            .to_string(),
    );
    env.headroom("promote api").assert_fails(1, "only 5s");
    env.headroom("promote api --early --change 17").assert_fails(1, "is 1800000000000");
    assert!(env.headroom("promote api --early --dry-run").ok().contains(AFTER));
    assert_eq!(stored(&env, "api").promotion(), None);
    env.headroom("promote deploy/api --early").ok();
    assert_eq!(stored(&env, "api").promotion().unwrap().to_string(), "1800000000000");
}

#[test]
#[ignore = "needs an API server"]
fn a_revert_is_asked_of_the_workloads_that_were_reduced_in_that_time() {
    let env = TestEnv::new();
    for (name, minutes, state) in [("api", 10, "Monitoring"), ("old", 300, "Recommending")] {
        let at = Timestamp::now() - SignedDuration::from_mins(minutes);
        let entry =
            json!({"at": at, "container": "app", "action": "Resized", "from": BEFORE, "to": AFTER});
        let ready = condition("Ready", "True", state, "");
        let status = json!({"conditions": [ready], "record": {"version": 1, "history": [entry]}});
        env.apply(&sizing("Deployment", name, &status).to_string());
    }
    let preview = env.headroom("revert --since 1h --dry-run").ok();
    assert!(preview.ends_with("(dry run)\n  app: cpu 250m/1 -> 500m/1\n"), "{preview}");
    assert_eq!(stored(&env, "api").revert(), None);

    env.headroom("revert --since 6h").assert_fails(1, "Recommending, so Headroom changes none");
    let api = stored(&env, "api");
    assert_eq!(api.revert().unwrap().increases(&api.stored().record).len(), 1);
    assert_eq!(stored(&env, "old").revert(), None);
}

/// A real one would overrule the policies of every test that runs beside this.
#[test]
#[ignore = "needs an API server"]
fn a_dry_restore_lists_the_pods_that_would_go_back_and_what_holds_them() {
    let env = TestEnv::new();
    let app = json!({"original": BEFORE, "lastGood": BEFORE, "baseline": AFTER, "before": BEFORE, "after": AFTER});
    let record = json!({"version": 1, "containers": {"app": app}}).to_string();
    let resources = json!({"requests": {"cpu": "250m", "memory": "64Mi"}, "limits": {"cpu": "1"}});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "api-1", "annotations": {"headroom.dev/record": record}},
        "spec": {"containers": [{"name": "app", "image": "app", "resources": resources}]},
    });
    env.apply(&pod.to_string());
    policy(&env, true);
    let ran = env.headroom("restore --all --dry-run");
    assert!(ran.stderr.contains("sizingpolicy/api sets spec.paused"), "{ran:#?}");
    let text = ran.ok();
    let ours = text.lines().find(|line| line.starts_with(&env.namespace));
    assert!(ours.is_some_and(|line| line.ends_with("cpu 250m/1 -> 500m/1")), "{text}");
    assert_eq!(env.headroom("restore --end").ok(), "no restore is under way\n");
}
