//! `headroom-agent watch`, as a process.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    sync::mpsc::{Receiver, channel},
    thread,
};

use headroom_testkit::{
    agent,
    cgroup::{FakeCgroup, FakeRoot, UID, id},
    process::{Process, after_shell, program},
    wait::{PATIENCE, eventually},
};
use serde_json::Value;

/// Starts it under `ulimit` with these arguments, and returns once it is watching.
async fn watch(root: &FakeRoot, output: &str, ulimit: &str) -> Process {
    let mut command = after_shell(&format!("ulimit {ulimit}"), program("headroom-agent"));
    command.args(["watch", "--output", output, "--cgroup-root"]).arg(root.path());
    let watch = Process::spawn(command.stdout(Stdio::piped()));
    eventually("it to watch", async || watch.log().contains("watching")).await;
    watch
}

fn output(watch: &mut Process) -> Receiver<String> {
    let (pipe, (sender, receiver)) = (watch.child.stdout.take().unwrap(), channel());
    thread::spawn(move || {
        BufReader::new(pipe).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    receiver
}

#[tokio::test]
async fn five_hundred_containers_are_all_watched_with_1024_descriptors_soft_or_hard() {
    let root = FakeRoot::default();
    let pods = (0..250).map(|number| root.create(format!("pod{number:032x}")));
    let containers: Vec<_> = pods.flat_map(|pod| [pod.container(1), pod.container(2)]).collect();
    for (round, ulimit) in [(1, "-S -n 1024"), (2, "-n 1024")] {
        let mut watch = watch(&root, "json", ulimit).await;
        let output = output(&mut watch);
        for container in &containers {
            container.count_kills(round, round, 0);
        }
        let mut seen = std::collections::HashSet::new();
        while seen.len() < 500 {
            let event: Value =
                serde_json::from_str(&output.recv_timeout(PATIENCE).unwrap()).unwrap();
            assert_eq!(event["kind"], "oom_kill");
            let [pod, container] =
                ["pod_uid", "container_id"].map(|key| event[key].as_str().unwrap());
            assert_eq!(event["cgroup"], format!("/pod{pod}/{container}"));
            assert!(seen.insert(event["cgroup"].to_string()));
        }
        assert!(!watch.log().contains("open files"));
    }
}

#[tokio::test]
async fn people_get_a_sentence_and_an_odd_file_gets_one_log_line() {
    let app = FakeCgroup::app();
    app.write("memory.max", "67108864");
    app.write("cpu.stat", "?");
    let mut watch = watch(&app.root, "text", "-c 0").await;
    let after_start = async || {
        Some(watch.log().lines().skip_while(|line| !line.contains("watching")).nth(1)?.to_owned())
    };
    assert!(eventually("a warning", after_start).await.contains("cpu.stat"));
    app.count_kills(1, 1, 0);
    let line = output(&mut watch).recv_timeout(PATIENCE).unwrap();
    let sentence = "OOM-killed at the container's limit (1 process); limit 64Mi";
    assert!(line.ends_with(&format!("pod {UID} container {:.12}: {sentence}", id(1))), "{line}");
    assert_eq!(watch.log().lines().filter(|line| line.contains("cpu.stat")).count(), 1);
}

#[tokio::test]
async fn a_closed_pipe_ends_it_quietly() {
    let app = FakeCgroup::app();
    let mut watch = watch(&app.root, "text", "-c 0").await;
    drop(watch.child.stdout.take());
    let mut count = 0;
    let status = eventually("it to end", async || {
        count += 1;
        app.count_kills(count, count, 0);
        watch.child.try_wait().unwrap()
    });
    assert!(status.await.success());
}

#[tokio::test]
async fn without_psi_it_says_how_to_switch_it_on_and_goes_on() {
    let root = FakeRoot::default();
    assert!(watch(&root, "text", "-c 0").await.log().contains("psi=1"));
    root.pod();
    assert!(!watch(&root, "text", "-c 0").await.log().contains("psi=1"));
}

#[test]
fn a_root_that_will_not_do_is_refused_with_the_cause_and_the_fix() {
    let hybrid = ["memory/tasks", "unified/cgroup.controllers"];
    for (files, below, cause, fix) in [
        (&["memory/tasks"][..], "", "is cgroup v1", "unified_cgroup_hierarchy=1"),
        (&hybrid, "", "hybrid host", "unified_cgroup_hierarchy=1"),
        (&hybrid, "unified", "hybrid host", "unified_cgroup_hierarchy=1"),
        (&["cgroup.controllers"], "", "neither the cpu nor", "cgroup.subtree_control"),
        (&["docs/readme"], "", "not a cgroup v2 root", "--cgroup-root"),
        (&[], "absent", "No such file", "--cgroup-root"),
    ] {
        let dir = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| dir.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let output = agent::command("watch", &dir.path().join(below)).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error.contains(cause) && error.contains(fix),
            "{error}"
        );
    }
}
