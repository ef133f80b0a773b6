//! One workload's past, and the sizes that the engine makes of it.

use std::collections::{BTreeMap, BTreeSet};

use headroom_api::{
    SourceProblem, WorkloadRef, WorkloadSizing,
    status::{Conditions, Recommendation, Savings},
};
use headroom_model::{ContainerName, Ratio, Timestamp};
use headroom_prometheus::{History, Imported, Kills, NoData, Range, Throttling};
use headroom_sizing::{
    facts::{POD_LEVEL, PodFacts, WorkloadId},
    record::Slot,
};
use serde::{Serialize, Serializer};

use super::Scanner;
use crate::{
    problem::Problem,
    view::{
        Reason,
        facts::Facts,
        report::{AutoReadiness, Check},
    },
};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Workload {
    #[serde(rename = "workload")]
    pub(crate) reference: WorkloadRef,
    pub(crate) containers: Vec<Container>,
    pub(crate) savings: Option<Savings>,
    /// Why `containers` is empty.
    pub(crate) no_size: Option<Reason>,
    /// Whether that is for a fault, and not for want of history.
    #[serde(skip)]
    pub(super) has_failed: bool,
    #[serde(skip)]
    pub(super) has_rss: bool,
    #[serde(skip)]
    pub(super) sizing: Option<WorkloadSizing>,
}

/// What is not known is `None`.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Container {
    #[serde(flatten)]
    pub(crate) advice: Recommendation,
    /// The share of its active scheduler periods in which it used up its quota.
    #[serde(serialize_with = "as_fraction")]
    pub(crate) throttled_periods: Option<Ratio>,
    #[serde(serialize_with = "as_fraction")]
    pub(crate) throttled_periods_in_worst_hour: Option<Ratio>,
    pub(crate) oom_kills: Option<u64>,
}

#[expect(
    clippy::ref_option,
    clippy::trivially_copy_pass_by_ref,
    reason = "serde passes a reference"
)]
fn as_fraction<S: Serializer>(share: &Option<Ratio>, serializer: S) -> Result<S::Ok, S::Error> {
    share.map(Ratio::fraction).serialize(serializer)
}

struct Past {
    usage: Imported,
    throttling: BTreeMap<ContainerName, Throttling>,
    kills: BTreeMap<ContainerName, Kills>,
}

impl Scanner<'_> {
    /// Fails only for what would fail for every other workload too.
    pub(super) async fn workload(
        &self,
        id: &WorkloadId,
        pods: Vec<PodFacts>,
        facts: &Facts,
        range: Range,
    ) -> Result<Workload, Problem> {
        use SourceProblem::{BadAnswer, Empty, NotFound, Partial, Slow};

        let written = facts.workloads.get(id).into_iter().flat_map(|top| top.facts.template.keys());
        let injected = pods.iter().flat_map(|pod| &pod.containers).map(|container| &container.name);
        let names: BTreeSet<_> =
            written.chain(injected).filter(|name| name.as_str() != POD_LEVEL).collect();
        let names: Vec<_> = names.into_iter().cloned().collect();
        let mut past = match self.past(id, &names, range).await {
            Ok(past) => past,
            Err(NoData(problem @ (Empty | NotFound | Slow | Partial | BadAnswer), message)) => {
                let left_out = Workload::without_size(id, Reason::new(problem.into(), message));
                return Ok(Workload {
                    has_failed: !matches!(problem, Empty | NotFound),
                    ..left_out
                });
            }
            Err(NoData(_, message)) => return Err(Problem::without_fix(message)),
        };
        past.add_kills_in_statuses(
            &pods,
            self.now - self.settings.containers.tuning.history.window,
        );

        let mut sizing = WorkloadSizing::for_workload(id, "");
        sizing.status.get_or_insert_default().checkpoints.add(&past.checkpoints());
        let engine = facts.engine(id, &sizing, self.settings.clone(), pods, self.now);
        let status =
            engine.advise(id, self.now).map(|said| sizing.next_status(&said, None, self.now));
        let status = status.unwrap_or_default();
        if let Some(unready) = status.conditions.with_status(Conditions::READY, false) {
            return Ok(Workload::without_size(id, Reason::new(&unready.reason, &unready.message)));
        }
        Ok(Workload {
            reference: id.into(),
            containers: status.recommendations.iter().map(|advice| past.beside(advice)).collect(),
            savings: status.savings,
            no_size: None,
            has_failed: false,
            has_rss: past.usage.has_rss,
            sizing: Some(WorkloadSizing { status: Some(status), ..sizing }),
        })
    }

    async fn past(
        &self,
        id: &WorkloadId,
        containers: &[ContainerName],
        range: Range,
    ) -> Result<Past, NoData> {
        let history = History::of(id, containers, self.source, range)?;
        Ok(Past {
            usage: history.usage(self.server).await?,
            throttling: history.throttling(self.server).await?,
            kills: history.kills(self.server).await?,
        })
    }
}

