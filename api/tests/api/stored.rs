//! What outlives the controller. A sample in `samples/` is never edited: a new format adds one.

use std::collections::BTreeMap;

use headroom_api::{PROMOTE_ANNOTATION, WorkloadSizing, pod_record, status::Conditions};
use headroom_model::{Allotment, Bytes, Millicores, Ratio, Size};
use headroom_sizing::{
    facts::{StoredRecord, WorkloadKind},
    outcome::WorkloadStatus,
    profile::CheckpointError,
    record::{
        ChangeId, ContainerRecord, Health, HpaRecord, LoweredMin, MinPhase, PodRecord, Stored,
    },
};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixtures::{at, published, record, recordings, size, sizing, slot, status, workload};

const POD_V1: &str = include_str!("../samples/pod-record-v1.json");
const POD_V2: &str = include_str!("../samples/pod-record-v2.json");
const WORKLOAD_V1: &str = include_str!("../samples/workload-state-v1.json");

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn read_pod(uid: &str, text: &str) -> StoredRecord {
    pod_record::read(&uid.into(), &[(pod_record::ANNOTATION.into(), text.into())].into())
}

fn with_status(status: Value) -> WorkloadSizing {
    WorkloadSizing { status: serde_json::from_value(status).unwrap(), ..sizing() }
}

#[test]
fn a_pod_record_is_read_in_each_format_and_written_as_the_latest_sample() {
    let raise = Allotment { request: None, limit: Some(Millicores(1500)) };
    let container = ContainerRecord {
        original: size(500),
        last_good: size(400),
        baseline: size(200),
        raise: Size { cpu: raise, ..Size::default() },
        before: size(300),
        after: size(250),
        pinned: true,
        ..ContainerRecord::default()
    };
    let mut record = PodRecord {
        containers: [("app".into(), container)].into(),
        change: Some((ChangeId(at(0)), at(5))),
        reverted: None,
    };
    assert_eq!(read_pod("pod-1", POD_V1), StoredRecord::Found(Box::new(record.clone())));

    let health = Health { restarts: 3, throttled: Ratio::percent(25), ..Health::default() };
    let container =
        ContainerRecord { permitted: size(2000), health_before_change: Some(health), ..container };
    record.containers.insert("app".into(), container);
    record.reverted = Some((ChangeId(at(1)), at(2)));
    let written = pod_record::write(&"pod-1".into(), &record);
    assert_eq!(parsed(&written[pod_record::ANNOTATION]), parsed(POD_V2));
    assert_eq!(read_pod("pod-1", POD_V2), StoredRecord::Found(Box::new(record)));
}

#[test]
fn a_record_from_admission_names_no_pod_and_belongs_to_the_one_that_holds_it() {
    let StoredRecord::Found(record) = read_pod("pod-1", POD_V1) else { panic!() };
    let written = pod_record::write_for_new(&record);
    assert_eq!(parsed(&written[pod_record::ANNOTATION]).get("uid"), None);
    assert_eq!(pod_record::read(&"pod-2".into(), &written), StoredRecord::Found(record));
}

#[test]
fn odd_sizes_come_back_exactly() {
    for raw in [0, 1, 999, 1000, 1024, 1_000_001, (1 << 40) + 1, i64::MAX as u64] {
        let odd = Size {
            cpu: Allotment::request_only(Millicores(raw)),
            memory: Allotment { request: None, limit: Some(Bytes(raw)) },
        };
        let containers = [("app".into(), ContainerRecord::untouched(odd))].into();
        let record = PodRecord { containers, ..PodRecord::default() };
        let written = pod_record::write(&"a".into(), &record);
        assert_eq!(pod_record::read(&"a".into(), &written), StoredRecord::Found(Box::new(record)));
    }
}

#[test]
fn a_record_copied_from_another_pod_is_absent() {
    assert_eq!(read_pod("pod-2", POD_V1), StoredRecord::Absent);
    assert_eq!(pod_record::read(&"pod-1".into(), &BTreeMap::new()), StoredRecord::Absent);
}

#[test]
fn a_damaged_or_newer_pod_record_gives_the_cause_and_the_fix() {
    for (text, cause) in [
        (POD_V1.replace("\"version\": 1", "\"version\": 3"), "format 3; upgrade the controller"),
        (POD_V1.replace("500m/1", "500x/1"), "500x/1"),
        (POD_V1.replace("lastGood", "other"), "lastGood"),
        (POD_V1[..40].into(), "damaged"),
        ("[]".into(), "damaged"),
    ] {
        let StoredRecord::Unreadable(message) = read_pod("pod-1", &text) else { panic!("{text}") };
        assert!(message.contains(cause) && message.contains("remove the annotation"), "{message}");
    }
}

