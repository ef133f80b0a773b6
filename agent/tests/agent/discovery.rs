use std::fs;

use headroom_agent::Scope;
use headroom_model::{Harm, Millicores, Phase};
use headroom_testkit::cgroup::{FakeCgroup, FakeRoot, UID, id};

use crate::env::{TestEnv, kinds};

const LAYOUTS: [(&str, &str); 11] = [
    (
        "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_.slice",
        "cri-containerd-ID.scope",
    ),
    ("kubepods.slice/kubepods-podU_.slice", "cri-containerd-ID.scope"),
    ("kubepods/burstable/podU-", "ID"),
    ("kubepods/besteffort/podU-", "ID"),
    ("kubepods/podU-", "ID"),
    ("kubepods/podU-", "crio-ID"),
    ("kubepods.slice/kubepods-podU_.slice", "crio-ID.scope"),
    ("kubepods.slice/kubepods-podU_.slice", "crio-ID.scope/container"),
    ("kubepods.slice/kubepods-podU_.slice", "crio-ID.scope/renamed"),
    ("kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_.slice", "docker-ID.scope"),
    (
        "kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-podU_.slice",
        "cri-containerd-ID.scope",
    ),
];

fn paths(env: &TestEnv) -> Vec<String> {
    env.sampler.containers(env.now).iter().map(|live| live.subject.cgroup.to_string()).collect()
}

#[test]
fn throttling_is_seen_and_named_under_every_layout_also_for_static_pods() {
    for (pod, container) in LAYOUTS {
        for uid in [UID, "4f0e6b1c9a2d47e38b5c7d60f1a2e394"] {
            let root = FakeRoot::default();
            let mut env = TestEnv::start(&root);
            let name = pod.replace("U_", &uid.replace('-', "_")).replace("U-", uid);
            let pod = root.create(&name);
            let container = container.replace("ID", &id(1));
            pod.child(container.split('/').next().unwrap());
            let mut leaf = pod.child(&container);
            leaf.limit_cpu(200);
            let found = env.during(10, |_| leaf.run(20, 80, 80));
            assert_eq!(kinds(&found), [(Harm::Throttled, Phase::Began)], "{name}/{container}");
            assert_eq!(found[0].subject.pod, Some(uid.into()));
            assert_eq!(found[0].subject.container, Some(id(1).into()));
        }
    }
}

#[test]
fn a_container_that_the_runtime_put_outside_its_pods_cgroup_is_named_and_reported() {
    let slice = format!("kubepods-burstable-pod{}.slice", UID.replace('-', "_"));
    for parent in ["system.slice/containerd.service", "system.slice"] {
        for scope in [Scope::Pods, Scope::Host] {
            let root = FakeRoot::default();
            let empty = root.create(format!("kubepods.slice/{slice}"));
            empty.limit_cpu(100);
            let mut env = TestEnv::scoped(&root, scope);
            let name = format!("{parent}/{slice}:cri-containerd:{}", id(1));
            let mut app = root.create(&name);
            app.limit_cpu(200);
            let mut found = env.during(10, |_| app.run(20, 80, 80));
            app.count_kills(1, 1, 0);
            found.extend(env.wait(5));
            let began = [Harm::Throttled, Harm::OomKill].map(|harm| (harm, Phase::Began));
            assert_eq!(kinds(&found), began, "{name}");
            for event in found.iter().map(|finding| finding.to_event(env.now).unwrap()) {
                assert_eq!((event.pod, event.container), (UID.into(), Some(id(1).into())));
                assert_eq!(event.limits.tightest(), Some(Millicores(200)));
            }
            assert_eq!(env.sampler.state(env.now).containers[0].container, id(1).into());
            app.remove();
            env.wait(1);
            assert_eq!(env.sampler.state(env.now).containers, []);
        }
    }
}

#[test]
fn monitors_and_kata_sandboxes_are_left_alone() {
    let pod = FakeCgroup::pod();
    for name in ["crio-conmon-ID.scope", "crio-conmon-ID"] {
        pod.child(&name.replace("ID", &id(1)));
    }
    let mut env = TestEnv::start(&pod.root);
    assert_eq!(paths(&env), [""; 0]);
    pod.child(&format!("kata_{}", id(2)));
    assert_eq!(env.during(10, |_| pod.count_kills(1, 1, 0)), []);
}

#[test]
fn docker_containers_and_services_are_watched_only_for_the_whole_host() {
    let root = FakeRoot::default();
    let names = [
        format!("/docker/{}", id(1)),
        format!("/system.slice/docker-{}.scope", id(2)),
        "/system.slice/sshd.service".into(),
        "/user.slice/user@1000.service/app.slice/editor.service".into(),
    ];
    for name in &names {
        root.create(&name[1..]);
    }
    assert_eq!(paths(&TestEnv::scoped(&root, Scope::Host)), names);
    assert_eq!(paths(&TestEnv::start(&root)), [""; 0]);
}

#[test]
fn a_cgroup_made_again_under_its_old_name_starts_from_zero() {
    let root = FakeRoot::default();
    let old = root.create("db.service");
    old.count_kills(4, 4, 0);
    let mut env = TestEnv::scoped(&root, Scope::Host);
    old.remove();
    root.create("db.service").count_kills(1, 1, 0);
    assert_eq!(kinds(&env.wait(10)), [(Harm::OomKill, Phase::Began)]);
}

#[test]
fn what_inotify_loses_to_an_overflow_is_found_by_a_rescan() {
    let pod = FakeCgroup::pod();
    let old = pod.container(1);
    let mut env = TestEnv::start(&pod.root);
    let queue = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap();
    let files = ["cpu.stat", "cpu.pressure"].map(|file| pod.dir.join(file));
    for file in files.iter().cycle().take(queue.trim().parse().unwrap()) {
        fs::File::options().append(true).open(file).unwrap();
    }
    old.remove();
    pod.container(2);
    env.wait(200);
    assert_eq!(paths(&env), [format!("/kubepods/burstable/pod{UID}/{}", id(2))]);
}

#[test]
fn a_file_that_is_replaced_is_followed() {
    let app = FakeCgroup::app();
    let mut env = TestEnv::start(&app.root);
    app.write("next", "oom 1\noom_kill 1");
    fs::rename(app.dir.join("next"), app.dir.join("memory.events")).unwrap();
    assert_eq!(kinds(&env.wait(10)), [(Harm::OomKill, Phase::Began)]);
}
