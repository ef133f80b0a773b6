//! What the demo and the lab tests both start from: a lab whose node has this checkout's images.

use anyhow::Result;

use crate::{
    image::Build,
    lab::{self, Lab, Lease, Parts},
    programs::Recipe,
    progress,
};

#[derive(clap::Args)]
#[group(id = "rehearsal")]
pub(crate) struct Arguments {
    /// Use this running lab, and leave it running
    #[arg(long, value_name = "NAME", conflicts_with_all = ["kubernetes", "cgroup_driver"])]
    pub lab: Option<String>,
    /// Run the optimised, static build, which takes minutes longer to make
    #[arg(long)]
    pub release: bool,
    #[command(flatten)]
    pub options: lab::Options,
}

pub(crate) struct Rehearsal {
    pub lab: Lab,
    _lease: Option<Lease>,
}

impl Arguments {
    /// `purpose` names the lab, if one has to be started.
    pub(crate) fn prepare(&self, purpose: &str, programs: &[Recipe]) -> Result<Rehearsal> {
        let lab = self.lab.as_deref().map_or_else(|| Lab::named(purpose), Lab::running)?;
        let archives = if self.release { Build::Release } else { Build::Debug }.images()?;
        let programs = programs.iter().map(Recipe::image).collect::<Result<Vec<_>>>()?;
        let start = || lab.up(Parts::ControlPlaneAndNode, &self.options);
        let lease = self.lab.is_none().then(start).transpose()?;
        progress("loading the images");
        archives.iter().chain(&programs).try_for_each(|archive| lab.load(archive))?;
        Ok(Rehearsal { lab, _lease: lease })
    }
}
