//! `status`, `recommendations`, `savings`, `history`, `export` and `version`.

use std::time::Duration;

use headroom_model::{Harm, Resource};
use headroom_sizing::{
    facts::WorkloadKind,
    outcome::{Activity, HeldPods, Hold},
    recommend::Collecting,
    record::{Action, HistoryEntry, Symptom},
};
use serde_json::json;

use crate::{
    fixtures::{Fixture, NOW, documents, policy, rows, size, workload, yaml},
    test_env::TestEnv,
};

/// `api` is in Auto, with a held pod and a history. `db` is new, and `typo` matches nothing.
fn shop() -> TestEnv {
    let env = TestEnv::new();
    let mut api = Fixture::new(&env, "api", "updateStrategy: {type: Auto}");
    api.status.activity = Activity::Steady;
    api.status.held = vec![HeldPods { hold: Hold::NodeFull(Resource::Cpu), count: 1 }];
    let entry = |minutes, action, from, to| HistoryEntry {
        at: NOW + Duration::from_mins(minutes),
        container: "app".into(),
        action,
        from: size(from),
        to: size(to),
    };
    let reverted = Action::Reverted(Symptom::Harm(Harm::Throttled));
    api.status.record.history =
        [entry(0, Action::Resized, 400, 200), entry(2, reverted, 200, 400)].into();

    let mut db = Fixture::new(&env, "db", "");
    db.status.id.kind = WorkloadKind::StatefulSet;
    let (have, need) = (Duration::from_hours(1), Duration::from_hours(4));
    db.status.activity = Activity::Collecting(Collecting { have, need });
    db.status.record.history = [entry(1, Action::Raised(Harm::CpuPressure), 400, 500)].into();
    db.advice[0]["estimatedMonthlySavings"] = json!("20.00");
    db.advice[0]["confidencePercent"] = json!(3);

    let typo = policy("typo", "targetRef: {kind: Deployment, name: apj}", &[]);
    env.apply(&[api.documents(), db.documents(), documents(&[typo])].concat());
    env
}

#[test]
#[ignore = "needs an API server"]
fn status_shows_each_workload_and_each_policy_that_has_none() {
    let env = shop();
    assert_eq!(
        env.headroom("status").ok(),
        "\
WORKLOAD         POLICY   MODE        STATE              RESIZED   CPU            MEMORY   PROBLEMS
deployment/api   api      Auto        Monitoring         0/2       400m -> 100m   128Mi    NodeFull
statefulset/db   db       Recommend   InsufficientData   0/2       400m -> 100m   128Mi    -
-                typo     Recommend   NoWorkloadsFound   0/0       -              -        NoWorkloadsFound
"
    );
    let problems = env.headroom("status --problems -o wide").ok();
    assert!(problems.contains("the node has no cpu to spare") && !problems.contains("/db"));

    let expected = yaml(&format!(
        "items:
         - context: test
           namespace: {}
           workload: {{kind: Deployment, name: api}}
           policy: api
           mode: Auto
           state: Monitoring
           message: following usage
           change: null
           pods: {{running: 2, resized: 0, onTrial: 0, unguarded: 0, crashLooping: 0}}
           requests: {{cpu: 400m -> 100m, memory: 128Mi}}
           estimatedMonthlySavings: '13.58'
           problems: [{{reason: NodeFull, message: the node has no cpu to spare}}]",
        env.namespace
    ));
    assert_eq!(env.headroom("status deploy/api -o json").json(), expected);
    assert_eq!(yaml(&env.headroom("-o yaml status --policy api").ok()), expected);

    for spelling in ["db", "sts/db", "StatefulSet/db", "statefulsets.apps/db"] {
        assert_eq!(env.headroom(&format!("status {spelling}")).ok().lines().count(), 2);
    }
    env.headroom("status deploy/db")
        .assert_fails(1, "knows no workload deployment/db in namespace");
    env.headroom("status --policy apj").assert_fails(1, "there is no policy apj");
}

