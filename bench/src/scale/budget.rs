//! What each part of a cluster costs a controller in memory, beside its share of 1 GiB.

use anyhow::{Context, Result};
use headroom_sizing::profile::Profile;
use headroom_testkit::{Report, process::Process};

use super::{TestEnv, population::Population, simulated::Server};

const OWNERS: [&str; 4] = ["nodes", "namespaces", "deployments", "replicasets"];

/// The resident MiB of controllers that were shown only some kinds of object.
pub(super) struct Budget {
    nothing: f64,
    owners: f64,
    pods: f64,
}

impl Budget {
    pub(super) async fn measure(env: &TestEnv, server: &Server) -> Result<Self> {
        let showing = async |kinds| {
            *server.shows_only.lock() = Some(kinds);
            let resident = resident_mib(&env.controller("trial").await?.0);
            *server.shows_only.lock() = None;
            resident
        };
        let (nothing, pods) = (showing(&[]).await?, showing(&["pods"]).await?);
        Ok(Self { nothing, owners: showing(&OWNERS).await?, pods })
    }

    /// Takes what one controller had once it was `ready`, once it was `connected`, and at its `peak`.
    pub(super) fn show(&self, population: &Population, stages: [f64; 3], report: &mut Report) {
        let ([ready, connected, peak], Self { nothing, owners, pods }) = (stages, self);
        let (pods, profiles) = (pods - nothing, profiles_mib(population));
        let share = population.nodes as f64 / 5000.0;
        for (part, mib, budget) in [
            ("the fixed cost", *nothing, 100.0 / share),
            ("connections", connected - ready, 286.0),
            ("pods", pods, 256.0),
            ("profiles", profiles, 176.0),
            ("workloads, with their policies and HPAs", ready - owners - pods - profiles, 146.0),
            ("ReplicaSets, Deployments and nodes", owners - nothing, 30.0),
        ] {
            let budget = budget * share;
            report.target(
                format_args!("{budget:.0} MiB for {part}"),
                mib <= budget,
                format_args!("{mib:.0} MiB"),
            );
        }
        report.note(format_args!("its work has added {:.0} MiB since", peak - connected));
    }
}

pub(super) fn resident_mib(controller: &Process) -> Result<f64> {
    Ok(controller.procfs()?.status()?.vmrss.context("the controller has ended")? as f64 / 1024.0)
}

/// Decodes them here, since a controller cannot hold profiles without their workloads.
fn profiles_mib(population: &Population) -> f64 {
    let mut profiles = Vec::new();
    let counted = allocation_counter::measure(|| {
        profiles = population.checkpoints().flat_map(Profile::restore).collect();
        profiles.shrink_to_fit();
    });
    counted.bytes_current as f64 / f64::from(1 << 20)
}
