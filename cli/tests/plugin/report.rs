//! `report`, from statuses that the real recommender worked out.

use std::time::Duration;

use headroom_api::{WorkloadSizing, built_in_settings};
use headroom_model::{
    Allotment, Bytes, CpuUsage, Harm, MemoryUsage, Millicores, Resource, Size, Timestamp, Usage,
};
use headroom_sizing::{
    outcome::{Hold, OutOfReach},
    profile::{self, Profile},
    recommend::{Subject, recommend},
    record::{Action, HistoryEntry, Slot, Symptom},
};
use headroom_testkit::status::advice;

use crate::{fixtures, test_env::TestEnv};

/// Two pods that have used 200m and 300Mi for some hours.
struct Workload {
    name: &'static str,
    container: &'static str,
    size: Size,
    hours: u32,
    killed: bool,
    reverted: bool,
    unguarded: u32,
}

const ROOMY: Workload = Workload {
    name: "roomy",
    container: "app",
    size: Size {
        cpu: Allotment::request_only(Millicores(1000)),
        memory: Allotment::new(Bytes::gib(1), Bytes::gib(2)),
    },
    hours: 72,
    killed: false,
    reverted: false,
    unguarded: 0,
};

impl Workload {
    fn profile(&self, now: Timestamp) -> Profile {
        let usage = Usage {
            span: Duration::from_hours(1),
            cpu: Some(CpuUsage { mean: Millicores(200), ..CpuUsage::default() }),
            memory: Some(MemoryUsage::unreclaimable(Bytes::mib(300))),
        };
        let mut profile = Profile::default();
        for hour in (0..self.hours).rev() {
            profile.record(&usage, now - usage.span * hour, profile::UsagePhase::Steady);
        }
        if self.killed {
            profile.record_oom(Bytes::mib(256), now);
        }
        profile
    }

    fn document(&self, namespace: &str) -> String {
        let now = jiff::Timestamp::now().into();
        let (size, profile) = (self.size, self.profile(now));
        let subject = Subject { current: size, original: size, ..Subject::default() };
        let recommendation =
            recommend(&profile, &subject, &built_in_settings().containers.tuning, now).unwrap();
        let mut advice = advice([size, size, recommendation.settled], 2, recommendation);
        let (resource, monthly_savings) = (Resource::Memory, 1.0);
        let holds = vec![Hold::DecreaseNotAllowed(resource)];
        advice.reach.out_of_reach.push(OutOfReach { resource, holds, monthly_savings });
        let slot = Slot::all(self.container);
        let action = Action::Reverted(Symptom::Harm(Harm::Throttled));
        let container = slot.container.clone();
        let revert = HistoryEntry { at: now, container, action, from: size, to: size };
        let mut status = fixtures::status(namespace, self.name);
        status.pods.unguarded = self.unguarded;
        status.advice = [(slot.clone(), advice)].into();
        status.record.history = self.reverted.then_some(revert).into_iter().collect();
        status.checkpoints = [(slot, profile.checkpoint())].into();
        let mut sizing = WorkloadSizing::for_workload(&status.id, "all");
        sizing.status = Some(sizing.next_status(&status, None, now));
        format!("---\n{}\n", serde_json::to_string(&sizing).unwrap())
    }
}

#[test]
#[ignore = "needs an API server"]
fn each_workload_gets_its_verdict_and_its_reason() {
    let env = TestEnv::new();
    assert!(env.headroom("report -o -").ok().contains("No workloads yet"));

    let with_memory = |request, limit| Size {
        memory: Allotment::new(Bytes::mib(request), Bytes::mib(limit)),
        ..ROOMY.size
    };
    let cases = [
        (ROOMY, "safe", "peaked at 300Mi, clear of a limit of 2Gi"),
        (Workload { name: "young", hours: 12, ..ROOMY }, "early", "Confidence is 25%"),
        (Workload { name: "killed", killed: true, ..ROOMY }, "look", "OOM-killed at 256Mi"),
        (Workload { name: "reverted", reverted: true, ..ROOMY }, "look", "had 1 revert"),
        (Workload { name: "alone", unguarded: 1, ..ROOMY }, "look", "No agent watches 1 pod"),
        (Workload { name: "tight", size: with_memory(310, 320), ..ROOMY }, "look", "too near"),
        (Workload { name: "kept", ..ROOMY }, "safe", "set memory.allowDecrease"),
        (Workload { name: "odd", container: "<img src=x>", ..ROOMY }, "safe", "&lt;img src=x&gt;"),
    ];
    env.apply(&cases.each_ref().map(|case| case.0.document(&env.namespace)).concat());
    let page = env.headroom("report -o -").ok();

    for (workload, verdict, reason) in &cases {
        let mut rows =
            page.split("<details class=\"").filter_map(|rest| rest.split_once("</details>"));
        let (row, _) =
            rows.find(|row| row.0.contains(&format!("<b>{}</b>", workload.name))).unwrap();
        assert!(row.starts_with(verdict) && row.contains(reason), "{row}");
        assert_eq!(row.matches("<svg").count(), 2);
    }
    // Sixteen pods request a core each, and use a fifth of it.
    for expected in [
        "<b>16 cores</b>",
        "<b>12.8 cores</b>, or 80%",
        "3 of 8 workloads",
        "300Mi unreclaimable, 0 of needed cache, 0 of other cache",
        "Reverted after CPU throttling",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
    for outside in ["<img", "<script", "<link", "href=", "url(", "@import"] {
        assert!(!page.contains(outside), "{outside}");
    }
}
