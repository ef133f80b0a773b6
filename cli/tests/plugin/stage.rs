//! A namespace of one test's own on a real API server, and the plugin pointed at it.
//!
//! No controller runs there, so a test writes the statuses that one would.

use std::{
    env, fs,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use serde_json::{Value, json};
use tempfile::TempDir;

/// The kubeconfig of the cluster, once that serves Headroom's kinds.
static CLUSTER: LazyLock<Value> = LazyLock::new(|| {
    assert!(env::var_os("KUBECONFIG").is_some(), "set KUBECONFIG to a cluster made for tests");
    let crds = list(&headroom_api::crds());
    kubectl(
        &["apply", "--server-side", "--force-conflicts", "--field-manager=tests", "-f-"],
        &crds,
    );
    kubectl(&["wait", "--for=condition=Established", "--timeout=2m", "-f-"], &crds);
    let view = kubectl(&["config", "view", "--minify", "--flatten", "--output=json"], "");
    serde_json::from_str(&view).unwrap()
});

/// The plugin with no cluster to find. `arguments` are split at spaces.
pub(crate) fn plugin(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-headroom"));
    command.args(arguments.split_whitespace()).stdin(Stdio::null());
    command.env("KUBECONFIG", "/nonexistent/kubeconfig").env_remove("KUBERNETES_SERVICE_HOST");
    command
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        Self { code: output.status.code().unwrap(), stdout, stderr }
    }

    /// Its output, which must have come with success.
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, code: i32, saying: &str) {
        assert!(self.code == code && self.stderr.contains(saying), "{self:#?}");
    }
}

pub(crate) struct Stage {
    pub(crate) namespace: String,
    folder: TempDir,
}

impl Stage {
    /// Its kubeconfig has one context, `stage`, whose namespace is the new one.
    pub(crate) fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let mut config = CLUSTER.clone();
        let (now, count) = (jiff::Timestamp::now(), COUNT.fetch_add(1, Ordering::Relaxed));
        let namespace = format!("plugin-test-{}-{count}", now.as_millisecond());
        config["current-context"] = json!("stage");
        config["contexts"][0]["name"] = json!("stage");
        config["contexts"][0]["context"]["namespace"] = json!(namespace);

        let stage = Self { namespace, folder: TempDir::new().unwrap() };
        fs::write(stage.kubeconfig(), config.to_string()).unwrap();
        // No pod is admitted before its service account exists.
        let objects = list(&[
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": stage.namespace}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}),
        ]);
        stage.feed(&["apply", "--server-side", "-f-"], &objects);
        stage
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
        let mut command = plugin(arguments);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub(crate) fn headroom(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Applies YAML or JSON documents, and then the status of those that have one.
    pub(crate) fn apply(&self, documents: &str) {
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(documents).unwrap();
        let apply = ["apply", "--server-side", "--force-conflicts", "-f-"];
        self.feed(&apply, &list(&objects));
        objects.retain(|it| it.get("status").is_some());
        if !objects.is_empty() {
            self.feed(&[&apply[..], &["--subresource=status"]].concat(), &list(&objects));
        }
    }

    /// `what` is `KIND/NAME`, or a kind for a list.
    pub(crate) fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", what, "--output=json"])).unwrap()
    }

    pub(crate) fn kubectl(&self, arguments: &[&str]) -> String {
        self.feed(arguments, "")
    }

    fn feed(&self, arguments: &[&str], input: &str) -> String {
        kubectl(&[&["--namespace", &self.namespace], arguments].concat(), input)
    }
}

/// A namespace takes seconds to go, and other crates' tests start controllers that would take up
/// its policies meanwhile.
impl Drop for Stage {
    fn drop(&mut self) {
        let ours = ["sizingpolicies,workloadsizings", "--all", "--namespace", &self.namespace];
        for what in [&ours[..], &["namespace", &self.namespace]] {
            drop(Command::new("kubectl").args(["delete", "--wait=false"]).args(what).output());
        }
    }
}

fn list(items: &[impl serde::Serialize]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

#[track_caller]
fn kubectl(arguments: &[&str], input: &str) -> String {
    let mut stdin = tempfile::NamedTempFile::new().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    Ran::of(Command::new("kubectl").args(arguments).stdin(stdin.reopen().unwrap())).ok()
}
