//! kubectl's flags for choosing clusters and namespaces. Each command takes only those that it uses.

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use headroom_api::names;
use kube::Client;

use super::{Cluster, Fleet, RequestError, Scope, kubeconfig::Contexts};
use crate::exit;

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

    pub(crate) async fn connect(&self, scope: &Scope) -> Result<Cluster> {
        let contexts = Contexts::read(self.access.kubeconfig.as_deref())?;
        let name = self.context.clone().map_or_else(|| contexts.current(), Ok)?;
        self.access.connect(&contexts, &name, scope).await
    }
}

impl ManyClusters {
    /// A context that cannot be used is reported, and the others go on.
    pub(crate) async fn connect(&self, scope: &Scope) -> Result<Fleet> {
        let contexts = Contexts::read(self.access.kubeconfig.as_deref())?;
        let names = match self.context.as_slice() {
            _ if self.all_contexts => contexts.names(),
            [] => vec![contexts.current()?],
            named => named.to_vec(),
        };
        ensure!(
            !names.is_empty(),
            "the kubeconfig has no contexts; name another with --kubeconfig"
        );
        let several = self.all_contexts || names.len() > 1;
        let mut fleet = Fleet::new(several, scope);
        for (index, name) in names.iter().enumerate() {
            if names[..index].contains(name) {
                continue;
            }
            match self.access.connect(&contexts, name, scope).await {
                Ok(cluster) => fleet.clusters.push(Cluster { one_of_several: several, ..cluster }),
                Err(error) if several => exit::fail(error.context(format!("context {name}"))),
                Err(error) => return Err(error),
            }
        }
        Ok(fleet)
    }
}

impl Access {
    async fn connect(&self, contexts: &Contexts, name: &str, scope: &Scope) -> Result<Cluster> {
        let mut config = contexts.config(name).await?;
        if self.user.is_some() {
            config.auth_info.impersonate.clone_from(&self.user);
            config.auth_info.impersonate_groups = Some(self.groups.clone());
        }
        let namespace = match scope {
            Scope::OfContext if config.default_namespace.is_empty() => Some("default".into()),
            Scope::OfContext => Some(config.default_namespace.clone()),
            Scope::Named(namespace) => Some(namespace.clone()),
            Scope::All => None,
        };
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        Ok(Cluster {
            client: Client::try_from(config).map_err(|error| RequestError::new(&error, &server))?,
            context: name.into(),
            namespace,
            server,
            timeout: Some(self.request_timeout).filter(|it| !it.is_zero()),
            one_of_several: false,
        })
    }
}

/// As in kubectl, a bare number is seconds.
fn timeout(text: &str) -> Result<Duration, &'static str> {
    let go_style = || text.parse::<kube::core::Duration>().ok().filter(|it| !it.is_negative());
    let seconds = text.parse::<u32>().ok().map(|it| Duration::from_secs(it.into()));
    seconds.or_else(|| go_style().map(Into::into)).ok_or("write a duration such as 10s or 2m")
}

fn namespace(text: &str) -> Result<String, &'static str> {
    let valid = names::is_valid(text) && !text.contains('.');
    valid.then(|| text.into()).ok_or("a namespace has only lower-case letters, digits and dashes")
}

pub(crate) fn object_name(text: &str) -> Result<String, &'static str> {
    let name = names::is_valid(text).then(|| text.into());
    name.ok_or("a name has only lower-case letters, digits, dashes and dots")
}
