//! The flags that commands share, most of them kubectl's. Each command takes only those that it uses.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use headroom_api::names;
use itertools::Itertools;
use kube::api::ListParams;

use crate::{
    cluster::{Cluster, ConnectOptions, Contexts, Scope, Selection, WorkloadName},
    problem::require,
    render::Output,
    view::live::{AgentOptions, Detail, Session},
};

const HEADING: &str = "Cluster options";

/// For a command that works on one cluster.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct OneCluster {
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    context: Option<String>,
    #[command(flatten)]
    access: Access,
}

/// For a command that can work on several clusters at once.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct ManyClusters {
    /// The kubeconfig context to use; repeat it for several
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    context: Vec<String>,
    /// Use every context of the kubeconfig
    #[arg(long, conflicts_with = "context", help_heading = HEADING)]
    all_contexts: bool,
    #[command(flatten)]
    access: Access,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
struct Access {
    /// The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    kubeconfig: Option<PathBuf>,
    /// How long to wait for each answer; 0 waits for ever
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = timeout)]
    #[arg(help_heading = HEADING)]
    request_timeout: Duration,
    /// The user or service account to act as
    #[arg(long = "as", value_name = "USER", help_heading = HEADING)]
    user: Option<String>,
    /// A group to act as; it can be repeated
    #[arg(long = "as-group", value_name = "GROUP", requires = "user", help_heading = HEADING)]
    groups: Vec<String>,
}

/// `-n` alone.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct OneNamespace {
    /// The namespace, in place of the context's
    #[arg(short, long, value_name = "NAME", value_parser = namespace)]
    pub(crate) namespace: Option<String>,
}

/// `-n` and `-A`.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Namespaces {
    #[command(flatten)]
    one: OneNamespace,
    /// Every namespace; as in kubectl, it wins over --namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

/// Which workloads of the namespaces a command is about.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Workloads {
    /// Only this workload, as NAME or KIND/NAME
    workload: Option<WorkloadName>,
    /// Only the workloads of this policy
    #[arg(long, value_name = "NAME")]
    policy: Option<String>,
    #[command(flatten)]
    pub(crate) namespaces: Namespaces,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct HomeNamespace {
    /// Where Headroom runs [default: as its role binding says, or else headroom-system]
    #[arg(long, value_name = "NAME", value_parser = object_name, help_heading = HEADING)]
    headroom_namespace: Option<String>,
}

/// Which pods `top` and `events` follow.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Live {
    /// Only pods with these labels, such as app=api
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Only pods on this node
    #[arg(long, value_name = "NAME", value_parser = object_name)]
    node: Option<String>,
    #[command(flatten)]
    namespaces: Namespaces,
    #[command(flatten)]
    agents: Agents,
    #[command(flatten)]
    cluster: OneCluster,
}

/// Which agents a command follows.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Agents {
    /// The most agents to follow, each over two connections
    #[arg(long, value_name = "COUNT", default_value_t = 20)]
    max_nodes: usize,
    #[command(flatten)]
    home: HomeNamespace,
}

/// kubectl's `-f` and `-R`.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Files {
    /// A YAML or JSON file, a directory of them, or - for standard input; it can be repeated
    #[arg(short, long, value_name = "PATH")]
    pub(crate) filename: Vec<PathBuf>,
    /// Also read the directories inside a directory
    #[arg(short = 'R', long, requires = "filename")]
    pub(crate) recursive: bool,
}

impl Workloads {
    pub(crate) fn selection(&self) -> Selection {
        Selection { workload: self.workload.clone(), policy: self.policy.clone() }
    }
}

impl HomeNamespace {
    pub(crate) fn name(&self) -> Option<&str> {
        self.headroom_namespace.as_deref()
    }
}

impl Live {
    pub(crate) async fn start(&self, detail: Detail, out: &Output) -> Result<Session> {
        let cluster = self.cluster.connect(&self.namespaces.scope(), out)?;
        let field_selector = self.node.as_ref().map(|node| format!("spec.nodeName={node}"));
        let chosen =
            ListParams { label_selector: self.selector.clone(), field_selector, ..<_>::default() };
        Ok(Session::start(cluster, &self.agents.options(), chosen, detail).await?)
    }
}

impl Agents {
    pub(crate) fn options(&self) -> AgentOptions {
        AgentOptions { namespace: self.home.headroom_namespace.clone(), max_nodes: self.max_nodes }
    }
}

impl OneNamespace {
    pub(crate) fn scope(&self) -> Scope {
        self.namespace.clone().map_or(Scope::OfContext, Scope::Named)
    }
}

impl Namespaces {
    pub(crate) fn scope(&self) -> Scope {
        if self.all_namespaces { Scope::All } else { self.one.scope() }
    }
}

impl OneCluster {
    pub(crate) fn contexts(&self) -> Result<Vec<String>> {
        Ok(Contexts::read(self.access.kubeconfig.as_deref())?.names())
    }

    pub(crate) fn connect(&self, scope: &Scope, out: &Output) -> Result<Cluster> {
        let contexts = Contexts::read(self.access.kubeconfig.as_deref())?;
        let name = self.context.clone().map_or_else(|| contexts.current(), Ok)?;
        contexts.connect(&name, &self.access.options(), scope, &out.reporter)
    }
}

impl ManyClusters {
    /// Connects to each context. Of several, one that cannot be used is reported and left out.
    pub(crate) fn connect(&self, scope: &Scope, out: &Output) -> Result<Vec<Cluster>> {
        let contexts = Contexts::read(self.access.kubeconfig.as_deref())?;
        let names = match self.context.as_slice() {
            _ if self.all_contexts => contexts.names(),
            [] => vec![contexts.current()?],
            named => named.to_vec(),
        };
        require!(
            !names.is_empty(),
            "the kubeconfig has no contexts",
            "name another with --kubeconfig"
        );
        let several = self.all_contexts || names.len() > 1;
        let mut clusters = Vec::new();
        for name in names.iter().unique() {
            match contexts.connect(name, &self.access.options(), scope, &out.reporter) {
                Ok(mut cluster) => {
                    cluster.one_of_several = several;
                    clusters.push(cluster);
                }
                Err(error) if several => {
                    out.reporter.fail(error.context(format!("context {name}")))
                }
                Err(error) => return Err(error),
            }
        }
        Ok(clusters)
    }
}

impl Access {
    fn options(&self) -> ConnectOptions {
        let (user, groups) = (self.user.clone(), self.groups.clone());
        ConnectOptions { request_timeout: self.request_timeout, user, groups }
    }
}

/// Parses `--request-timeout`. As in kubectl, a bare number is seconds.
fn timeout(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
    seconds.or_else(|| go_duration(text)).ok_or("write a duration such as 10s or 2m")
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    let positive = go_duration(text).filter(|duration| !duration.is_zero());
    positive.ok_or("write a duration in hours, minutes or seconds, such as 48h or 1h30m")
}

fn go_duration(text: &str) -> Option<Duration> {
    text.parse::<kube::core::Duration>().ok().filter(|span| !span.is_negative()).map(Into::into)
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = names::is_valid(text) && !text.contains('.');
    valid.then(|| text.into()).ok_or("a namespace has only lower-case letters, digits and dashes")
}

pub(crate) fn object_name(text: &str) -> Result<String, &'static str> {
    let name = names::is_valid(text).then(|| text.into());
    name.ok_or("a name has only lower-case letters, digits, dashes and dots")
}
