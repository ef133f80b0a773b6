//! The cluster, as a user reaches it.

use std::{process::Command, sync::Arc};

use anyhow::Result;
use headroom_model::Millicores;
use headroom_testkit::Run;
use serde_json::Value;

#[derive(Clone)]
pub struct Kubectl {
    program: Arc<dyn Fn() -> Command + Send + Sync>,
    namespace: String,
}

impl Kubectl {
    pub fn new(program: impl Fn() -> Command + Send + Sync + 'static) -> Self {
        Self { program: Arc::new(program), namespace: "default".into() }
    }

    pub fn for_context(context: &str) -> Self {
        let context = format!("--context={context}");
        Self::new(move || {
            let mut kubectl = Command::new("kubectl");
            kubectl.arg(&context);
            kubectl
        })
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn command(&self) -> Command {
        let mut command = (self.program)();
        command.args(["--namespace", &self.namespace]);
        command
    }

    pub fn feed(&self, arguments: &[&str], input: &str) -> Result<String> {
        self.command().args(arguments).feed(input.as_bytes())
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        self.feed(arguments, "")
    }

    pub fn apply(&self, object: &Value) -> Result<()> {
        self.feed(&["apply", "--server-side", "--filename=-"], &object.to_string()).map(drop)
    }

    pub fn get(&self, what: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&[&["get", "--output=json"], what].concat())?)?)
    }

    pub fn list(&self, what: &[&str]) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(what)?["items"].take())?)
    }

    /// For reports of failure, where a further error is one more thing to show.
    pub fn show(&self, arguments: &[&str]) -> String {
        let output = self.run(arguments).unwrap_or_else(|error| format!("{error:#}\n"));
        format!("--- kubectl {}\n{output}", arguments.join(" "))
    }
}

/// The string in a field, or none.
pub fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// The CPU in a list of resources, such as a container's requests.
pub fn cpu(resources: &Value) -> Result<Millicores> {
    Ok(resources["cpu"].as_str().unwrap_or("0").parse()?)
}
