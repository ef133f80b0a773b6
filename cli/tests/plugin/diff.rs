//! `diff`, against live workloads, files and the real kustomize.

use std::{fs, path::Path};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::stage::{Ran, Stage, plugin};

const WORKLOADS: &str = include_str!("../samples/workloads.yaml");

/// Each container is its name, and its original and recommended CPU request. Memory stays.
fn sizing(
    kind: &str,
    name: &str,
    ready: &str,
    containers: &[(&str, Option<&str>, &str)],
) -> String {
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
    let object = json!({
        "apiVersion": "headroom.dev/v1alpha1", "kind": "WorkloadSizing",
        "metadata": {"name": format!("{}-{name}", kind.to_lowercase())},
        "spec": {"policy": "all", "workloadRef": {"kind": kind, "name": name}},
        "status": {
            "recommendations": recommendations.collect::<Vec<_>>(),
            "conditions": [{
                "type": "Ready", "status": ready, "reason": "Test", "message": "waiting for usage",
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            }],
        },
    });
    format!("---\n{object}\n")
}

/// With the workloads in `shop.yaml` of the folder.
fn shop() -> (Stage, TempDir) {
    let (stage, folder) = (Stage::new(), TempDir::new().unwrap());
    let api = [("app", Some("1"), "250m"), ("proxy", None, "20m"), ("injected", Some("1"), "5m")];
    let sizings = [
        sizing("Deployment", "api", "True", &api),
        sizing("CronJob", "nightly", "True", &[("job", None, "2")]),
        sizing("Deployment", "young", "False", &[("app", Some("1"), "1m")]),
    ];
    stage.apply(&[WORKLOADS, &sizings.concat()].concat());
    fs::write(folder.path().join("shop.yaml"), WORKLOADS).unwrap();
    (stage, folder)
}

fn within(folder: &Path, stage: &Stage, arguments: &str) -> Ran {
    Ran::of(stage.command(arguments).current_dir(folder))
}

fn write(folder: &Path, stage: &Stage, path: &str) -> Ran {
    within(folder, stage, &format!("diff -f {path} --write -n {}", stage.namespace))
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
fn a_difference_lasts_until_the_written_file_is_applied() {
    let (stage, folder) = shop();
    let live = stage.headroom("diff");
    live.assert_fails(1, "deployment/young has no recommendation yet: waiting for usage");
    let changes: Vec<_> =
        live.stdout.lines().filter(|it| it.starts_with(['-', '+']) && it.contains("cpu")).collect();
    assert_eq!(
        changes,
        ["+      cpu: \"2\"", "-      cpu: \"1\"", "+      cpu: 250m", "+      cpu: 20m"]
    );
    assert!(!stage.headroom("diff api --min-change 80").stdout.contains("250m"));
    stage.headroom("diff nothing").assert_fails(2, "knows no workload nothing");

    let file = folder.path().join("shop.yaml");
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    fs::write(&file, windows(WORKLOADS)).unwrap();
    assert_eq!(within(folder.path(), &stage, "diff -f shop.yaml").code, 1);
    assert_eq!(fs::read_to_string(&file).unwrap(), windows(WORKLOADS));
    within(folder.path(), &stage, "diff -f . -n other").assert_fails(2, "no policy covers any");
    write(folder.path(), &stage, ".").ok();
    assert_eq!(fs::read_to_string(&file).unwrap(), windows(&resized()));
    assert_eq!(within(folder.path(), &stage, "diff -f shop.yaml").ok(), "");

    stage.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", file.to_str().unwrap()]);
    assert_eq!(stage.headroom("diff").ok(), "");
}

#[test]
#[ignore = "needs an API server"]
fn kustomize_gives_the_same_objects_as_an_edit_of_the_file() {
    let (stage, folder) = shop();
    let build = |workloads: &str, components: &str| -> Vec<Value> {
        let kustomization =
            format!("namespace: shop\nresources: [shop.yaml]\ncomponents: [{components}]");
        fs::write(folder.path().join("kustomization.yaml"), kustomization).unwrap();
        fs::write(folder.path().join("shop.yaml"), workloads).unwrap();
        let built = stage.kubectl(&["kustomize", folder.path().to_str().unwrap()]);
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&built).unwrap();
        objects.sort_by_key(|it| it["kind"].to_string());
        objects
    };
    fs::create_dir(folder.path().join("sizes")).unwrap();
    let component = stage.headroom("diff --kustomize").ok();
    fs::write(folder.path().join("sizes/kustomization.yaml"), &component).unwrap();
    assert_eq!(build(WORKLOADS, "sizes"), build(&resized(), ""));

    // Once it is deployed there is no difference, but an empty component would undo the sizes.
    stage.apply(&resized());
    assert_eq!(stage.headroom("diff --kustomize").ok(), component);
}

#[test]
#[ignore = "needs an API server"]
#[cfg(unix)]
fn one_file_that_cannot_be_edited_leaves_all_as_they_were() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (stage, _) = shop();
    let folder = TempDir::new().unwrap();
    let [first, second, link] = ["a.yaml", "b.yaml", "link"].map(|it| folder.path().join(it));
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
        write(folder.path(), &stage, ".").assert_fails(2, cause);
        assert_eq!([&first, &second].map(|it| fs::read_to_string(it).unwrap()), [api, text]);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }

    fs::set_permissions(&second, PermissionsExt::from_mode(0o640)).unwrap();
    symlink(&second, &link).unwrap();
    write(folder.path(), &stage, "link").ok();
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
    let ((staging, _), prod) = (shop(), Stage::new());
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
