//! `preview` and `explain`.

use std::time::Duration;

use headroom_api::{Defaults, SizingPolicy, resolve};
use headroom_model::{Allotment, Bytes, Millicores, Resource, Size};
use headroom_sizing::{
    facts::WorkloadKind,
    outcome::{Activity, HeldPods, Hold},
    record::{Change, ChangeId, ContainerRecord, PodRecord, RolloutPhase, Slot, Trial},
};
use serde_json::{Value, json};

use crate::{
    fixtures::{Fixture, NOW, documents, pod, policy, rows, size, workload, yaml},
    test_env::{TestEnv, assert_has},
};

fn rollout(env: &TestEnv, name: &str, spec: &str) -> Fixture {
    let mut fixture = Fixture::new(env, name, spec);
    fixture.status.id.kind = WorkloadKind::Other("Rollout".into());
    fixture
}

fn record(container: &ContainerRecord, change: Option<ChangeId>) -> PodRecord {
    PodRecord {
        containers: [("app".into(), *container)].into(),
        change: change.map(|id| (id, NOW)),
        reverted: None,
    }
}

fn with(mut pod: Value, pointer: &str, key: &str, value: Value) -> Value {
    pod.pointer_mut(pointer).unwrap()[key] = value;
    pod
}

#[test]
#[ignore = "needs an API server"]
fn each_pod_of_a_canary_has_its_own_next_size_and_reason() {
    let env = TestEnv::new();
    let mut api = rollout(&env, "api", "updateStrategy: {type: Canary, canary: {percentage: 10}}");
    let (id, slot) = (ChangeId(NOW), Slot::all("app"));
    let change = Change { id, sizes: [(slot, size(250))].into() };
    api.status.record.trial =
        Some(Trial { change, stage: RolloutPhase::Canary, observed: Duration::ZERO });
    api.status.activity = Activity::RollingOut;
    api.status.held = vec![HeldPods { hold: Hold::Quota(Resource::Cpu), count: 1 }];

    let given = ContainerRecord::untouched(size(400));
    let tried = ContainerRecord { baseline: size(250), after: size(250), ..given };
    let edited = record(&ContainerRecord { pinned: true, ..given }, None);
    let plain = |name| pod(name, "api", size(400), None);
    let restarts = json!([{"resourceName": "cpu", "restartPolicy": "RestartContainer"}]);
    let pods = [
        pod("canary", "api", size(250), Some(&record(&tried, Some(id)))),
        with(plain("damaged"), "/metadata/annotations", "headroom.dev/record", json!("{")),
        pod("edited", "api", size(400), Some(&edited)),
        plain("held"),
        plain("later"),
        with(plain("restarting"), "/spec/containers/0", "resizePolicy", restarts),
        with(plain("skipped"), "/metadata/annotations", "headroom.dev/skip", json!("true")),
        with(plain("unready"), "/status/conditions/0", "status", json!("False")),
        pod("stranger", "other", size(400), None),
    ];
    env.apply(&(api.documents() + &documents(&pods)));
    let event = |pod: &str, reason: &str| {
        let uid = &env.get(&format!("pod/{pod}"))["metadata"]["uid"];
        json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": pod, "annotations": {"headroom.dev/hold": reason}},
            "reason": "ResizeHeld",
            "involvedObject": {"kind": "Pod", "namespace": env.namespace, "name": pod, "uid": uid},
        })
    };
    // The status no longer has the second one's reason.
    env.apply(&documents(&[event("held", "ResourceQuota"), event("later", "NodeFull")]));

    assert_eq!(
        rows(&env.headroom("preview").ok()),
        [
            "POD|CONTAINER|CPU|MEMORY|STATUS",
            "canary|app|250m/1|128Mi/-|OnTrial",
            "damaged|app|400m/1 -> 250m/1|128Mi/-|UnreadableRecord",
            "edited|app|400m/1|128Mi/-|UserEdit",
            "held|app|400m/1 -> 250m/1|128Mi/-|ResourceQuota",
            "later|app|400m/1 -> 250m/1|128Mi/-|AwaitingCanary",
            "restarting|app|400m/1 -> 250m/1|128Mi/-|WouldRestart",
            "skipped|app|400m/1 -> 250m/1|128Mi/-|Skipped",
            "unready|app|400m/1 -> 250m/1|128Mi/-|NotReady",
        ]
    );
}

#[test]
#[ignore = "needs an API server"]
fn the_mode_and_what_the_workload_waits_for_decide_its_pods() {
    let env = TestEnv::new();
    let mut cooling = rollout(&env, "cooling", "updateStrategy: {type: Auto}");
    cooling.status.activity = Activity::Waiting(Hold::Cooldown { until: NOW });
    let fixtures = [
        rollout(&env, "advised", "cpu: {controlledValues: RequestsOnly}"),
        cooling,
        rollout(&env, "restored", "updateStrategy: {type: Restore}"),
    ];
    let exact = Size {
        cpu: Allotment::new(Millicores(400), Millicores(400)),
        memory: Allotment::new(Bytes::mib(128), Bytes::mib(128)),
    };
    let resized = ContainerRecord { original: size(400), ..ContainerRecord::untouched(size(200)) };
    let pods = [
        pod("burstable", "advised", size(400), None),
        pod("guaranteed", "advised", exact, None),
        pod("cooling", "cooling", size(400), None),
        pod("done", "cooling", size(200), Some(&record(&resized, None))),
        pod("restored", "restored", size(200), Some(&record(&resized, None))),
    ];
    env.apply(&(fixtures.map(|fixture| fixture.documents()).concat() + &documents(&pods)));
    assert_eq!(
        rows(&env.headroom("preview").ok())[1..],
        [
            "burstable|app|400m/1 -> 200m/1|128Mi/-|RecommendOnly",
            "guaranteed|app|400m/400m -> 200m/400m|128Mi/128Mi|QosClass",
            "cooling|app|400m/1 -> 200m/1|128Mi/-|Cooldown",
            "done|app|200m/1|128Mi/-|UpToDate",
            "restored|app|200m/1 -> 400m/1|128Mi/-|Due",
        ]
    );
}

