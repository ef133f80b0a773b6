//! `diff`, against live workloads, files and the real kustomize.

use std::{fs, path::Path};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    fixtures::{self, condition, documents},
    test_env::{Ran, TestEnv, plugin},
};

const WORKLOADS: &str = include_str!("../samples/workloads.yaml");

/// A name, with the original and the recommended CPU request. Memory stays.
type Container = (&'static str, Option<&'static str>, &'static str);

fn sizing(kind: &str, name: &str, ready: &str, containers: &[Container]) -> String {
    let recommendations = containers.iter().map(|(container, original, recommended)| {
        let size = |cpu| json!({"requests": cpu, "limits": {"memory": "3Gi"}});
        let original = size(original.map_or(json!({}), |cpu| json!({"cpu": cpu})));
        json!({
            "container": container, "replicas": 1, "confidencePercent": 100, "grade": "D",
            "original": original, "current": original, "next": original,
            "recommended": size(json!({"cpu": "1m"})), "reachable": size(json!({"cpu": recommended})),
            "estimatedMonthlySavings": "1.00", "explanation": {"cpu": [], "memory": []},
        })
    });
    let ready = condition("Ready", ready, "Test", "waiting for usage");
    let status =
        json!({"recommendations": recommendations.collect::<Value>(), "conditions": [ready]});
    documents(&[fixtures::sizing(kind, name, &status)])
}

/// With the workloads in `shop.yaml` of the folder.
fn shop() -> (TestEnv, TempDir) {
    let (env, folder) = (TestEnv::new(), TempDir::new().unwrap());
    let api = [("app", Some("1"), "250m"), ("proxy", None, "20m"), ("injected", Some("1"), "5m")];
    let sizings = [
        sizing("Deployment", "api", "True", &api),
        sizing("CronJob", "nightly", "True", &[("job", None, "2")]),
        sizing("Deployment", "young", "False", &[("app", Some("1"), "1m")]),
    ];
    env.apply(&[WORKLOADS, &sizings.concat()].concat());
    fs::write(folder.path().join("shop.yaml"), WORKLOADS).unwrap();
    (env, folder)
}

fn within(folder: &Path, env: &TestEnv, arguments: &str) -> Ran {
    Ran::of(env.command(arguments).current_dir(folder))
}

fn write(folder: &Path, env: &TestEnv, path: &str) -> Ran {
    within(folder, env, &format!("diff -f {path} --write -n {}", env.namespace))
}

/// A base with the workloads, and an overlay for each of `overlays`, named after its namespace.
fn kustomized(base: &str, overlays: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    let layer = |name: &str, text: String| {
        fs::create_dir(folder.path().join(name)).unwrap();
        fs::write(folder.path().join(name).join("kustomization.yaml"), text).unwrap();
    };
    layer("base", format!("namespace: {base}\nresources: [shop.yaml]"));
    fs::write(folder.path().join("base/shop.yaml"), WORKLOADS).unwrap();
    for overlay in overlays {
        layer(overlay, format!("namespace: {overlay}\nresources: [../base]"));
    }
    folder
}

fn resized() -> String {
    WORKLOADS
        .replace("\"1\"   # a guess", "\"250m\"   # a guess")
        .replace("resources: {}", "resources:\n            requests:\n              cpu: 20m")
        .replace(
            "job:2",
            "job:2\n            resources:\n              requests:\n                cpu: \"2\"",
        )
}

#[test]
#[ignore = "needs an API server"]
fn init_containers_and_pod_level_resources_are_written_like_any_container() {
    let manifest = |init: &str, pod: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: shared}}, spec: {{template: {{spec: {{
              resources: {{requests: {{cpu: {pod}}}}}, containers: [{{name: app, image: app}}],
              initContainers: [{{name: migrate, image: app, resources: {{requests: {{cpu: {init}}}}}}}]}}}}}}}}\n"
        )
    };
    let (env, folder) = (TestEnv::new(), TempDir::new().unwrap());
    let containers = [("migrate", Some("800m"), "200m"), ("_pod", Some("900m"), "300m")];
    env.apply(&sizing("Deployment", "shared", "True", &containers));
    let file = folder.path().join("shared.yaml");
    fs::write(&file, manifest("800m", "900m")).unwrap();
    write(folder.path(), &env, "shared.yaml").ok();
    assert_eq!(fs::read_to_string(file).unwrap(), manifest("200m", "300m"));
}

