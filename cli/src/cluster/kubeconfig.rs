//! Finding the kubeconfig by kubectl's rules.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};

const IN_CLUSTER: &str = "in-cluster";

pub(super) enum Contexts {
    Written(Box<Kubeconfig>),
    /// In a pod that has no kubeconfig, its service account.
    InCluster(Box<Config>),
}

impl Contexts {
    pub(super) fn read(named: Option<&Path>) -> Result<Self> {
        if let Some(path) = named {
            return Ok(Self::Written(read_file(path)?.into()));
        }
        let paths = search_path();
        // kubectl passes over the files of $KUBECONFIG that do not exist.
        let mut files = paths.iter().filter(|it| it.exists()).map(|it| read_file(it));
        if let Some(first) = files.next() {
            let merged = files.try_fold(first?, |all, next| anyhow::Ok(all.merge(next?)?))?;
            return Ok(Self::Written(merged.into()));
        }
        let Ok(config) = Config::incluster() else {
            let tried: Vec<_> = paths.iter().map(|it| it.display().to_string()).collect();
            bail!(
                "there is no kubeconfig at {}; name one with --kubeconfig or $KUBECONFIG",
                tried.join(" or ")
            );
        };
        Ok(Self::InCluster(config.into()))
    }

    pub(super) fn names(&self) -> Vec<String> {
        match self {
            Self::Written(file) => file.contexts.iter().map(|it| it.name.clone()).collect(),
            Self::InCluster(_) => vec![IN_CLUSTER.into()],
        }
    }

    pub(super) fn current(&self) -> Result<String> {
        let Self::Written(file) = self else { return Ok(IN_CLUSTER.into()) };
        file.current_context.clone().filter(|it| !it.is_empty()).context(
            "the kubeconfig has no current context; pass --context, or run \
             `kubectl config use-context NAME`",
        )
    }

    pub(super) async fn config(&self, name: &str) -> Result<Config> {
        let names = self.names();
        ensure!(
            names.iter().any(|it| it == name),
            "the kubeconfig has no context {name:?}; it has {}",
            if names.is_empty() { "none".into() } else { names.join(", ") }
        );
        match self {
            Self::InCluster(config) => Ok(Config::clone(config)),
            Self::Written(file) => {
                let options = KubeConfigOptions { context: Some(name.into()), ..<_>::default() };
                let config = Config::from_custom_kubeconfig(Kubeconfig::clone(file), &options);
                config.await.map_err(|error| anyhow!("{error}; repair the kubeconfig"))
            }
        }
    }
}

fn search_path() -> Vec<PathBuf> {
    match env::var_os("KUBECONFIG").filter(|it| !it.is_empty()) {
        Some(list) => env::split_paths(&list).filter(|it| !it.as_os_str().is_empty()).collect(),
        None => vec![env::home_dir().unwrap_or_default().join(".kube").join("config")],
    }
}

fn read_file(path: &Path) -> Result<Kubeconfig> {
    let mut file = Kubeconfig::read_from(path).map_err(|error| match error {
        KubeconfigError::ReadConfig(cause, _) => {
            anyhow!("cannot read the kubeconfig {}: {cause}", path.display())
        }
        // The parser would quote the lines around the fault, and they may hold a credential.
        _ => anyhow!(
            "{0} is not a valid kubeconfig; `kubectl config view --kubeconfig {0}` says why",
            path.display()
        ),
    })?;
    // kubectl writes an empty name for none, which must not hide a later file's.
    file.current_context.take_if(|it| it.is_empty());
    Ok(file)
}
