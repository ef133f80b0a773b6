//! `--watch`.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use headroom_sizing::outcome::Activity;
use serde_json::json;

use crate::{
    fixtures::{Fixture, rows},
    test_env::TestEnv,
};

pub(crate) struct Watch {
    child: Child,
    lines: Receiver<String>,
}

impl Watch {
    pub(crate) fn start(env: &TestEnv, arguments: &str) -> Self {
        let mut child = env.command(arguments).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    pub(crate) fn next(&self) -> String {
        rows(&self.lines.recv_timeout(Duration::from_mins(2)).unwrap()).concat()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

/// Changes arrive in order, so a row for the unseen one would come before the row that is awaited.
#[test]
#[ignore = "needs an API server"]
fn a_row_is_printed_only_when_what_it_shows_has_changed() {
    let env = TestEnv::new();
    let mut api = Fixture::new(&env, "api", "");
    env.apply(&api.documents());
    let (status, advice) =
        (Watch::start(&env, "status -w"), Watch::start(&env, "recommendations -w"));
    let row = |state| format!("deployment/api|api|Recommend|{state}|0/2|400m -> 100m|128Mi|-");
    assert!(status.next().starts_with("WORKLOAD") && advice.next().starts_with("WORKLOAD"));
    assert_eq!(status.next(), row("Recommending"));
    assert!(advice.next().ends_with("|80%"));

    api.advice[0]["confidencePercent"] = json!(81);
    env.apply(&api.sizing().to_string());
    assert!(advice.next().ends_with("|81%"));
    env.kubectl(&["annotate", "workloadsizing/deployment-api", "example.com/heartbeat=1"]);

    for (activity, state) in
        [(Activity::NoPods, "NoPods"), (Activity::Recommending, "Recommending")]
    {
        api.status.activity = activity;
        env.apply(&api.sizing().to_string());
        assert_eq!(status.next(), row(state));
    }
    env.apply(&Fixture::new(&env, "new", "").sizing().to_string());
    assert!(advice.next().starts_with("deployment/new|"));
}