#[test]
#[ignore = "needs an API server"]
fn recommendations_savings_history_and_exports_say_what_the_controller_wrote() {
    let env = shop();
    assert_eq!(
        rows(&env.headroom("recommendations --sort-by savings").ok()),
        [
            "WORKLOAD|CONTAINER|CPU|MEMORY|GRADE|CONFIDENCE",
            "statefulset/db|app|400m -> 100m|128Mi|D|3% (provisional)",
            "deployment/api|app|400m -> 100m|128Mi|D|80%",
        ]
    );
    let first = &env.headroom("recommendations -o json").json()["items"][0];
    assert_eq!(first["next"], yaml("{requests: {cpu: 200m, memory: 128Mi}, limits: {cpu: '1'}}"));

    assert_eq!(
        rows(&env.headroom("savings").ok()),
        [
            "WORKLOAD|CPU|MEMORY|SAVINGS/MO",
            "statefulset/db|800m -> 200m|256Mi|20.00",
            "deployment/api|800m -> 200m|256Mi|13.58",
            "TOTAL|1600m -> 400m|512Mi|33.58",
            "",
            "OUT-OF-REACH|CONTAINERS|SAVINGS/MO|REASON|NEEDS",
            "memory|2|1.00|DecreaseNotAllowed|memory.allowDecrease",
        ]
    );
    let summed = env.headroom("savings --by namespace -o json").json();
    assert_eq!(summed["items"][0]["cpuRequestReduction"], "1200m");
    assert_eq!(summed["total"]["estimatedMonthlySavings"], "33.58");

    assert_eq!(
        rows(&env.headroom("history").ok())[1..],
        [
            "2027-01-15T08:00:00Z|deployment/api|app|Resized|-|400m/1 -> 200m/1|128Mi/-",
            "2027-01-15T08:01:00Z|statefulset/db|app|Raised|cpu_pressure|400m/1 -> 500m/1|128Mi/-",
            "2027-01-15T08:02:00Z|deployment/api|app|Reverted|throttled|200m/1 -> 400m/1|128Mi/-",
        ]
    );

    let csv = env.headroom("export -o csv");
    assert!(csv.stderr.starts_with("1 of 2 left out"), "{csv:?}");
    let expected = format!("{},Deployment,api,api,app,100m,1,128Mi,,80", env.namespace);
    assert_eq!(csv.ok().lines().skip(1).collect::<Vec<_>>(), [expected]);
    env.apply(&env.headroom("export").ok());
    assert_eq!(env.get("configmap/headroom-deployment-api")["data"]["app.cpu-limit"], "1");
}

#[test]
#[ignore = "needs an API server"]
fn odd_objects_neither_hide_the_rest_nor_steer_the_terminal() {
    let env = TestEnv::new();
    let empty = env.headroom("status");
    assert!(empty.stderr.contains("manages nothing in namespace plugin-test-"), "{empty:?}");
    assert_eq!(empty.ok(), "");
    assert_eq!(env.headroom("history -o json").json(), json!({"items": []}));

    let hostile = "=a\u{1b}[2J\u{9b}b\r\n\u{202e}";
    let mut fresh = policy("fresh", "targetRef: {kind: Job, name: fresh}", &[]);
    fresh.as_object_mut().unwrap().remove("status");
    env.apply(&(Fixture::new(&env, "odd", "").documents() + &documents(&[fresh])));
    // An apply is read as YAML, which has no room for such text.
    let field = "/status/recommendations/0/container";
    let patch = json!([{"op": "replace", "path": field, "value": hostile}]);
    let patch = format!("-p={patch}").replace('\u{9b}', "\\u009b");
    env.kubectl(&["patch", "wsz/deployment-odd", "--subresource=status", "--type=json", &patch]);

    assert!(env.headroom("status -o wide").ok().contains("the controller has said nothing yet"));
    for command in ["recommendations", "explain odd", "export -o csv", "export -o json", "export"] {
        let shown = env.headroom(command).ok();
        assert!(!shown.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}']), "{command}: {shown:?}");
    }
    assert!(env.headroom("export -o csv").ok().contains(",'=a"));
    let json = env.headroom("recommendations -o json").json();
    assert_eq!(json["items"][0]["container"], hostile);
    assert_eq!(yaml(&env.headroom("recommendations -o yaml").ok()), json);
}

#[test]
#[ignore = "needs an API server"]
fn there_is_colour_on_a_terminal_unless_it_is_refused() {
    let env = TestEnv::new();
    env.apply(&Fixture::new(&env, "api", "").documents());
    let on_a_terminal = |no_color| env.on_a_terminal("status", no_color);
    let piped = env.headroom("status").ok();
    assert_eq!(on_a_terminal(""), piped.replace("Recommending", "\x1b[32mRecommending\x1b[0m"));
    assert_eq!(on_a_terminal("1"), piped);
}

#[test]
#[ignore = "needs an API server"]
fn version_reads_the_images_of_the_installed_programs() {
    let env = TestEnv::new();
    let program = |kind, name, image| {
        let mut program = workload(kind, name, &format!("{{name: main, image: '{image}'}}"));
        program["metadata"]["labels"] = json!({"app.kubernetes.io/name": "headroom"});
        program["spec"]["template"]["spec"]["nodeSelector"] = json!({"absent": "node"});
        env.apply(&program.to_string());
    };
    program("Deployment", "headroom-controller", "registry:5000/headroom:0.3.1@sha256:ab");
    program("DaemonSet", "headroom-agent", "registry:5000/headroom@sha256:ab");
    let shown = env.headroom(&format!("version --headroom-namespace {}", env.namespace)).ok();
    let plugin = format!("Plugin: {}", env!("CARGO_PKG_VERSION"));
    assert_eq!(rows(&shown), [&plugin, "COMPONENT|VERSION", "controller|0.3.1", "agent|-"]);
    env.kubectl(&["delete", "deployment,daemonset", "--all"]);
}
