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
    seed::{Seed, rows},
    stage::Stage,
};

struct Watch {
    child: Child,
    lines: Receiver<String>,
}

impl Watch {
    fn start(stage: &Stage, arguments: &str) -> Self {
        let mut child = stage.command(arguments).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            stdout.lines().map_while(Result::ok).try_for_each(|it| sender.send(it))
        });
        Self { child, lines }
    }

    fn next(&self) -> String {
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
    let stage = Stage::new();
    let mut api = Seed::new(&stage, "api", "");
    stage.apply(&api.documents());
    let (status, advice) =
        (Watch::start(&stage, "status -w"), Watch::start(&stage, "recommendations -w"));
    let row = |state| format!("deployment/api|api|Recommend|{state}|0/2|400m -> 100m|128Mi|-");
    assert!(status.next().starts_with("WORKLOAD") && advice.next().starts_with("WORKLOAD"));
    assert_eq!(status.next(), row("Recommending"));
    assert!(advice.next().ends_with("|80%"));

    api.advice[0]["confidencePercent"] = json!(81);
    stage.apply(&api.sizing().to_string());
    assert!(advice.next().ends_with("|81%"));
    stage.kubectl(&["annotate", "workloadsizing/deployment-api", "example.com/heartbeat=1"]);

    for (activity, state) in
        [(Activity::NoPods, "NoPods"), (Activity::Recommending, "Recommending")]
    {
        api.status.activity = activity;
        stage.apply(&api.sizing().to_string());
        assert_eq!(status.next(), row(state));
    }
    stage.apply(&Seed::new(&stage, "new", "").sizing().to_string());
    assert!(advice.next().starts_with("deployment/new|"));
}
