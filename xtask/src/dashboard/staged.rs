//! One made-up workload in the API server, as a controller would have left it.

use std::time::Duration;

use anyhow::{Context, Result};
use headroom_api::{
    Defaults, Resolved, SizingPolicy, WorkloadSizing,
    native::{self, ObjectKey},
    pod_record, resolve,
};
use headroom_model::{
    Allotment, Amount, Evidence, Harm, OomScope, QuotaLevel, Ratio, Resource, Size, Timestamp,
};
use headroom_sizing::{
    engine::{Engine, Input},
    facts::{ClusterFacts, NodeFacts, WorkloadKind},
    outcome::{Activity, Difference, HeldPods, Hold, WorkloadStatus},
    record::{
        Action, Change, ChangeId, ContainerRecord, Decision, DecisionPhase, HistoryEntry,
        PodRecord, Recording, RolloutPhase, Slot, Stored, Symptom, Trial,
    },
};
use headroom_testkit::{
    cluster::TestNamespace,
    events,
    made_up::{self, CONTAINER, Workload},
};
use k8s_openapi::api::apps::v1::Deployment;
use serde_json::{Value, from_value, json};

use super::Story;

const THROTTLED: Action = Action::Reverted(Symptom::Harm(Harm::Throttled));

pub(super) struct Staged {
    pub(super) story: Story,
    workload: Workload,
    status: WorkloadStatus,
    /// What its pods have now.
    size: Size,
}

fn now() -> Timestamp {
    jiff::Timestamp::now().into()
}

fn minutes_ago(minutes: u64) -> Timestamp {
    now() - Duration::from_mins(minutes)
}

impl Staged {
    pub(super) async fn store(
        workload: Workload,
        story: Story,
        nodes: &[&String],
        cluster: &TestNamespace,
    ) -> Result<Self> {
        let mut policy: SizingPolicy = from_value(cluster.apply(&policy(&workload, story)).await)?;
        let resolved = resolve(&policy, Defaults::default())?;
        let deployment = cluster.apply(&workload.deployment()).await;
        let pods = |size: Size| {
            let mut record =
                ContainerRecord { original: workload.size, ..ContainerRecord::untouched(size) };
            if story == Story::Killed && size != workload.size {
                (record.baseline.memory, record.raise.memory) = (workload.size.memory, size.memory);
            }
            let record =
                PodRecord { containers: [(CONTAINER.into(), record)].into(), ..<_>::default() };
            let pods = nodes.iter().enumerate().map(|(replica, node)| {
                let mut pod = workload.pod(replica, &deployment, node, size);
                pod["metadata"]["annotations"] = json!(pod_record::write_for_new(&record));
                pod
            });
            pods.collect::<Vec<_>>()
        };
        let known = Duration::from_hours(if story == Story::New { 2 } else { 7 * 24 });
        let at = now();
        let checkpoint = workload.profile(known, at).checkpoint();
        let stored =
            Stored { checkpoints: [(Slot::all(CONTAINER), checkpoint)].into(), ..<_>::default() };
        let advise = |size| advise(&deployment, &pods(size), &resolved, stored.clone(), at);

        let reachable =
            advise(workload.size)?.advice.values().next().context("no advice")?.reach.size;
        let history = history(story, workload.size, reachable);
        let size = history.last().map_or(workload.size, |last| last.to);
        let mut status = advise(size)?;
        status.record.history = history.into_iter().collect();
        for pod in pods(size) {
            cluster.apply(&pod).await;
        }
        let mut staged = Self { story, workload, status, size };
        staged.tell_story(reachable);
        let sizing = staged.publish(cluster).await;
        policy.status =
            Some(policy.next_status(Ok(&resolved), sizing.status.iter().map(Into::into), 0, now()));
        (policy.metadata.managed_fields, policy.metadata.resource_version) = (None, None);
        cluster.apply(&json!(policy)).await;
        Ok(staged)
    }

