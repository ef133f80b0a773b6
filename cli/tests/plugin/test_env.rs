//! A namespace of one test's own on a real API server, and the plugin pointed at it.
//!
//! No controller runs there, so a test writes the statuses that one would.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
    thread,
    time::Duration,
};

use headroom_api::{SizingPolicy, WorkloadSizing};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, DynamicObject, GroupVersionKind, ListParams, Patch, PatchParams},
    discovery::{Scope, pinned_kind},
};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};
use tokio::runtime::Runtime;

/// Objects are written through a client, since a kubectl for each would take most of a test's time.
struct Server {
    runtime: Runtime,
    client: Client,
    kubeconfig: Value,
}

static SERVER: LazyLock<Server> = LazyLock::new(|| {
    assert!(env::var_os("KUBECONFIG").is_some(), "set KUBECONFIG to a cluster made for tests");
    let runtime = Runtime::new().unwrap();
    let client = runtime.block_on(Client::try_default()).unwrap();
    let view = kubectl(&["config", "view", "--minify", "--flatten", "--output=json"]);
    let server = Server { runtime, client, kubeconfig: serde_json::from_str(&view).unwrap() };
    for mut crd in headroom_api::crds() {
        crd.status = None;
        server.apply("", &json!(crd));
        let kind = GroupVersionKind::gvk(&crd.spec.group, "v1alpha1", &crd.spec.names.kind);
        let served = (0..1200).any(|_| {
            thread::sleep(Duration::from_millis(100));
            server.runtime.block_on(pinned_kind(&server.client, &kind)).is_ok()
        });
        assert!(served, "{kind:?} is not served");
    }
    server
});

impl Server {
    fn apply(&self, namespace: &str, object: &Value) {
        let typed: DynamicObject = serde_json::from_value(object.clone()).unwrap();
        let kind = GroupVersionKind::try_from(typed.types.as_ref().unwrap()).unwrap();
        let namespace = typed.metadata.namespace.as_deref().unwrap_or(namespace);
        self.runtime.block_on(async {
            let (resource, capabilities) = pinned_kind(&self.client, &kind).await.unwrap();
            let api: Api<DynamicObject> = match capabilities.scope {
                Scope::Cluster => Api::all_with(self.client.clone(), &resource),
                Scope::Namespaced => {
                    Api::namespaced_with(self.client.clone(), namespace, &resource)
                }
            };
            let (name, parameters) = (typed.name_any(), PatchParams::apply("tests").force());
            api.patch(&name, &parameters, &Patch::Apply(object)).await.unwrap();
            if object.get("status").is_some() {
                api.patch_status(&name, &parameters, &Patch::Apply(object)).await.unwrap();
            }
        });
    }
}

/// The plugin with no cluster to find. `arguments` are split at spaces.
pub(crate) fn plugin(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-headroom"));
    command.args(arguments.split_whitespace()).stdin(Stdio::null());
    command.env("KUBECONFIG", "/nonexistent/kubeconfig").env_remove("KUBERNETES_SERVICE_HOST");
    command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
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
    folder: TempDir,
}

impl TestEnv {
    /// Its kubeconfig has one context, `test`, whose namespace is the new one.
    pub(crate) fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let mut config = SERVER.kubeconfig.clone();
        let (now, count) = (jiff::Timestamp::now(), COUNT.fetch_add(1, Ordering::Relaxed));
        let namespace = format!("plugin-test-{}-{count}", now.as_millisecond());
        config["current-context"] = json!("test");
        config["contexts"][0]["name"] = json!("test");
        config["contexts"][0]["context"]["namespace"] = json!(namespace);

        let env = Self { namespace, folder: TempDir::new().unwrap() };
        fs::write(env.kubeconfig(), config.to_string()).unwrap();
        // No pod is admitted before its service account exists.
        for (kind, name) in [("Namespace", &*env.namespace), ("ServiceAccount", "default")] {
            let object = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}});
            SERVER.apply(&env.namespace, &object);
        }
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

    /// Applies YAML or JSON documents, and then the status of those that have one.
    pub(crate) fn apply(&self, documents: &str) {
        for object in serde_saphyr::from_multiple::<Value>(documents).unwrap() {
            SERVER.apply(&self.namespace, &object);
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

/// A namespace takes seconds to go, and other crates' tests start controllers that would take up
/// its policies meanwhile.
impl Drop for TestEnv {
    fn drop(&mut self) {
        let (client, name) = (|| SERVER.client.clone(), &self.namespace);
        let (how, all) = (DeleteParams::default(), ListParams::default());
        let policies = Api::<SizingPolicy>::namespaced(client(), name);
        let sizings = Api::<WorkloadSizing>::namespaced(client(), name);
        SERVER.runtime.block_on(async {
            drop(policies.delete_collection(&how, &all).await);
            drop(sizings.delete_collection(&how, &all).await);
            drop(Api::<Namespace>::all(client()).delete(name, &how).await);
        });
    }
}

#[track_caller]
fn kubectl(arguments: &[&str]) -> String {
    Ran::of(Command::new("kubectl").args(arguments).stdin(Stdio::null())).ok()
}
