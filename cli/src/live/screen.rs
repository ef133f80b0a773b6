//! Draws `top`.

use headroom_model::{Amount, Bytes, Ratio};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize},
    text::{Line, Text},
    widgets::{Block, Borders, Paragraph, Row, Table},
};

use super::{
    board::{Board, Watched},
    entry::Entry,
    reading::{Gauge, Order, Reading},
};
use crate::output::harmless;

const KEPT_EVENTS: usize = 100;
const BAR: u16 = 10;
const BRAKE: &str = "BRAKE";

struct Column {
    title: &'static str,
    width: u16,
    /// The narrowest terminal that has room for it.
    from: u16,
    text: fn(&Reading) -> String,
}

const COLUMNS: [Column; 13] = [
    Column { title: "CPU", width: 7, from: 0, text: |it| used(it.cpu, it.coarse) },
    Column { title: "REQ/LIMIT", width: 11, from: 0, text: |it| it.cpu.size.to_string() },
    Column { title: "", width: BAR, from: 150, text: |it| bar(it.cpu) },
    Column { title: "THROT", width: 5, from: 0, text: |it| percent(it.throttled) },
    Column { title: "WAIT", width: 4, from: 0, text: |it| percent(it.waiting) },
    Column { title: "MEMORY", width: 8, from: 0, text: |it| used(it.memory, it.coarse) },
    Column { title: "REQ/LIMIT", width: 13, from: 0, text: |it| it.memory.size.to_string() },
    Column { title: "", width: BAR, from: 150, text: |it| bar(it.memory) },
    Column { title: "NEEDED", width: 7, from: 100, text: |it| cache(it.needed_cache) },
    Column { title: "CACHE", width: 7, from: 100, text: |it| cache(it.other_cache) },
    Column { title: "STALL", width: 5, from: 0, text: |it| percent(it.stalled) },
    Column { title: BRAKE, width: 7, from: 0, text: |it| it.brake.unwrap_or("-").into() },
    Column { title: "HARM", width: 18, from: 120, text: |it| it.episodes.join(",") },
];

#[derive(Default)]
pub(super) struct Screen {
    pub(super) order: Order,
    /// The first row that is shown.
    pub(super) scroll: usize,
    /// How many rows there was room for.
    pub(super) page: usize,
    context: String,
    /// `None` is every namespace.
    namespace: Option<String>,
    /// Oldest first.
    events: Vec<Entry>,
}

impl Screen {
    pub(super) fn new(context: String, namespace: Option<String>) -> Self {
        Self { context, namespace, ..Self::default() }
    }

    pub(super) fn add(&mut self, entry: Entry) {
        self.events.insert(self.events.partition_point(|it| it.time <= entry.time), entry);
        self.events.drain(..self.events.len().saturating_sub(KEPT_EVENTS));
    }