    /// Sets what only a running controller could know.
    fn tell_story(&mut self, reachable: Size) {
        let pods = &mut self.status.pods;
        pods.unguarded = 0;
        pods.resized = if self.size == self.workload.size { 0 } else { pods.running };
        match self.story {
            Story::Recommended | Story::New | Story::Settled => {}
            Story::Killed => {
                self.record(Harm::Throttled, minutes_ago(4300));
                self.record(Harm::OomKill, minutes_ago(14));
            }
            Story::Reverted => {
                self.status.activity =
                    Activity::Waiting(Hold::Cooldown { until: now() + Duration::from_hours(2) });
                self.record(Harm::Throttled, minutes_ago(95));
            }
            Story::NodeFull => {
                self.status.held = vec![HeldPods { hold: Hold::NodeFull(Resource::Cpu), count: 2 }]
            }
            Story::CrashLoop => pods.crash_looping = 1,
            Story::Canary => {
                let change = Change {
                    id: ChangeId(minutes_ago(50)),
                    sizes: [(Slot::all(CONTAINER), reachable)].into(),
                };
                let (stage, observed) = (RolloutPhase::AwaitingPromotion, Duration::from_mins(30));
                (pods.on_trial, self.status.activity) = (1, Activity::RollingOut);
                self.status.record.trial = Some(Trial { change, stage, observed });
            }
        }
    }

    /// Adds a recording of the harm that the history's nearest change answered.
    fn record(&mut self, harm: Harm, at: Timestamp) -> Option<Recording> {
        let answers = self.status.record.history.entries();
        let HistoryEntry { from, to, .. } =
            answers.min_by_key(|it| it.at.since(at).max(at.since(it.at)))?;
        let (reason, evidence, samples) = if harm == Harm::OomKill {
            (
                "Raised",
                Evidence::OomKill { scope: OomScope::Container, processes: 1 },
                events::leak(from.memory.limit?),
            )
        } else {
            let (level, usage) = (QuotaLevel::Container, from.cpu.limit?);
            let evidence = Evidence::Throttled {
                level,
                periods: Ratio::percent(92),
                stalled: Ratio::percent(48),
                usage,
            };
            ("Reverted", evidence, events::surge(usage, self.workload.memory))
        };
        let after = |millis| at + Duration::from_millis(millis);
        let (message, phase) =
            (Difference(from, to).to_string().into(), DecisionPhase::Confirmed(after(1240)));
        let recording = Recording {
            at,
            pod: self.any_pod().into(),
            container: CONTAINER.into(),
            harm,
            evidence: evidence.to_string().into(),
            size: from,
            samples,
            decision: Some(Decision { at: after(40), reason: reason.into(), message, phase }),
        };
        let earlier = self.status.recordings.iter().filter(|it| it.harm != harm).cloned();
        self.status.recordings = earlier.chain([recording.clone()]).collect();
        Some(recording)
    }

    fn any_pod(&self) -> String {
        self.workload.pod_name(fastrand::usize(..self.workload.replicas))
    }

    async fn publish(&self, cluster: &TestNamespace) -> WorkloadSizing {
        let mut sizing = WorkloadSizing::for_workload(&self.status.id, &self.workload.name);
        sizing.metadata.labels = Some([(made_up::LABEL.into(), "true".into())].into());
        sizing.status = Some(sizing.next_status(&self.status, None, now()));
        cluster.apply(&json!(sizing)).await;
        sizing
    }

    /// Writes one more Event. If the workload leaks, that is a kill with its recording.
    pub(super) async fn carry_on(&mut self, cluster: &TestNamespace) -> Result<()> {
        let event = if self.story == Story::Killed {
            let kill = self.record(Harm::OomKill, now()).context("it has no history")?;
            self.publish(cluster).await;
            let message =
                format!("{}; {}", kill.decision.context("no decision")?.message, kill.evidence);
            made_up::event(&self.workload.metadata(&kill.pod), "Raised", true, &message)
        } else {
            let raised = Size { cpu: scaled(self.size.cpu, 1.5), ..self.size };
            let (up, down) = (Difference(self.size, raised), Difference(raised, self.size));
            let (reason, message) = match fastrand::u8(..3) {
                0 => {
                    ("Raised", format!("{up}; throttled for {}% of the time", fastrand::u8(12..60)))
                }
                1 => (
                    "ResizeConfirmed",
                    format!("{up} is in force after {:.1}s", 0.6 + fastrand::f64()),
                ),
                _ => ("SteppedBack", format!("{down}; the need for the raise has passed")),
            };
            made_up::event(&self.workload.metadata(&self.any_pod()), reason, false, &message)
        };
        cluster.apply(&event).await;
        Ok(())
    }
}

