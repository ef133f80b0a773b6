//! `doctor`, on a cluster that lacks nearly everything.

use serde_json::Value;

use crate::{control::CONTROLLER, seed::Seed, stage::Stage};

/// Each finding as `check verdict: message`.
fn findings(stage: &Stage, flags: &str) -> (i32, String) {
    let ran = stage.headroom(&format!(
        "doctor -o json -n {0} --headroom-namespace {0} {flags}",
        stage.namespace
    ));
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"));
    let lines = report["items"].as_array().unwrap().iter().map(|it| {
        assert_eq!(it["fix"].is_null(), it["verdict"] == "ok", "{it}");
        let [check, verdict, message] =
            ["check", "verdict", "message"].map(|key| it[key].as_str().unwrap());
        format!("{check} {verdict}: {message}")
    });
    (ran.code, lines.collect::<Vec<_>>().join("\n"))
}

#[track_caller]
fn assert_has(findings: &str, parts: &[&str]) {
    for part in parts {
        assert!(findings.contains(part), "no {part:?} in\n{findings}");
    }
}

#[test]
#[ignore = "needs an API server"]
fn faults_are_named_with_their_causes() {
    let stage = Stage::new();
    stage.apply(
        &CONTROLLER.replace("image: headroom", "image: headroom, args: [--without=hpa-tuning]"),
    );
    // The sidecar is in the pod alone, as if injected.
    stage.apply(
        "
apiVersion: v1
kind: Pod
metadata: {name: web-1, labels: {app: web}}
spec:
  containers:
    - {name: app, image: app, resources: {requests: {cpu: 100m}}}
    - {name: proxy, image: proxy}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  paused: true
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 100m}}}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web, annotations: {headroom.dev/auto-tune: 'true'}}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 2
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
---
apiVersion: headroom.dev/v1alpha1
kind: WorkloadSizing
metadata: {name: deployment-web}
spec: {workloadRef: {kind: Deployment, name: web}, policy: web}
status:
  conditions:
    - {type: SourceAvailable, status: 'False', reason: Unreachable, lastTransitionTime: '2020-01-01T00:00:00Z',
       message: 'cannot reach Prometheus; check its address'}
    - {type: Degraded, status: 'True', reason: CrashLoop, lastTransitionTime: '2020-01-01T00:00:00Z',
       message: 'a container keeps exiting in 1 pod; look at its log'}
",
    );
    let (code, found) = findings(&stage, "");
    assert_eq!(code, 3);
    assert_has(
        &found,
        &[
            "pods/resize ok",
            "crds ok",
            "your rights ok",
            "controller fault: it is scaled to zero",
            "rbac fault: the controller may not",
            "webhook fault",
            "kernels unchecked",
            "deployment-web: cannot reach Prometheus\n",
            "deployment-web: a container keeps exiting in 1 pod\n",
            "web: Headroom may not tune an HPA",
            "web: <unknown>, because the cluster has no metrics API",
            "web: <unknown>, because the container proxy has no cpu request",
        ],
    );
    assert!(!found.contains("container app"), "{found}");
}

#[test]
#[ignore = "needs an API server"]
fn a_check_that_the_user_may_not_make_does_not_pass() {
    let (code, found) = findings(&Stage::new(), "--as nobody");
    assert_eq!(code, 1, "{found}");
    for check in [
        "controller",
        "rbac",
        "webhook",
        "agents",
        "kernels",
        "policies",
        "workloads",
        "prometheus",
        "hpa",
        "karpenter",
    ] {
        assert_has(&found, &[&format!("{check} unchecked")]);
        assert!(!found.contains(&format!("{check} ok")), "{found}");
    }
    assert_has(&found, &["you cannot use live data in top"]);
}

#[test]
#[ignore = "needs an API server"]
fn under_karpenter_a_workload_whose_new_pods_start_larger_gets_a_warning() {
    let stage = Stage::new();
    let boosted =
        "updateStrategy: {type: Auto}, cpu: {startupBoost: {multiplier: '2', duration: 1m}}";
    let mut once = Seed::new(&stage, "once", "updateStrategy: {type: OneShot}");
    once.advice[0]["current"] = once.advice[0]["next"].clone();
    let seeds = [
        Seed::new(&stage, "boosted", boosted),
        once,
        Seed::new(&stage, "plain", "updateStrategy: {type: Auto}"),
    ];
    let node = format!("{{name: {}, labels: {{karpenter.sh/nodepool: default}}}}", stage.namespace);
    stage.apply(&seeds.each_ref().map(Seed::documents).concat());
    stage.apply(&format!("{{apiVersion: v1, kind: Node, metadata: {node}}}"));
    let (_, found) = findings(&stage, "");
    stage.kubectl(&["delete", "node", &stage.namespace]);
    assert_has(
        &found,
        &[
            "deployment-boosted: new pods start larger, since they get a startup boost",
            "deployment-once: new pods start larger, since OneShot",
        ],
    );
    assert!(!found.contains("deployment-plain: new pods"), "{found}");
}
