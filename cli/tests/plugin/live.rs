//! `top` and `events`, where no agent can be reached.

use crate::{
    test_env::{TestEnv, run},
    watching::Watch,
};

/// One pod, and a user who has rights in this namespace only.
fn tenant() -> TestEnv {
    let env = TestEnv::new();
    env.apply(
        "{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}},
          spec: {nodeName: absent, containers: [{name: app, image: app}]}}",
    );
    env.grant(
        "kind: User, name: tenant",
        "apiGroups: [''], resources: [pods, events], verbs: [list, watch]",
    );
    event(&env, "first", "headroom-controller", r"app: cpu 1 -> 2\e[2J");
    env
}

fn event(env: &TestEnv, name: &str, component: &str, message: &str) {
    let (namespace, uid) = (&env.namespace, &env.get("pod/web")["metadata"]["uid"]);
    env.apply(&format!(
        r#"{{apiVersion: v1, kind: Event, metadata: {{name: {name}}}, reason: Raised, message: "{message}",
            reportingComponent: {component}, lastTimestamp: '2020-01-01T00:00:00Z',
            involvedObject: {{kind: Pod, name: web, namespace: {namespace}, uid: {uid},
                              fieldPath: 'spec.containers{{app}}'}}}}"#
    ));
}

#[test]
fn top_refuses_a_pipe_and_names_its_plain_form() {
    run("top").assert_fails(1, "events --watch");
}

#[test]
#[ignore = "needs an API server"]
fn a_tenant_sees_the_controllers_events_and_is_told_what_more_would_take() {
    let env = tenant();
    event(&env, "foreign", "kubelet", "pulled");
    let ran = env.headroom("events --as tenant");
    ran.assert_fails(0, "pods/portforward");
    let row = r"2020-01-01T00:00:00Z   Raised   web   app         cpu 1 -> 2\u{1b}[2J";
    assert_eq!(ran.stdout.lines().skip(1).collect::<Vec<_>>(), [row]);

    assert_eq!(env.headroom("events --as tenant -l app=other").ok(), "");
    env.headroom("events --as tenant -A").assert_fails(1, "keep to one namespace");
    env.headroom("events").assert_fails(1, "no live data from absent: no agent runs there");
}

#[test]
#[ignore = "needs an API server"]
fn a_watch_prints_each_event_once() {
    let env = tenant();
    let watch = Watch::start(&env, "events -w");
    assert!(watch.next().starts_with("TIME") && watch.next().contains("cpu 1 -> 2"));
    env.kubectl(&["annotate", "event/first", "pod/web", "touched=true"]);
    event(&env, "second", "headroom-controller", "again");
    assert!(watch.next().ends_with("again"));
}
