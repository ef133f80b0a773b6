//! Objects and states to test with.

use std::time::Duration;

use headroom_api::{
    ClusterSizingDefaults, Defaults, PolicyError, Resolved, SizingPolicy, WorkloadSizing,
    WorkloadSizingStatus, built_in_settings, resolve,
};
use headroom_model::{
    Allotment, Bytes, Capacity, CpuUsage, Harm, MemoryUsage, Millicores, Ratio, Resource, Sample,
    Size, Timestamp, Usage,
};
use headroom_sizing::{
    facts::{WorkloadId, WorkloadKind},
    outcome::{
        Activity, Advice, Grade, HeldPods, Hold, OutOfReach, PodCounts, Raises, Reach, Requests,
        WorkloadStatus,
    },
    profile::{Profile, UsagePhase},
    recommend::{Recommendation, Subject, recommend},
    record::{
        Action, Change, ChangeId, Decision, DecisionPhase, Floor, HistoryEntry, Recording,
        Recordings, RolloutPhase, Slot, Symptom, Trial, WorkloadRecord,
    },
};
use headroom_testkit::cluster::yaml;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) const ATTUNE_POLICY: &str = include_str!("../samples/attune-policy.yaml");
pub(crate) const TARGET: &str = "targetRef: {kind: Deployment, name: api}";

/// `fields` are the inside of a YAML flow mapping.
pub(crate) fn object<T: DeserializeOwned>(kind: &str, name: &str, fields: &str) -> T {
    serde_json::from_value(json!({
        "apiVersion": "headroom.dev/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, "namespace": "shop", "generation": 4},
        "spec": yaml::<Value>(&format!("{{{fields}}}")),
    }))
    .unwrap()
}

/// The policy `api`, with these fields beside its target.
pub(crate) fn policy(fields: &str) -> SizingPolicy {
    object("SizingPolicy", "api", &format!("{TARGET}, {fields}"))
}

pub(crate) fn cluster(name: &str, fields: &str) -> ClusterSizingDefaults {
    object("ClusterSizingDefaults", name, fields)
}

/// Resolves a policy over both kinds of defaults, given the fields of each.
pub(crate) fn layered(own: &str, team: &str, all: &str) -> Result<Resolved, PolicyError> {
    let (team, all) = (object("SizingDefaults", "team", team), cluster("all", all));
    resolve(&policy(own), Defaults::choose([&team], [&all]))
}

pub(crate) fn at(seconds: u64) -> Timestamp {
    Timestamp::from_unix_millis(1_800_000_000_123) + Duration::from_secs(seconds)
}

pub(crate) fn size(cpu_request: u64) -> Size {
    Size {
        cpu: Allotment::new(Millicores(cpu_request), Millicores(1000)),
        memory: Allotment::request_only(Bytes::gib(1)),
    }
}

pub(crate) fn slot(container: &str) -> Slot {
    Slot::new(container, Some("m7.large"), None)
}

pub(crate) fn workload(kind: WorkloadKind, name: &str) -> WorkloadId {
    WorkloadId { namespace: "shop".into(), kind, name: name.into() }
}

pub(crate) fn sizing() -> WorkloadSizing {
    WorkloadSizing::for_workload(&workload(WorkloadKind::Deployment, "api"), "api")
}

/// The status that a new object gets.
pub(crate) fn published(status: &WorkloadStatus) -> WorkloadSizingStatus {
    sizing().next_status(status, None, at(0))
}