#[test]
#[ignore = "needs an API server"]
fn a_difference_lasts_until_the_written_file_is_applied() {
    let (env, folder) = shop();
    let live = env.headroom("diff");
    live.assert_fails(1, "deployment/young has no recommendation yet: waiting for usage");
    let changes: Vec<_> = live
        .stdout
        .lines()
        .filter(|line| line.starts_with(['-', '+']) && line.contains("cpu"))
        .collect();
    assert_eq!(
        changes,
        ["+      cpu: \"2\"", "-      cpu: \"1\"", "+      cpu: 250m", "+      cpu: 20m"]
    );
    assert!(!env.headroom("diff api --min-change 80").stdout.contains("250m"));
    env.headroom("diff nothing").assert_fails(2, "knows no workload nothing");

    let file = folder.path().join("shop.yaml");
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    fs::write(&file, windows(WORKLOADS)).unwrap();
    assert_eq!(within(folder.path(), &env, "diff -f shop.yaml").code, 1);
    assert_eq!(fs::read_to_string(&file).unwrap(), windows(WORKLOADS));
    within(folder.path(), &env, "diff -f . -n other").assert_fails(2, "is covered by a policy");
    write(folder.path(), &env, ".").ok();
    assert_eq!(fs::read_to_string(&file).unwrap(), windows(&resized()));
    assert_eq!(within(folder.path(), &env, "diff -f shop.yaml").ok(), "");

    env.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", file.to_str().unwrap()]);
    assert_eq!(env.headroom("diff").ok(), "");
}

#[test]
#[ignore = "needs an API server"]
fn kustomize_gives_the_same_objects_as_an_edit_of_the_file() {
    let (env, folder) = shop();
    let build = |workloads: &str, components: &str| -> Vec<Value> {
        let kustomization =
            format!("namespace: shop\nresources: [shop.yaml]\ncomponents: [{components}]");
        fs::write(folder.path().join("kustomization.yaml"), kustomization).unwrap();
        fs::write(folder.path().join("shop.yaml"), workloads).unwrap();
        let built = env.kubectl(&["kustomize", folder.path().to_str().unwrap()]);
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&built).unwrap();
        objects.sort_by_key(|object| object["kind"].to_string());
        objects
    };
    fs::create_dir(folder.path().join("sizes")).unwrap();
    let component = env.headroom("diff --kustomize").ok();
    fs::write(folder.path().join("sizes/kustomization.yaml"), &component).unwrap();
    assert_eq!(build(WORKLOADS, "sizes"), build(&resized(), ""));

    // Once it is deployed there is no difference, but an empty component would undo the sizes.
    env.apply(&resized());
    assert_eq!(env.headroom("diff --kustomize").ok(), component);
}

#[test]
#[ignore = "needs an API server"]
#[cfg(unix)]
fn one_file_that_cannot_be_edited_leaves_all_as_they_were() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (env, _) = shop();
    let folder = TempDir::new().unwrap();
    let [first, second, link] = ["a.yaml", "b.yaml", "link"].map(|name| folder.path().join(name));
    let (api, job) = WORKLOADS.split_once("---\n").unwrap();
    fs::write(&first, api).unwrap();
    let shared = job.replace(
        "- name: job",
        "- resources: &small {}\n            other: *small\n            name: job",
    );
    for (text, mode, cause) in [
        (&*shared, 0o644, "b.yaml: line 18 is under the anchor &small"),
        ("spec:\n  {{- toYaml . }}\n", 0o644, "b.yaml: line 2 is a template"),
        (api, 0o644, "is in ./a.yaml and again in ./b.yaml"),
        (job, 0o444, "b.yaml: it is read-only"),
    ] {
        fs::write(&second, text).unwrap();
        fs::set_permissions(&second, PermissionsExt::from_mode(mode)).unwrap();
        write(folder.path(), &env, ".").assert_fails(2, cause);
        assert_eq!([&first, &second].map(|file| fs::read_to_string(file).unwrap()), [api, text]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    fs::set_permissions(&second, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&second, &link).unwrap();
    write(folder.path(), &env, "link").ok();
    assert!(link.is_symlink() && resized().ends_with(&fs::read_to_string(&second).unwrap()));
    assert_eq!(second.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn nothing_is_written_while_the_namespace_is_in_doubt() {
    for (overlays, flags, cause) in [
        (&[][..], "", "it has no namespace; say with -n"),
        (&["prod", "staging"], "", "several namespaces: prod, staging"),
        (&["prod", "staging"], "-n test", "several namespaces: prod, staging"),
    ] {
        let folder = kustomized("", overlays);
        Ran::of(plugin(&format!("diff -f . -R --write {flags}")).current_dir(&folder))
            .assert_fails(2, cause);
    }
}

#[test]
#[ignore = "needs an API server"]
fn the_sizes_come_from_the_namespace_that_kustomize_sets() {
    let ((staging, _), prod) = (shop(), TestEnv::new());
    prod.apply(&sizing("Deployment", "api", "True", &[("app", Some("1"), "7")]));
    let [ours, theirs] = [&*staging.namespace, &*prod.namespace];
    for (base, overlays, flags) in [
        (ours, &[][..], "-f base".into()),
        (ours, &[], format!("-f base/shop.yaml -n {theirs}")),
        (theirs, &[ours], "-f . -R".into()),
        ("", &[ours, theirs], format!("-f . -R -n {ours}")),
    ] {
        let folder = kustomized(base, overlays);
        within(folder.path(), &prod, &format!("diff --write {flags}")).ok();
        assert_eq!(fs::read_to_string(folder.path().join("base/shop.yaml")).unwrap(), resized());
    }
}
