//! `headroom-agent watch`, as a process.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    path::Path,
    process::{Child, Command, Stdio},
    sync::mpsc::{Receiver, channel},
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::folder::{Group, UID, id, root};

const AGENT: &str = env!("CARGO_BIN_EXE_headroom-agent");
const PATIENCE: Duration = Duration::from_mins(1);

fn lines(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = channel();
    thread::spawn(move || {
        BufReader::new(pipe).lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
    });
    receiver
}

struct Watch {
    child: Child,
    log: Receiver<String>,
    greeting: String,
}

impl Watch {
    /// Returns once it is watching. `ulimit` holds that command's arguments.
    fn start(root: &Path, output: &str, ulimit: &str) -> Self {
        let mut child = Command::new("sh")
            .args(["-c", &format!("ulimit {ulimit} && exec \"$@\""), "sh", AGENT])
            .args(["watch", "--output", output, "--cgroup-root"])
            .arg(root)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let log = lines(child.stderr.take().unwrap());
        let mut watch = Self { child, log, greeting: String::new() };
        while !watch.greeting.contains("watching") {
            watch.greeting += &watch.log.recv_timeout(PATIENCE).unwrap();
        }
        watch
    }

    fn output(&mut self) -> Receiver<String> {
        lines(self.child.stdout.take().unwrap())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

#[test]
fn five_hundred_containers_are_all_watched_with_1024_descriptors_soft_or_hard() {
    let root = root();
    let pods = (0..250).map(|number| Group::create(root.path(), &format!("pod{number:032x}")));
    let containers: Vec<_> = pods.flat_map(|pod| [pod.container(1), pod.container(2)]).collect();
    for (round, ulimit) in [(1, "-S -n 1024"), (2, "-n 1024")] {
        let mut watch = Watch::start(root.path(), "json", ulimit);
        let output = watch.output();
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
        assert!(!watch.log.try_iter().any(|line| line.contains("open files")));
    }
}

#[test]
fn people_get_a_sentence_and_an_odd_file_gets_one_log_line() {
    let root = root();
    let app = Group::pod(root.path()).container(1);
    app.write("memory.max", "67108864");
    app.write("cpu.stat", "?");
    let mut watch = Watch::start(root.path(), "text", "-c 0");
    assert!(watch.log.recv_timeout(PATIENCE).unwrap().contains("cpu.stat"));
    app.count_kills(1, 1, 0);
    let line = watch.output().recv_timeout(PATIENCE).unwrap();
    let sentence = "OOM-killed at the container's limit (1 process); limit 64Mi";
    assert!(line.ends_with(&format!("pod {UID} container {:.12}: {sentence}", id(1))), "{line}");
    assert!(!watch.log.try_iter().any(|line| line.contains("cpu.stat")));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let root = root();
    let app = Group::pod(root.path()).container(1);
    let mut watch = Watch::start(root.path(), "text", "-c 0");
    drop(watch.child.stdout.take());
    let deadline = Instant::now() + PATIENCE;
    for count in 1.. {
        app.count_kills(count, count, 0);
        if let Some(status) = watch.child.try_wait().unwrap() {
            return assert!(status.success());
        }
        assert!(Instant::now() < deadline);
        thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn without_psi_it_says_how_to_switch_it_on_and_goes_on() {
    let root = root();
    assert!(Watch::start(root.path(), "text", "-c 0").greeting.contains("psi=1"));
    Group::pod(root.path());
    assert!(!Watch::start(root.path(), "text", "-c 0").greeting.contains("psi=1"));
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
        let output = Command::new(AGENT)
            .args(["watch", "--cgroup-root"])
            .arg(dir.path().join(below))
            .output();
        let output = output.unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(
            !output.status.success() && error.contains(cause) && error.contains(fix),
            "{error}"
        );
    }
}