    pub(super) fn draw(&mut self, frame: &mut Frame, board: &Board) {
        let (area, readings) = (frame.area(), board.readings(self.order));
        let mut gaps = board.gaps();
        if readings.iter().any(|it| it.coarse && it.cpu.used.is_some()) {
            gaps.push("~ is from the metrics API, and up to a minute old".into());
        }
        let gaps: Vec<_> = gaps.iter().flat_map(|gap| wrap(&harmless(gap), area.width)).collect();
        let gap_height = u16::try_from(gaps.len()).unwrap_or(u16::MAX).min(area.height / 4);
        let [title, notes, table, events, keys] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(gap_height),
            Constraint::Fill(2),
            Constraint::Fill(1),
            Constraint::Length(1),
        ])
        .areas(area);

        frame.render_widget(Line::from(self.title(board, readings.len())).bold(), title);
        frame.render_widget(Text::from_iter(gaps).yellow(), notes);
        if readings.is_empty() {
            let listed = board.has_listed(Watched::Pods);
            let text = if listed { "No pod runs here. Try -n or -A." } else { "Listing pods..." };
            frame.render_widget(text, table);
        } else {
            self.draw_table(frame, table, &readings);
        }
        self.draw_events(frame, events);
        let order = format!("{:?}", self.order).to_lowercase();
        frame.render_widget(format!("q quit   s sort (by {order})   arrows scroll").dim(), keys);
    }

    fn title(&self, board: &Board, containers: usize) -> String {
        let live = board.links.values().filter(|it| it.state == Some(Ok(()))).count();
        let namespace = self.namespace.as_deref().unwrap_or("all namespaces");
        let context = harmless(&self.context);
        format!(
            "{namespace}   containers: {containers}   agents: {live}/{}   {context}",
            board.links.len()
        )
    }

    fn draw_table(&mut self, frame: &mut Frame, area: Rect, readings: &[Reading]) {
        self.page = usize::from(area.height.saturating_sub(1));
        self.scroll = self.scroll.min(readings.len().saturating_sub(self.page));
        // Most clusters have no brake, and names need the room.
        let has_brakes = readings.iter().any(|it| it.brake.is_some());
        let is_shown = |it: &&Column| area.width >= it.from && (has_brakes || it.title != BRAKE);
        let columns: Vec<_> = COLUMNS.iter().filter(is_shown).collect();
        let names = readings
            .iter()
            .map(|it| self.name(&it.pod.namespace, &it.pod.name, Some(it.container)));
        let names: Vec<_> = names.skip(self.scroll).take(self.page).collect();
        let room = area.width.saturating_sub(columns.iter().map(|it| it.width + 1).sum());
        let longest = names.iter().map(String::len).max().unwrap_or_default().max(24);
        let room = room.min(u16::try_from(longest).unwrap_or(room));

        let rows = readings.iter().skip(self.scroll).zip(&names).map(|(reading, name)| {
            let cells = columns.iter().map(|it| harmless(&(it.text)(reading)).into_owned());
            let style =
                if reading.episodes.is_empty() { Style::new() } else { Style::new().red().bold() };
            Row::new([shorten(name, room.into())].into_iter().chain(cells)).style(style)
        });
        let header = ["POD/CONTAINER"].into_iter().chain(columns.iter().map(|it| it.title));
        let widths = [room].into_iter().chain(columns.iter().map(|it| it.width));
        frame.render_widget(Table::new(rows, widths).header(Row::new(header).reversed()), area);
    }

    fn draw_events(&self, frame: &mut Frame, area: Rect) {
        let lines = self.events.iter().rev().take(area.height.into()).map(|it| {
            let name = self.name(&it.namespace, &it.pod, it.container.as_deref());
            let text = format!("{} {:<15} {name}  {}", it.time.strftime("%T"), it.kind, it.message);
            let style = if it.warning { Style::new().yellow() } else { Style::new() };
            Line::styled(harmless(&text).into_owned(), style)
        });
        let block = Block::new().borders(Borders::TOP).title("Events, newest first (UTC) ");
        frame.render_widget(Paragraph::new(lines.collect::<Text>()).block(block), area);
    }

    fn name(&self, namespace: &str, pod: &str, container: Option<&str>) -> String {
        let parts = [self.namespace.is_none().then_some(namespace), Some(pod), container];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }
}

fn used<A: Amount>(gauge: Gauge<A>, coarse: bool) -> String {
    gauge.used.map_or("-".into(), |used| format!("{}{used}", if coarse { "~" } else { "" }))
}

fn cache(amount: Option<Bytes>) -> String {
    amount.map_or("-".into(), |amount| amount.approximate().to_string())
}

fn percent(share: Option<Ratio>) -> String {
    share.map_or("-".into(), |share| format!("{:.0}%", share.fraction() * 100.0))
}

/// Usage on a scale that ends at the limit, with a mark at the request.
fn bar<A: Amount>(Gauge { used, size }: Gauge<A>) -> String {
    let Some((used, end)) = used.zip(size.limit.or(size.request.max(used))) else {
        return String::new();
    };
    let cells =
        |amount: A| (amount.get() as f64 / end.get().max(1) as f64 * f64::from(BAR)).round() as u16;
    let request = size.request.map(|it| cells(it).clamp(1, BAR) - 1);
    let cell = |index| match index < cells(used) {
        true if request == Some(index) => '╋',
        false if request == Some(index) => '┼',
        true => '━',
        false => '·',
    };
    (0..BAR).map(cell).collect()
}

/// Cuts the middle, since pods of one workload differ only at the end.
fn shorten(name: &str, room: usize) -> String {
    let name: Vec<_> = harmless(name).chars().collect();
    if name.len() <= room {
        return name.into_iter().collect();
    }
    let (head, tail) = (room.saturating_sub(1) / 2, room / 2);
    name[..head].iter().chain(&['…']).chain(&name[name.len() - tail..]).collect()
}

/// Done here, because the layout needs the number of lines.
fn wrap(text: &str, width: u16) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < width.into()) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines
}
