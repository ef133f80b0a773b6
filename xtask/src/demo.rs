//! The stories, told as they happen.

use anyhow::{Context, Result};
use headroom_tests::{
    install::{self, Registry},
    kubectl::Kubectl,
    stage::Stage,
    stories::{self, Story},
};

use crate::{programs, progress, rehearsal};

const STORIES: [(&str, Story); 4] = [
    ("A throttled pod gets a higher CPU limit, without a restart", stories::throttled),
    ("An OOM-looping pod gets more memory and stays up", stories::oom_loop),
    ("A quiet pod is shrunk, its load returns, and the reduction is reverted", stories::reverted),
    ("An oversized Deployment goes from Recommend to Canary, and is promoted", stories::promoted),
];
/// The first needs the lab's image of nginx. The second replaces the agents, which is not ours to
/// do in someone's own cluster.
const IN_THE_LAB: [(&str, Story); 2] = [
    (
        "nginx under load is sized by what it needs, and not by its cache",
        stories::nginx_with_misses,
    ),
    ("A sudden allocation is held by the brake, and not killed", stories::rescued),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Use this kubectl context instead of the lab, installing Headroom there if it is absent
    #[arg(long, value_name = "NAME", conflicts_with_all = ["lab", "release", "kubernetes", "cgroup_driver"])]
    context: Option<String>,
    /// Where that cluster finds the two images of `cargo xtask image`, unless its nodes have them
    #[arg(long, value_name = "PREFIX", requires = "context")]
    registry: Option<String>,
    #[command(flatten)]
    rehearsal: rehearsal::Arguments,
}

pub(crate) fn run(arguments: Arguments) -> Result<()> {
    let registry = arguments.registry.map(Registry).unwrap_or_default();
    if let Some(context) = &arguments.context {
        let kubectl = Kubectl::for_context(context);
        progress(format_args!("making sure that Headroom runs in {context}"));
        install::unless_present(&kubectl, &registry)?;
        return tell(STORIES, &kubectl, &registry);
    }
    let rehearsal = arguments.rehearsal.prepare("demo", &[programs::NGINX])?;
    let kubectl = rehearsal.lab.kubectl();
    progress("applying daemonset.yaml");
    install::afresh(&kubectl, &registry).with_context(|| install::diagnosis(&kubectl))?;
    if !arguments.rehearsal.release {
        println!("\nThis is the unoptimised build; --release runs the one that is shipped.");
    }
    rehearsal.lab.within(|| tell(STORIES.into_iter().chain(IN_THE_LAB), &kubectl, &registry))
}

fn tell(
    stories: impl IntoIterator<Item = (&'static str, Story)>,
    kubectl: &Kubectl,
    registry: &Registry,
) -> Result<()> {
    for (number, (title, story)) in (1..).zip(stories) {
        println!("\n{number}. {title}");
        Stage::perform(kubectl, registry, story)?;
    }
    Ok(())
}
