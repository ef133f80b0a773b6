//! A namespace of one test's own on a real API server, and the plugin pointed at it.
//!
//! No controller runs there, so a test writes the statuses that one would.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Stdio},
    sync::LazyLock,
};

use headroom_testkit::cluster::TestNamespace;
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime::Runtime;

/// Objects are written through a client, since a kubectl for each would take most of a test's time.
pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
static KUBECONFIG: LazyLock<String> =
    LazyLock::new(|| kubectl(&["config", "view", "--minify", "--flatten", "--output=json"]));

/// The plugin with no cluster to find. `arguments` are split at spaces.
pub(crate) fn plugin(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-headroom"));
    command.args(arguments.split_whitespace()).stdin(Stdio::null());
    command.env("KUBECONFIG", "/nonexistent/kubeconfig").env_remove("KUBERNETES_SERVICE_HOST");
    for proxy in ["https_proxy", "http_proxy"] {
        command.env_remove(proxy).env_remove(proxy.to_uppercase());
    }
    command
}

pub(crate) fn run(arguments: &str) -> Ran {
    Ran::of(&mut plugin(arguments))
}

pub(crate) fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in\n{text}");
    }
}

/// The result of a program that has ended.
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
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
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

pub(crate) struct TestEnv {
    pub(crate) namespace: String,
    pub(crate) server: TestNamespace,
    folder: TempDir,
}

impl TestEnv {
    /// Its kubeconfig has one context, `test`, whose namespace is the new one.
    pub(crate) fn new() -> Self {
        let server = RUNTIME.block_on(TestNamespace::new("plugin-test-", &[]));
        let mut config: Value = serde_json::from_str(&KUBECONFIG).unwrap();
        config["current-context"] = json!("test");
        config["contexts"][0]["name"] = json!("test");
        config["contexts"][0]["context"]["namespace"] = json!(server.name);

        let env = Self { namespace: server.name.clone(), server, folder: TempDir::new().unwrap() };
        fs::write(env.kubeconfig(), config.to_string()).unwrap();
        // No pod is admitted before its service account exists.
        env.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}");
        env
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

    /// All that the plugin writes to a terminal, with this value of `NO_COLOR`.
    pub(crate) fn on_a_terminal(&self, arguments: &str, no_color: &str) -> String {
        let mut script = Command::new("script");
        script.args(["-qec", &format!(r#""$PLUGIN" {arguments}"#), "/dev/null"]);
        script.env("PLUGIN", plugin("").get_program()).env("KUBECONFIG", self.kubeconfig());
        Ran::of(script.envs([("TERM", "xterm"), ("NO_COLOR", no_color)])).ok().replace('\r', "")
    }

    /// Applies YAML or JSON documents, and then the status of those that have one.
    pub(crate) fn apply(&self, documents: &str) {
        for object in serde_saphyr::from_multiple::<Value>(documents).unwrap() {
            RUNTIME.block_on(self.server.apply(&object));
        }
    }

    /// `what` is `KIND/NAME`, or a kind for a list.
    pub(crate) fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", what, "--output=json"])).unwrap()
    }

    pub(crate) fn kubectl(&self, arguments: &[&str]) -> String {
        kubectl(&[&["--namespace", &self.namespace], arguments].concat())
    }

    /// Gives a user or a group one RBAC rule in this namespace. Both are YAML.
    pub(crate) fn grant(&self, subject: &str, rule: &str) {
        let head = "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: granted}";
        let bound = "roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: granted}";
        self.apply(&format!("{{kind: Role, {head}, rules: [{{{rule}}}]}}"));
        self.apply(&format!("{{kind: RoleBinding, {head}, {bound}, subjects: [{{{subject}}}]}}"));
    }
}

impl Drop for TestEnv {
    fn drop(&mut self) {
        RUNTIME.block_on(self.server.remove());
    }
}

#[track_caller]
fn kubectl(arguments: &[&str]) -> String {
    Ran::of(Command::new("kubectl").args(arguments).stdin(Stdio::null())).ok()
}
