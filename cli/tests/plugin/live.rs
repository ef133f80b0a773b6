//! `top` and `events`, where no agent can be reached.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use crate::stage::{Ran, Stage, plugin};

/// One pod, and a user who has rights in this namespace only.
fn tenant() -> Stage {
    let stage = Stage::new();
    stage.apply(
        "
{apiVersion: v1, kind: Pod, metadata: {name: web, labels: {app: web}},
 spec: {nodeName: absent, containers: [{name: app, image: app}]}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: tenant},
 rules: [{apiGroups: [''], resources: [pods, events], verbs: [list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: tenant},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tenant},
 subjects: [{kind: User, name: tenant}]}
",
    );
    event(&stage, "first", "headroom-controller", r"app: cpu 1 -> 2\e[2J");
    stage
}

fn event(stage: &Stage, name: &str, component: &str, message: &str) {
    let (namespace, uid) = (&stage.namespace, &stage.get("pod/web")["metadata"]["uid"]);
    stage.apply(&format!(
        r#"{{apiVersion: v1, kind: Event, metadata: {{name: {name}}}, reason: Raised, message: "{message}",
            reportingComponent: {component}, lastTimestamp: '2020-01-01T00:00:00Z',
            involvedObject: {{kind: Pod, name: web, namespace: {namespace}, uid: {uid},
                              fieldPath: 'spec.containers{{app}}'}}}}"#
    ));
}

#[test]
fn top_refuses_a_pipe_and_names_its_plain_form() {
    Ran::of(&mut plugin("top")).assert_fails(1, "events --watch");
}

#[test]
#[ignore = "needs an API server"]
fn a_tenant_sees_the_controllers_events_and_is_told_what_more_would_take() {
    let stage = tenant();
    event(&stage, "foreign", "kubelet", "pulled");
    let ran = stage.headroom("events --as tenant");
    ran.assert_fails(0, "pods/portforward");
    let row = r"2020-01-01T00:00:00Z   Raised   web   app         cpu 1 -> 2\u{1b}[2J";
    assert_eq!(ran.stdout.lines().skip(1).collect::<Vec<_>>(), [row]);

    assert_eq!(stage.headroom("events --as tenant -l app=other").ok(), "");
    stage.headroom("events --as tenant -A").assert_fails(1, "keep to one namespace");
    stage.headroom("events").assert_fails(1, "no live data from absent: no agent runs there");
}

#[test]
#[ignore = "needs an API server"]
fn a_watch_prints_each_event_once() {
    let stage = tenant();
    let mut command = stage.command("events -w");
    let mut watch = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut rows = BufReader::new(watch.stdout.take().unwrap()).lines().skip(1);
    let first = rows.next();
    stage.kubectl(&["annotate", "event/first", "pod/web", "touched=true"]);
    event(&stage, "second", "headroom-controller", "again");
    let second = rows.next();
    watch.kill().unwrap();
    watch.wait().unwrap();
    assert!(first.unwrap().unwrap().contains("cpu 1 -> 2"));
    assert!(second.unwrap().unwrap().ends_with("again"));
}