fn policy(workload: &Workload, story: Story) -> Value {
    let mode = match story {
        Story::Recommended | Story::New => "Recommend",
        Story::Canary => "Canary",
        _ => "Auto",
    };
    let mut spec = json!({"targetRef": {"kind": "Deployment", "name": workload.name}, "updateStrategy": {"type": mode}});
    if story == Story::Canary {
        spec["updateStrategy"]["canary"] = json!({"percentage": 25, "observationPeriod": "30m"});
    }
    if story == Story::Settled || workload.replicas > 5 && story != Story::Killed {
        spec["memory"] = json!({"allowDecrease": true});
    }
    if matches!(story, Story::Killed | Story::Reverted) {
        spec["cpu"] = json!({"controlledValues": "RequestsAndLimits"});
    }
    json!({"apiVersion": "headroom.dev/v1alpha1", "kind": "SizingPolicy", "metadata": workload.metadata(&workload.name), "spec": spec})
}

fn scaled<A: Amount>(Allotment { request, limit }: Allotment<A>, factor: f64) -> Allotment<A> {
    let [request, limit] = [request, limit].map(|it| Some(it?.scale(factor).round_up_to(A::UNIT)));
    Allotment { request, limit }
}

/// The changes that led from the `original` size.
fn history(story: Story, original: Size, reachable: Size) -> Vec<HistoryEntry> {
    let tight = Size { cpu: scaled(reachable.cpu, 0.7), ..reachable };
    let raised = Size { memory: scaled(original.memory, 1.5), ..reachable };
    let steps = match story {
        Story::Settled | Story::NodeFull => vec![(8000, Action::Resized, reachable)],
        Story::Reverted => vec![(140, Action::Resized, tight), (95, THROTTLED, original)],
        Story::Killed => vec![
            (5200, Action::Resized, tight),
            (4300, THROTTLED, original),
            (2700, Action::Resized, reachable),
            (14, Action::Raised(Harm::OomKill), raised),
        ],
        _ => Vec::new(),
    };
    let entry = |size: &mut Size, (minutes, action, to)| {
        let from = std::mem::replace(size, to);
        Some(HistoryEntry {
            at: minutes_ago(minutes),
            container: CONTAINER.into(),
            action,
            from,
            to,
        })
    };
    steps.into_iter().scan(original, entry).collect()
}

fn advise(
    deployment: &Value,
    pods: &[Value],
    resolved: &Resolved,
    stored: Stored,
    at: Timestamp,
) -> Result<WorkloadStatus> {
    let deployment: Deployment = from_value(deployment.clone())?;
    let id = ObjectKey::of(&deployment).workload(WorkloadKind::Deployment);
    let facts = native::workload(&deployment).top().context("it has an owner")?.facts.clone();
    let (settings, stored) = (resolved.settings.clone(), Some(stored.into()));
    let mut engine = Engine::default();
    engine.step(Input::Cluster(ClusterFacts { minor_version: 34, ..<_>::default() }), at);
    engine.step(Input::Manage { id: id.clone(), facts, settings, stored }, at);
    for mut pod in pods.iter().cloned() {
        pod["metadata"]["uid"] = pod["metadata"]["name"].clone();
        let pod = native::any_pod(&from_value(pod)?).context("a pod has no spec")?;
        engine.step(Input::Node(pod.node.clone(), NodeFacts::default()), at);
        engine.step(Input::Pod(pod.into()), at);
    }
    engine.advise(&id, at).context("the engine does not know it")
}
