//! The chart, and the single files that are rendered from it.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use headroom_testkit::Run;

use crate::{tools, workspace};

pub(crate) const NAMESPACE: &str = "headroom-system";
pub(crate) const OLDEST_KUBERNETES: &str = "1.33.0";

/// Helm makes no namespace of its own with labels, so this is not in the chart.
const NAMESPACE_DOCUMENT: &str = "---
apiVersion: v1
kind: Namespace
metadata:
  name: headroom-system
  labels:
    # No stricter level allows the agent's read-only hostPath mount.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
";

pub(crate) struct Chart(PathBuf);

impl Chart {
    pub(crate) fn of_checkout() -> Self {
        Self(workspace::root().join("chart"))
    }

    pub(crate) const fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    fn helm(&self, verb: &[&str]) -> Result<Command> {
        let mut helm = Command::new(tools::helm()?);
        helm.args(verb).arg(&self.0);
        helm.args(["--namespace", NAMESPACE, "--kube-version", OLDEST_KUBERNETES]);
        Ok(helm)
    }

    pub(crate) fn lint(&self) -> Result<()> {
        self.helm(&["lint", "--strict"])?.read().map(drop)
    }

    pub(crate) fn render(&self, arguments: &[&str]) -> Result<String> {
        let text = self.helm(&["template", "headroom"])?.args(arguments).read()?;
        // Releases of Helm differ in the blank lines that they leave.
        Ok(text.lines().filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect())
    }

    /// The text of daemonset.yaml. The CRDs are long, so they follow what a reviewer wants to read.
    pub(crate) fn whole_install(&self) -> Result<String> {
        let parts = self.render(&["--set=crds.install=false"])?;
        Ok([NAMESPACE_DOCUMENT, &parts, &crd_documents()?].concat())
    }

    /// The text of brake.yaml.
    pub(crate) fn braking_agent(&self) -> Result<String> {
        self.render(&["--set=agent.brake.enabled=true", "--show-only=templates/agent.yaml"])
    }
}

pub(crate) fn crd_documents() -> Result<String> {
    let documents = headroom_api::crds().into_iter().map(|mut crd| {
        // Deleting a CRD deletes every policy and all history.
        let annotations = crd.metadata.annotations.get_or_insert_default();
        annotations.insert("helm.sh/resource-policy".into(), "keep".into());
        Ok(format!("---\n{}", serde_saphyr::to_string(&crd)?))
    });
    documents.collect()
}