impl Past {
    /// Adds the kill that each pod's status still shows, which Prometheus may lack.
    fn add_kills_in_statuses(&mut self, pods: &[PodFacts], since: Timestamp) {
        let mut shown = BTreeMap::<_, Kills>::new();
        for container in pods.iter().flat_map(|pod| &pod.containers) {
            let exit = container.last_exit.as_ref();
            if let Some(exit) = exit.filter(|exit| exit.out_of_memory && exit.at > since) {
                let kills = shown.entry(&container.name).or_default();
                kills.count += 1;
                kills.at_limits.extend(container.spec.memory.limit.map(|limit| (exit.at, limit)));
            }
        }
        for (name, shown) in shown {
            let known = self.kills.entry(name.clone()).or_default();
            known.count = known.count.max(shown.count);
            if known.at_limits.is_empty() {
                known.at_limits = shown.at_limits;
            }
        }
    }

    fn checkpoints(&self) -> BTreeMap<Slot, Vec<u8>> {
        let each = self.usage.profiles.iter().map(|(name, profile)| {
            let mut profile = profile.clone();
            for &(at, limit) in self.kills.get(name).into_iter().flat_map(|kills| &kills.at_limits)
            {
                profile.record_oom(limit, at);
            }
            (Slot::all(name.clone()), profile.checkpoint())
        });
        each.collect()
    }

    fn beside(&self, advice: &Recommendation) -> Container {
        let name = advice.container.as_str();
        let throttling = self.throttling.get(name);
        Container {
            advice: advice.clone(),
            throttled_periods: throttling.map(|it| it.overall),
            throttled_periods_in_worst_hour: throttling.map(|it| it.worst_hour),
            oom_kills: self.kills.get(name).map(|kills| kills.count),
        }
    }
}

impl Workload {
    fn without_size(id: &WorkloadId, reason: Reason) -> Self {
        Self {
            reference: id.into(),
            containers: Vec::new(),
            savings: None,
            no_size: Some(reason),
            has_failed: false,
            has_rss: false,
            sizing: None,
        }
    }

    /// What a report says of its past harm.
    pub(super) fn checks(&self) -> Vec<Check> {
        let mut checks = Vec::new();
        for Container { advice, throttled_periods, throttled_periods_in_worst_hour, oom_kills } in
            &self.containers
        {
            let name = &advice.container;
            if let Some((overall, worst)) = throttled_periods.zip(*throttled_periods_in_worst_hour)
            {
                let is_harmed = worst >= Container::THROTTLED;
                let verdict =
                    if is_harmed { AutoReadiness::NeedsALook } else { AutoReadiness::Safe };
                let text = format!(
                    "Container {name} was throttled in {overall} of its periods, and {worst} in its worst hour."
                );
                checks.push((verdict, text));
            }
            match oom_kills {
                Some(0) => {}
                Some(count) => checks.push((
                    AutoReadiness::NeedsALook,
                    format!("OOM kills of container {name}: {count}."),
                )),
                None if advice.container == POD_LEVEL => {}
                None => checks.push((
                    AutoReadiness::Early,
                    format!("The kills of container {name} are not known."),
                )),
            }
        }
        checks
    }
}

impl Container {
    /// The share of throttled periods that is pointed out, as Kubernetes' usual alert does.
    pub(crate) const THROTTLED: Ratio = Ratio::percent(25);
}
