//! The agent sees the host's processes, and must be able to do nothing to them.

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{env::TestEnv, install::NAMESPACE, node, workload::Workload};

/// Goes through every process that is another user's, and names what it could do.
const PROBE: &str = r#"
    for process in /proc/[0-9]*; do
      [ "$(stat -c %u $process 2>/dev/null)" = "$(id -u)" ] && continue
      kill -0 ${process#/proc/} 2>/dev/null && echo "signalled $process"
      head -c 1 $process/environ 2>/dev/null | grep -q . && echo "read the environment of $process"
      ls $process/root/ >/dev/null 2>&1 && echo "entered the files of $process"
      cat $process/root/$TOKEN >/dev/null 2>&1 && echo "read the token of $process"
      grep -q '^/headroom-controller' $process/cmdline 2>/dev/null && echo "saw the controller"
    done; true"#;
const TOKEN: &str = "var/run/secrets/kubernetes.io/serviceaccount/token";

/// The agent's image has no shell, so a pod with the agent's very spec and another image stands in.
pub fn agent_is_powerless(env: &TestEnv) -> Result<()> {
    let [_neighbour] = env.deploy(Workload::SMALL)?;
    let kubectl = env.kubectl.within(NAMESPACE);
    let mut spec = kubectl.get(&["daemonset/headroom-agent"])?["spec"]["template"]["spec"].take();
    let user = spec["securityContext"]["runAsUser"].to_string();
    let container = &mut spec["containers"][0];
    container["image"] = "headroom.local/busybox:1".into();
    container["command"] = json!(["/bin/busybox", "sh", "-c", PROBE]);
    container["env"] = json!([{"name": "TOKEN", "value": TOKEN}]);
    for unwanted in ["args", "livenessProbe", "readinessProbe", "startupProbe"] {
        container[unwanted].take();
    }
    spec["restartPolicy"] = "Never".into();

    // No process but the agent and its pod's pause container has its user, and root can do it all.
    let sharing = node::shell(&format!("ps -o comm= -u {user} -U {user} | sort -u | xargs"))?;
    ensure!(sharing == "busybox headroom-agent", "its user also runs: {sharing}");
    node::shell(&format!(
        "test -s /proc/$(pgrep --oldest --full ^/headroom-controller)/root/{TOKEN}"
    ))?;

    let name = env.kubectl.namespace();
    kubectl.apply(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}),
    )?;
    let ended = ["wait", "pod", name, "--for=jsonpath={.status.phase}=Succeeded", "--timeout=5m"];
    let log = kubectl.run(&ended).and_then(|_| kubectl.run(&["logs", name]));
    kubectl.run(&["delete", "pod", name])?;
    let log = log?;
    ensure!(!log.is_empty() && log.lines().all(|line| line == "saw the controller"), "it {log}");
    env.log("it can read command lines, and can neither signal a process nor read its secrets");
    Ok(())
}
