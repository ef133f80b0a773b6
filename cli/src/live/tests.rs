//! The board and the screen, fed with what the API server and agents say.

use kube::runtime::watcher;
use ratatui::{Terminal, backend::TestBackend};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    board::{Board, Update},
    reading::Order,
    screen::Screen,
};
use crate::agent::LinkError;

fn read<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

fn pod(name: &str, node: &str) -> k8s_openapi::api::core::v1::Pod {
    let resources = json!({
        "requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "200m", "memory": "128Mi"},
    });
    read(json!({
        "metadata": {"name": name, "namespace": "shop", "uid": format!("uid-{name}")},
        "spec": {"nodeName": node, "containers": [{"name": "app", "resources": resources}]},
        "status": {"containerStatuses": [{"name": "app", "containerID": format!("cri://id-{name}")}]},
    }))
}

fn list(board: &mut Board, pods: &[(&str, &str)]) {
    let items = pods.iter().map(|(name, node)| watcher::Event::InitApply(pod(name, node)));
    for event in [watcher::Event::Init].into_iter().chain(items).chain([watcher::Event::InitDone]) {
        board.take(Update::Pod(Box::new(event)));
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
fn busy() -> (Board, Screen) {
    let (mut board, mut screen) =
        (Board::new(20, false), Screen::new("prod".into(), Some("shop".into())));
    list(&mut board, &[("api", "n1"), ("web", "n1")]);
    board.take(Update::Link("n1".into(), Ok(())));
    let numbers = json!([
        {"container_id": "id-api", "cpu_millicores": 20, "working_set_bytes": 100 << 20},
        {"container_id": "id-web", "cpu_millicores": 400, "working_set_bytes": 90 << 20,
         "unreclaimable_bytes": 32 << 20, "needed_cache_bytes": 50 << 20, "other_cache_bytes": 8 << 20,
         "throttled": 0.6, "cpu_waiting": 0.0, "memory_stalled": 0.02, "episodes": ["throttled"],
         "limits": {"container": {"cpu_millicores": 400, "memory_bytes": "max"}}, "added_later": 1},
        {"container_id": "id-of-another-tenant", "cpu_millicores": 999},
    ]);
    board.take(Update::Numbers("n1".into(), read(numbers)));
    screen.add(board.take(harm("web", "throttled", "01")).unwrap());
    (board, screen)
}

fn drawn(screen: &mut Screen, board: &Board, width: u16, height: u16) -> Vec<String> {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| screen.draw(frame, board)).unwrap();
    let cells = terminal.backend().buffer().content.chunks(width.max(1).into());
    let text = cells.map(|row| row.iter().map(ratatui::buffer::Cell::symbol).collect::<String>());
    text.map(|line| line.trim_end().into()).collect()
}

#[test]
fn eighty_columns_hold_every_number_with_the_harmed_container_first() {
    let (board, mut screen) = busy();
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
    assert_eq!(drawn(&mut screen, &board, 80, 8), expected);
}

#[test]
fn a_wide_terminal_adds_bars_and_cache_and_any_size_can_be_drawn() {
    let (board, mut screen) = busy();
    let web = &drawn(&mut screen, &board, 150, 8)[2];
    assert!(
        web.contains("━━╋━━━━━━━") && web.contains("━━━·┼·····") && web.ends_with("throttled"),
        "{web}"
    );

    assert!(web.contains("50Mi    8Mi     2%"), "{web}");

    (screen.order, screen.scroll) = (Order::Memory, 1000);
    assert!(drawn(&mut screen, &board, 80, 8)[2].starts_with("api/app"));
    for (width, height) in [(0, 0), (1, 1), (20, 3), (61, 5), (500, 2)] {
        assert_eq!(drawn(&mut screen, &board, width, height).len(), usize::from(height));
    }
}

#[test]
fn the_brake_is_shown_at_any_width_once_an_agent_has_one() {
    let (mut board, mut screen) = busy();
    let numbers = json!([
        {"container_id": "id-api", "brake": "armed"},
        {"container_id": "id-web", "brake": "holding", "episodes": ["memory_held"]},
    ]);
    board.take(Update::Numbers("n1".into(), read(numbers)));
    let lines = drawn(&mut screen, &board, 80, 8);
    let rows = [("POD", "BRAKE"), ("web/app", "holding"), ("api/app", "armed")];
    for (line, (start, end)) in lines[1..].iter().zip(rows) {
        assert!(line.starts_with(start) && line.ends_with(end), "{line}");
    }
}

#[test]
fn a_lost_agent_takes_its_numbers_with_it_and_the_metrics_api_stands_in() {
    let (mut board, mut screen) = busy();
    board.take(Update::Link("n1".into(), Err(LinkError::Forbidden("headroom-system".into()))));
    let usage = json!({
        "metadata": {"name": "web", "namespace": "shop"},
        "containers": [{"name": "app", "usage": {"cpu": "150000000n", "memory": "30720Ki"}}],
    });
    board.take(Update::Metrics(vec![read(usage)]));
    let text = drawn(&mut screen, &board, 80, 24).join("\n");
    for part in ["pods/portforward", "~150m   100m/200m   -", "~30Mi", "api/app              -  "] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
    assert!(!board.has_failed(), "a missing right is no failure");
}

#[test]
fn an_event_is_given_once_and_only_for_a_listed_pod() {
    let (mut board, _) = busy();
    list(&mut board, &[("web", "n1")]);
    assert_eq!(board.take(harm("web", "throttled", "01.001")), None);
    assert_eq!(board.take(harm("api", "throttled", "02")), None);
    assert!(board.take(harm("web", "throttled", "09")).is_some());
}

#[test]
fn a_kind_from_a_later_agent_is_shown_and_cannot_steer_the_terminal() {
    let (mut board, mut screen) = busy();
    screen.add(board.take(harm("web", "new\x1b[2J", "05")).unwrap());
    assert_eq!(
        drawn(&mut screen, &board, 80, 8)[6],
        r"08:00:05 new\u{1b}[2J         web/app  stalled 60%, usage 200m"
    );
}

#[test]
fn only_so_many_nodes_are_followed_and_a_freed_place_is_filled() {
    let mut board = Board::new(1, false);
    list(&mut board, &[("a", "n1"), ("b", "n2"), ("c", "n2")]);
    assert!(board.links.keys().eq(["n2"]) && board.gaps()[0].contains("1 of 2 nodes"));
    list(&mut board, &[("a", "n1")]);
    assert!(board.links.keys().eq(["n1"]) && board.gaps().is_empty());
}
