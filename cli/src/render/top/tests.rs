//! The live state and the screen, fed with what the API server and agents say.

use kube::runtime::watcher;
use ratatui::{Terminal, backend::TestBackend};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Screen;
use crate::{
    problem::Problem,
    view::live::{LiveState, PodSummary, SortOrder, Update},
};

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn pod(name: &str, node: &str) -> PodSummary {
    let resources = json!({
        "requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "128Mi"},
    });
    read(json!({
        "metadata": {"name": name, "namespace": "shop", "uid": format!("uid-{name}")},
        "spec": {"nodeName": node, "containers": [{"name": "app", "resources": resources}]},
        "status": {"containerStatuses": [{"name": "app", "containerID": format!("cri://id-{name}")}]},
    }))
}

fn list(state: &mut LiveState, pods: &[(&str, &str)]) {
    let items = pods.iter().map(|(name, node)| watcher::Event::InitApply(pod(name, node)));
    for event in [watcher::Event::Init].into_iter().chain(items).chain([watcher::Event::InitDone]) {
        state.take(Update::Pod(Box::new(event)));
    }
}

fn harm(pod: &str, kind: &str, time: &str) -> Update {
    Update::Harm(read(json!({
        "time": format!("2027-01-15T08:00:{time}Z"), "kind": kind, "added_later": [],
        "pod_uid": format!("uid-{pod}"), "container_id": format!("id-{pod}"),
        "evidence": {"stalled": 0.6, "usage_millicores": 200},
    })))
}

/// `web` is throttled, under a limit that the kernel has raised already.
fn busy() -> (LiveState, Screen) {
    let (mut state, mut screen) =
        (LiveState::new(20, false), Screen::new("prod".into(), Some("shop".into())));
    list(&mut state, &[("api", "n1"), ("web", "n1")]);
    state.take(Update::Connection("n1".into(), Ok(())));
    let numbers = json!([
        {"container_id": "id-api", "cpu_millicores": 20, "working_set_bytes": 100 << 20},
        {"container_id": "id-web", "cpu_millicores": 400, "working_set_bytes": 90 << 20,
         "unreclaimable_bytes": 32 << 20, "needed_cache_bytes": 50 << 20, "other_cache_bytes": 8 << 20,
         "throttled": 0.6, "cpu_waiting": 0.0, "memory_stalled": 0.02, "episodes": ["throttled"],
         "limits": {"container": {"cpu_millicores": 400, "memory_bytes": "max"}}, "added_later": 1},
        {"container_id": "id-of-another-tenant", "cpu_millicores": 999},
    ]);
    state.take(Update::Numbers("n1".into(), read(numbers)));
    screen.add(state.take(harm("web", "throttled", "01")).unwrap());
    (state, screen)
}

fn drawn(screen: &mut Screen, state: &LiveState, width: u16, height: u16) -> Vec<String> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| screen.draw(frame, state)).unwrap();
    let cells = terminal.backend().buffer().content.chunks(width.max(1).into());
    let text = cells.map(|row| row.iter().map(ratatui::buffer::Cell::symbol).collect::<String>());
    text.map(|line| line.trim_end().into()).collect()
}

#[test]
fn eighty_columns_hold_every_number_with_the_harmed_container_first() {
    let (state, mut screen) = busy();
    let expected = [
        "shop   containers: 2   agents: 1/1   prod",
        "POD/CONTAINER        CPU     REQ/LIMIT   THROT WAIT MEMORY   REQ/LIMIT     STALL",
        "web/app              400m    100m/400m   60%   0%   32Mi     64Mi/128Mi    2%",
        "api/app              20m     100m/200m   -     -    100Mi    64Mi/128Mi    -",
        "",
        "Events, newest first (UTC) ─────────────────────────────────────────────────────",
        "08:00:01 throttled       web/app  stalled 60%, usage 200m",
        "q quit   s sort (by harm)   arrows scroll",
    ];
    assert_eq!(drawn(&mut screen, &state, 80, 8), expected);
}

#[test]
fn a_wide_terminal_adds_bars_and_cache_and_any_size_can_be_drawn() {
    let (state, mut screen) = busy();
    let web = &drawn(&mut screen, &state, 150, 8)[2];
    assert!(
        web.contains("━━╋━━━━━━━") && web.contains("━━━·┼·····") && web.ends_with("throttled"),
        "{web}"
    );

    assert!(web.contains("50Mi    8Mi     2%"), "{web}");

    (screen.order, screen.scroll) = (SortOrder::Memory, 1000);
    assert!(drawn(&mut screen, &state, 80, 8)[2].starts_with("api/app"));
    for (width, height) in [(0, 0), (1, 1), (20, 3), (61, 5), (500, 2)] {
        assert_eq!(drawn(&mut screen, &state, width, height).len(), usize::from(height));
    }
}

#[test]
fn the_brake_is_shown_at_any_width_once_an_agent_has_one() {
    let (mut state, mut screen) = busy();
    let numbers = json!([
        {"container_id": "id-api", "brake": "armed"},
        {"container_id": "id-web", "brake": "holding", "episodes": ["memory_held"]},
    ]);
    state.take(Update::Numbers("n1".into(), read(numbers)));
    let lines = drawn(&mut screen, &state, 80, 8);
    let rows = [("POD", "BRAKE"), ("web/app", "holding"), ("api/app", "armed")];
    for (line, (start, end)) in lines[1..].iter().zip(rows) {
        assert!(line.starts_with(start) && line.ends_with(end), "{line}");
    }
}

#[test]
fn a_lost_agent_takes_its_numbers_with_it_and_the_metrics_api_stands_in() {
    let (mut state, mut screen) = busy();
    let refusal = Problem { code: Some(403), ..Problem::without_fix("it takes pods/portforward") };
    state.take(Update::Connection("n1".into(), Err(refusal)));
    let usage = json!({
        "metadata": {"name": "web", "namespace": "shop"},
        "containers": [{"name": "app", "usage": {"cpu": "150000000n", "memory": "30720Ki"}}],
    });
    state.take(Update::Metrics(vec![read(usage)]));
    let text = drawn(&mut screen, &state, 80, 24).join("\n");
    for part in ["pods/portforward", "~150m   100m/200m   -", "~30Mi", "api/app              -  "] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
    assert!(!state.has_failed(), "a missing right is no failure");
}

#[test]
fn an_event_is_given_once_and_only_for_a_listed_pod() {
    let (mut state, _) = busy();
    list(&mut state, &[("web", "n1")]);
    assert_eq!(state.take(harm("web", "throttled", "01.001")), None);
    assert_eq!(state.take(harm("api", "throttled", "02")), None);
    assert!(state.take(harm("web", "throttled", "09")).is_some());
}

#[test]
fn a_kind_from_a_later_agent_is_shown_and_cannot_steer_the_terminal() {
    let (mut state, mut screen) = busy();
    screen.add(state.take(harm("web", "new\x1b[2J", "05")).unwrap());
    assert_eq!(
        drawn(&mut screen, &state, 80, 8)[6],
        r"08:00:05 new\u{1b}[2J         web/app  stalled 60%, usage 200m"
    );
}

#[test]
fn only_so_many_nodes_are_followed_and_a_freed_place_is_filled() {
    let mut state = LiveState::new(1, false);
    list(&mut state, &[("a", "n1"), ("b", "n2"), ("c", "n2")]);
    assert!(state.agents.keys().eq(["n2"]) && state.gaps()[0].contains("1 of 2 nodes"));
    list(&mut state, &[("a", "n1")]);
    assert!(state.agents.keys().eq(["n1"]) && state.gaps().is_empty());
}