proptest! {
    #[test]
    fn an_edited_pod_record_is_refused_with_the_fix_or_reads_back_the_same(
        start in 0..POD_V1.len(),
        length in 0..4_usize,
        edit in r#"[0-9]{0,22}|[-+.eEmKMGi/"{}:,]{0,3}|\PC{0,2}"#,
    ) {
        let mut text = POD_V1.to_owned();
        text.replace_range(start..text.len().min(start + length), &edit);
        match read_pod("pod-1", &text) {
            StoredRecord::Found(record) => {
                let written = pod_record::write(&"pod-1".into(), &record);
                prop_assert_eq!(pod_record::read(&"pod-1".into(), &written), StoredRecord::Found(record));
            }
            StoredRecord::Unreadable(why) => prop_assert!(why.contains("remove the annotation")),
            StoredRecord::Absent => prop_assert!(!text.contains(r#""pod-1""#)),
        }
    }
}

#[test]
fn a_workloads_state_is_read_and_written_as_its_sample() {
    let written = json!(published(&status()));
    let state = json!({"record": written["record"], "checkpoints": written["checkpoints"]});
    assert_eq!(state, parsed(WORKLOAD_V1));
    let expected =
        Stored { record: record(), checkpoints: status().checkpoints, ..Stored::default() };
    assert_eq!(with_status(parsed(WORKLOAD_V1)).stored(), expected);
}

#[test]
fn recordings_are_read_and_written_as_their_sample() {
    const SAMPLE: &str = include_str!("../samples/recordings-v1.json");
    let mut status = status();
    status.recordings = recordings();
    assert_eq!(json!(published(&status))["recordings"], parsed(SAMPLE));
    assert_eq!(
        with_status(json!({"recordings": parsed(SAMPLE)})).stored().recordings,
        recordings()
    );
}

#[test]
fn recordings_that_cannot_be_read_are_kept_and_named() {
    let newer = json!({"version": 2, "latest": "later"});
    let next = json!(with_status(json!({"recordings": newer})).next_status(&status(), None, at(0)));
    assert_eq!(next["recordings"], newer);
    assert!(next["conditions"].to_string().contains("status.recordings cannot be read: a newer"));
}

#[test]
fn a_lowered_minimum_comes_back_in_each_phase() {
    for phase in [MinPhase::Planned, MinPhase::OnTrial, MinPhase::Passed] {
        let lowered = Some(LoweredMin { change: ChangeId(at(0)), from: 8, to: 4, phase });
        let peaks = vec![(at(1), 7), (at(2), 3)];
        let mut status = status();
        status.record.hpa = Some(Box::new(HpaRecord { watched_from: at(0), peaks, lowered }));
        assert_eq!(with_status(json!(published(&status))).stored().record, status.record);
    }
}

#[test]
fn checkpoints_stay_until_they_are_replaced_or_expire() {
    let mut object = sizing();
    let mut publish = |checkpoints: &[(&str, u8)], expired: &[&str]| {
        let status = WorkloadStatus {
            checkpoints: checkpoints.iter().map(|&(name, byte)| (slot(name), vec![byte])).collect(),
            expired: expired.iter().map(|name| slot(name)).collect(),
            ..status()
        };
        object.status = Some(object.next_status(&status, None, at(0)));
        object.status = Some(object.released_status(at(0)));
        object.stored().checkpoints.into_values().collect::<Vec<_>>().concat()
    };
    assert_eq!(publish(&[("a", 1), ("b", 2), ("c", 3)], &[]), [1, 2, 3]);
    assert_eq!(publish(&[], &[]), [1, 2, 3]);
    assert_eq!(publish(&[("a", 4)], &["b"]), [4, 3]);
}

#[test]
fn state_that_cannot_be_read_is_reported_and_never_overwritten() {
    let newer = [(slot("app"), CheckpointError::Newer { version: 9 })];
    for (block, pointer, value, unreadable, cause) in [
        ("record", "/version", json!(2), None, "format 2"),
        ("record", "/history/0/action", json!("Teleported"), None, "Teleported"),
        ("checkpoints", "/version", json!(2), None, "format 2"),
        ("checkpoints", "/profiles", json!("none"), None, "damaged"),
        ("checkpoints", "/profiles/0/data", json!("!!"), None, "not base64"),
        ("checkpoints", "/profiles/0/data", json!("CQ=="), Some(newer), "container app"),
    ] {
        let mut stored = parsed(WORKLOAD_V1);
        *stored[block].pointer_mut(pointer).unwrap() = value;
        let status = WorkloadStatus {
            expired: vec![slot("app")],
            unreadable: unreadable.into_iter().flatten().collect(),
            ..status()
        };
        let next = with_status(stored.clone()).next_status(&status, None, at(0));
        assert_eq!(json!(next)[block], stored[block]);
        let condition = next.conditions.with_status(Conditions::HISTORY_INTACT, false).unwrap();
        assert!(condition.message.contains(cause), "{}", condition.message);
    }
}

#[test]
fn an_odd_status_still_gives_up_its_history() {
    let mut stored = parsed(WORKLOAD_V1);
    for field in ["observedGeneration", "state", "conditions", "pods", "recommendations", "savings"]
    {
        stored[field] = json!([true]);
    }
    assert_eq!(with_status(stored).stored().record, record());
}

#[test]
fn the_longest_workload_names_give_legal_and_distinct_names() {
    let name =
        |name: &str| WorkloadSizing::name_for(&workload(WorkloadKind::ReplicationController, name));
    assert_eq!(name("api"), "replicationcontroller-api");
    for dot in 205..220 {
        let [a, b] = ['a', 'b']
            .map(|end| name(&format!("{}.{}{end}", "x".repeat(dot), "y".repeat(251 - dot))));
        assert!(a.len() <= 253 && a != b && !a.contains(".-"), "{a}");
    }
}

#[test]
fn it_names_its_workload_unless_it_is_a_copy() {
    let mut object = sizing();
    assert_eq!(object.workload(), Some(status().id));
    assert_eq!(object.metadata.owner_references, None);
    object.metadata.name = Some("backup".into());
    assert_eq!(object.workload(), None);
}

#[test]
fn the_change_id_in_the_status_promotes_that_change() {
    let mut object = sizing();
    let id = object.next_status(&status(), None, at(0)).change.unwrap();
    for (text, expected) in [(id, Some(ChangeId(at(0)))), ("yes".into(), None)] {
        object.metadata.annotations = Some([(PROMOTE_ANNOTATION.into(), text)].into());
        assert_eq!(object.promotion(), expected);
    }
}
