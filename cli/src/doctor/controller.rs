//! Whether a controller runs, leads, and is allowed to act.

use headroom_api::{names::CONTROLLER, status::Right};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{apps::v1::Deployment, coordination::v1::Lease};

use super::finding::{Check, Outcome};
use crate::{
    cluster::{Cluster, RequestError},
    control::stops,
};

/// Four times the Lease's own term, since this machine's clock is not the cluster's.
const STALE: SignedDuration = SignedDuration::from_mins(1);

/// How the controller was installed.
pub(super) struct Deployed {
    wanted: i32,
    ready: i32,
    flags: Vec<String>,
}

impl Deployed {
    pub(super) async fn read(home: &Cluster) -> Result<Self, RequestError> {
        let Deployment { spec, status, .. } =
            home.ask(home.api::<Deployment>().get(CONTROLLER)).await?;
        let spec = spec.unwrap_or_default();
        let containers = spec.template.spec.into_iter().flat_map(|pod| pod.containers);
        Ok(Self {
            wanted: spec.replicas.unwrap_or(1),
            ready: status.and_then(|it| it.ready_replicas).unwrap_or_default(),
            flags: containers.filter_map(|it| it.args).flatten().collect(),
        })
    }

    pub(super) fn changes_pods(&self) -> bool {
        !self.flags.iter().any(|it| it == "--recommend-only")
    }

    pub(super) fn has(&self, right: Right) -> bool {
        self.changes_pods() && !self.flags.contains(&format!("--without={}", right.name()))
    }

    pub(super) fn makes_its_own_ca(&self) -> bool {
        !self.flags.iter().any(|it| it.starts_with("--tls-directory"))
    }

    pub(super) fn has_webhook(&self) -> bool {
        self.changes_pods() && !self.flags.iter().any(|it| it == "--no-webhook")
    }
}

pub(super) async fn check(
    check: &mut Check,
    home: &Cluster,
    deployed: &Result<Deployed, RequestError>,
) -> Outcome {
    let namespace = home.namespace.as_deref().unwrap_or_default();
    let Deployed { wanted, ready, .. } = match deployed {
        Ok(deployed) => deployed,
        Err(error) if error.code == Some(404) => {
            check.fault(
                format_args!("there is no Deployment {CONTROLLER} in {namespace}"),
                "install Headroom, or say where it runs with --headroom-namespace",
            );
            return Ok(());
        }
        Err(error) => {
            check.cut_short(error);
            return Ok(());
        }
    };
    let replicas = format!("{ready} of {wanted} replicas are ready");
    let kubectl = format!("kubectl -n {namespace}");
    let look =
        format!("see why with `{kubectl} describe pods -l app.kubernetes.io/component=controller`");
    match (*ready, *wanted) {
        (_, 0) => check.fault(
            "it is scaled to zero",
            format_args!("`{kubectl} scale deployment {CONTROLLER} --replicas=2`"),
        ),
        (0, _) => check.fault(&replicas, look),
        _ if ready < wanted => check.warning(&replicas, look),
        _ => {}
    }
    if *ready > 0 {
        let lease = home.ask(home.api::<Lease>().get_opt(CONTROLLER)).await?;
        let lease = lease.and_then(|it| it.spec).unwrap_or_default();
        let fresh =
            lease.renew_time.is_some_and(|it| Timestamp::now().duration_since(it.0) < STALE);
        match lease.holder_identity.filter(|it| fresh && !it.is_empty()) {
            Some(leader) => check.otherwise(format_args!("{replicas}, and {leader} leads")),
            None => check.fault(
                "no replica has held the Lease in the last minute",
                format_args!(
                    "read `{kubectl} logs deployment/{CONTROLLER}`, and check this machine's clock"
                ),
            ),
        }
    }
    for stop in stops::of_cluster(home).await.into_iter().chain(stops::by_restore(home).await) {
        check.warning(stop.cause, stop.fix);
    }
    Ok(())
}