/// What `samples/workload-state-v1.json` holds.
pub(crate) fn record() -> WorkloadRecord {
    let change = |seconds, cpu| Change {
        id: ChangeId(at(seconds)),
        sizes: [(slot("app"), size(cpu))].into(),
    };
    WorkloadRecord {
        trial: Some(Trial {
            change: change(0, 200),
            stage: RolloutPhase::AwaitingPromotion,
            observed: Duration::from_millis(90_500),
        }),
        accepted: Some(change(1, 400)),
        reverted: Some(ChangeId(at(2))),
        reverts: 3,
        cooldown_from: Some(at(3)),
        floors: [(slot("app"), Floor { size: size(300), until: at(4) })].into(),
        raises: [(slot("app"), Floor { size: size(600), until: at(5) })].into(),
        template: [("app".into(), ("shop/app:7".into(), size(500)))].into(),
        by_ordinal: [].into(),
        node_room: None,
        storm_until: None,
        hpa: None,
        history: [incident(Action::Reverted(Symptom::Harm(Harm::OomKill)))].into(),
    }
}

pub(crate) fn incident(action: Action) -> HistoryEntry {
    HistoryEntry { at: at(6), container: "app".into(), action, from: size(100), to: size(400) }
}

/// A status with something in every field.
pub(crate) fn status() -> WorkloadStatus {
    WorkloadStatus {
        id: workload(WorkloadKind::Deployment, "api"),
        activity: Activity::RollingOut,
        degraded: true,
        recordings: Recordings::default(),
        has_new_record: true,
        backoff: 8,
        pods: PodCounts { running: 3, resized: 2, on_trial: 1, unguarded: 1, crash_looping: 0 },
        held: vec![HeldPods { hold: Hold::NodeFull(Resource::Cpu), count: 2 }],
        advice: [(slot("app"), advice())].into(),
        hpa: None,
        record: record(),
        checkpoints: [(slot("app"), vec![1, 2, 255])].into(),
        expired: Vec::new(),
        unreadable: [].into(),
    }
}

fn advice() -> Advice {
    let usage = Usage {
        span: Duration::from_hours(6),
        cpu: Some(CpuUsage { mean: Millicores(150), ..CpuUsage::default() }),
        memory: Some(MemoryUsage::unreclaimable(Bytes::mib(300))),
    };
    let mut profile = Profile::default();
    profile.record(&usage, at(0), UsagePhase::Steady);
    let subject = Subject { current: size(400), original: size(500), ..Subject::default() };
    let worked_out =
        recommend(&profile, &subject, &built_in_settings().containers.tuning, at(0)).unwrap();
    let cpu = |millicores| Capacity { cpu: Millicores(millicores), memory: Bytes(0) };
    Advice {
        role: <_>::default(),
        in_force: subject.current,
        raises: Raises::default(),
        original: size(500),
        current: size(400),
        recommendation: Recommendation { target: size(150), ..worked_out },
        replicas: 3,
        reach: Reach {
            size: size(200),
            template: size(200),
            requests: Requests { original: cpu(1500), reachable: cpu(600), ..Requests::default() },
            monthly_savings: 20.367,
            grade: Some(Grade::C),
            out_of_reach: vec![OutOfReach {
                resource: Resource::Memory,
                holds: vec![
                    Hold::DecreaseNotAllowed(Resource::Memory),
                    Hold::Guaranteed(Resource::Memory),
                ],
                monthly_savings: 1.5,
            }],
        },
    }
}

/// One in each state of its decision.
pub(crate) fn recordings() -> Recordings {
    let phases =
        [DecisionPhase::Declined, DecisionPhase::Requested, DecisionPhase::Confirmed(at(9))];
    let sample = Sample {
        cpu: Some(Millicores(250)),
        throttled: Some(Ratio::percent(40)),
        unreclaimable: Some(Bytes::mib(60)),
        ..Sample::default()
    };
    let recording = |phase: Option<DecisionPhase>| Recording {
        at: at(0),
        pod: "api-0".into(),
        container: "app".into(),
        harm: Harm::OomKill,
        evidence: "it was killed".into(),
        size: Size { memory: Allotment::new(Bytes::mib(32), Bytes::mib(64)), ..Size::default() },
        samples: [Sample::default(), sample].into_iter().collect(),
        decision: phase.map(|phase| Decision {
            at: at(1),
            reason: "Raised".into(),
            message: "more".into(),
            phase,
        }),
    };
    phases.map(Some).into_iter().chain([None]).map(recording).collect()
}