#[test]
#[ignore = "needs an API server"]
fn explain_gives_the_steps_and_the_layer_of_each_setting() {
    let env = TestEnv::new();
    let spec = "runtimeProfile: java, cpu: {maxChangePercent: 25}, \
                containers: [{name: app, cpu: {minAllowed: 20m}}]";
    let defaults =
        "{apiVersion: headroom.dev/v1alpha1, kind: SizingDefaults, metadata: {name: team},
                     spec: {updateStrategy: {cooldown: 2h}}}";
    // The Deployment's own controller makes its ReplicaSet and its pod, which no node takes.
    let others = [yaml(defaults), workload("Deployment", "api", "{name: app, image: app}")];
    env.apply(&(Fixture::new(&env, "api", spec).documents() + &documents(&others)));
    env.kubectl(&["wait", "deploy/api", "--for=jsonpath={.status.replicas}=1", "--timeout=2m"]);

    let text = env.headroom("explain api").ok();
    let shown = rows(&text);
    for expected in [
        "Container app: grade D, confidence 80%",
        "cpu|400m/1|400m/1|200m/1|100m/1|100m/1",
        "Note:|the recommended memory request is out of reach (another 0.50 a month): it is kept",
        "In force:|cpu 640m/1, memory 128Mi/-, raised for CpuContention",
        "Runtime:|Java",
        "Memory:|90Mi unreclaimable, 20Mi of needed cache, 5Mi of other cache",
        "cpu request 100m|plus 8% overhead",
        "containers[app].cpu.minAllowed|Container/api|20m",
        "cpu.maxDecreasePercent|SizingPolicy/api|25",
        "memory.overhead|RuntimeProfile/api|40",
        "updateStrategy.cooldown|SizingDefaults/team|2h",
    ] {
        assert!(shown.iter().any(|line| line == expected), "{expected} is not in\n{text}");
    }
    assert!(text.ends_with("NotRunning   it is not running yet\n"), "{text}");
    assert!(!text.contains("cpu.percentile"));
    let wide = rows(&env.headroom("explain api -o wide").ok());
    assert!(wide.contains(&"cpu.percentile|BuiltIn|90".into()));

    env.kubectl(&["annotate", "deploy/api", "headroom.dev/skip=true"]);
    assert_has(&env.headroom("preview").ok(), &["Skipped"]);

    let mut twin = rollout(&env, "api", "");
    twin.advice.clear();
    env.apply(&twin.sizing().to_string());
    env.headroom("explain api").assert_fails(1, "ambiguous; write `deployment/api -n ");
}

#[test]
#[ignore = "needs an API server"]
fn every_built_in_value_that_explain_shows_is_the_real_one() {
    const NOT_SET: [&str; 19] = [
        "cpu.controlledValues",
        "cpu.limitMultiplier",
        "cpu.maxAllowed",
        "cpu.maxIncreasePercent",
        "cpu.startupBoost",
        "memory.controlledValues",
        "memory.limitMultiplier",
        "memory.maxAllowed",
        "memory.maxIncreasePercent",
        "memory.memoryFromCpuRatio",
        "metricsSource.prometheus",
        "metricsSource.vpa",
        "updateStrategy.canary",
        "updateStrategy.export",
        "updateStrategy.maxTotalCpuIncrease",
        "updateStrategy.maxTotalMemoryIncrease",
        "updateStrategy.schedule",
        "updateStrategy.sloGuardrails",
        "updateStrategy.templatePersistence",
    ];
    let env = TestEnv::new();
    env.apply(&Fixture::new(&env, "api", "").documents());
    let bare = policy("api", "targetRef: {kind: Deployment, name: api}", &[]);
    let bare: SizingPolicy = serde_json::from_value(bare).unwrap();
    let settings = |defaults: Value| {
        let defaults = serde_json::from_value(json!({"metadata": {}, "spec": defaults})).unwrap();
        resolve(&bare, Defaults::choose([&defaults], [])).unwrap().settings
    };

    let explained = env.headroom("explain api -o json").json();
    let all = explained["settings"].as_array().unwrap();
    assert!(all.len() > 45, "{all:?}");
    for setting in all {
        let (path, value) = (setting["path"].as_str().unwrap(), &setting["value"]);
        assert_eq!(value.is_null(), NOT_SET.contains(&path), "{path} is shown as {value}");
        let written = path.rsplit('.').fold(value.clone(), |inner, name| json!({name: inner}));
        assert_eq!(settings(written), settings(json!({})), "{path} is not {value}");
    }
}
