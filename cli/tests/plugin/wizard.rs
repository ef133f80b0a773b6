//! `wizard`, with its answers piped in.

use std::{fs, process::Command};

use serde_json::json;
use tempfile::TempDir;

use crate::{
    fixtures::yaml,
    test_env::{Ran, TestEnv, file, plugin},
};

/// `answers` have commas between them.
fn answer(mut wizard: Command, answers: &str) -> Ran {
    let file = file(format!("{answers},").replace(',', "\r\n"));
    Ran::of(wizard.stdin(file.reopen().unwrap()))
}

#[test]
fn with_no_cluster_the_defaults_give_a_policy_that_only_recommends() {
    let expected = json!({
        "apiVersion": "headroom.dev/v1alpha1", "kind": "SizingPolicy",
        "metadata": {"name": "db", "namespace": "shop"},
        "spec": {"targetRef": {"kind": "StatefulSet", "name": "db"}, "updateStrategy": {"type": "Recommend"}},
    });
    assert_eq!(yaml(&answer(plugin("wizard -n shop"), "sts/db,,,,,,,").ok()), expected);
}

#[test]
fn answers_that_end_early_or_are_wrong_give_no_policy() {
    for (answers, cause) in [
        ("sts/db,auto", "nothing was written"),
        ("db", "write KIND/NAME"),
        ("Pod/db", "write the kind that owns the pods"),
        ("sts/db,9", "write one of Recommend, Canary"),
        ("sts/db,canary,0", "write a number from 1 to 100"),
        ("sts/db,,,,,0", "above zero"),
        ("sts/db,,,,,,512m", "such as 512Mi"),
    ] {
        let ran = answer(plugin("wizard"), answers);
        ran.assert_fails(1, cause);
        assert_eq!(ran.stdout, "");
    }
}

#[test]
fn a_file_is_never_overwritten_and_the_answers_are_not_lost() {
    let folder = TempDir::new().unwrap();
    let save = |mode: &str| {
        let mut wizard = plugin("wizard");
        wizard.current_dir(&folder);
        answer(wizard, &format!("Rollout/web,{mode},java,,,,save,"))
    };
    save("Observe").ok();
    let second = save("Auto");
    second.assert_fails(1, "web-sizing.yaml exists");
    let saved = fs::read_to_string(folder.path().join("web-sizing.yaml")).unwrap();
    let modes =
        [saved, second.stdout].map(|text| yaml(&text)["spec"]["updateStrategy"]["type"].take());
    assert_eq!(modes, ["Observe", "Auto"]);
}

#[test]
#[ignore = "needs an API server"]
fn a_listed_workload_gets_one_policy_and_no_second() {
    let env = TestEnv::new();
    env.apply(include_str!("../samples/workloads.yaml"));
    answer(env.command("wizard"), "1,canary,25%,generic,yes,y,0.5,2Gi,apply").ok();
    let expected = json!({
        "targetRef": {"kind": "Deployment", "name": "api"},
        "updateStrategy": {"type": "Canary", "canary": {"percentage": 25}},
        "cpu": {"controlledValues": "RequestsAndLimits", "maxAllowed": "0.5"},
        "memory": {"controlledValues": "RequestsAndLimits", "maxAllowed": "2Gi", "allowDecrease": true},
    });
    answer(env.command("wizard"), "api,auto,,,,,,apply").assert_fails(1, "the policy api exists");
    assert_eq!(env.get("sizingpolicy/api")["spec"], expected);
}
