//! Draws `top`.

use headroom_model::{Amount, Bytes, Ratio};
use itertools::Itertools;
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize},
    text::{Line, Text},
    widgets::{Block, Borders, Paragraph, Row, Table},
};

use super::escaped;
use crate::view::live::{ContainerRow, EventRow, Gauge, LiveState, SortOrder, Watched};

const KEPT_EVENTS: usize = 100;
const BAR: u16 = 10;
const BRAKE: &str = "BRAKE";

struct Column {
    title: &'static str,
    width: u16,
    /// The narrowest terminal that has room for it.
    from: u16,
    text: fn(&ContainerRow) -> String,
}

const COLUMNS: [Column; 13] = [
    Column { title: "CPU", width: 7, from: 0, text: |row| used(row.cpu, row.coarse) },
    Column { title: "REQ/LIMIT", width: 11, from: 0, text: |row| row.cpu.size.to_string() },
    Column { title: "", width: BAR, from: 150, text: |row| bar(row.cpu) },
    Column { title: "THROT", width: 5, from: 0, text: |row| percent(row.throttled) },
    Column { title: "WAIT", width: 4, from: 0, text: |row| percent(row.waiting) },
    Column { title: "MEMORY", width: 8, from: 0, text: |row| used(row.memory, row.coarse) },
    Column { title: "REQ/LIMIT", width: 13, from: 0, text: |row| row.memory.size.to_string() },
    Column { title: "", width: BAR, from: 150, text: |row| bar(row.memory) },
    Column { title: "NEEDED", width: 7, from: 100, text: |row| cache(row.needed_cache) },
    Column { title: "CACHE", width: 7, from: 100, text: |row| cache(row.other_cache) },
    Column { title: "STALL", width: 5, from: 0, text: |row| percent(row.stalled) },
    Column { title: BRAKE, width: 7, from: 0, text: |row| row.brake.unwrap_or("-").into() },
    Column { title: "HARM", width: 18, from: 120, text: |row| row.episodes.join(",") },
];

#[derive(Default)]
pub(crate) struct Screen {
    pub(crate) order: SortOrder,
    /// The first row that is shown.
    pub(crate) scroll: usize,
    /// How many rows there was room for.
    pub(crate) page: usize,
    context: String,
    /// `None` is every namespace.
    namespace: Option<String>,
    /// Oldest first.
    events: Vec<EventRow>,
}

impl Screen {
    pub(crate) fn new(context: String, namespace: Option<String>) -> Self {
        Self { context, namespace, ..Self::default() }
    }

    pub(crate) fn add(&mut self, entry: EventRow) {
        self.events.insert(self.events.partition_point(|event| event.time <= entry.time), entry);
        self.events.drain(..self.events.len().saturating_sub(KEPT_EVENTS));
    }

    pub(crate) fn draw(&mut self, frame: &mut Frame, state: &LiveState) {
        let (area, rows) = (frame.area(), state.rows(self.order));
        let mut gaps = state.gaps();
        if rows.iter().any(|row| row.coarse && row.cpu.used.is_some()) {
            gaps.push("~ is from the metrics API, and up to a minute old".into());
        }
        let gaps: Vec<_> = gaps.iter().flat_map(|gap| wrap(&escaped(gap), area.width)).collect();
        let gap_height = u16::try_from(gaps.len()).unwrap_or(u16::MAX).min(area.height / 4);
        let [title, notes, table, events, keys] = Layout::vertical([
            Constraint::Length(1),
            Constraint::Length(gap_height),
            Constraint::Fill(2),
            Constraint::Fill(1),
            Constraint::Length(1),
        ])
        .areas(area);

        frame.render_widget(Line::from(self.title(state, rows.len())).bold(), title);
        frame.render_widget(Text::from_iter(gaps).yellow(), notes);
        if rows.is_empty() {
            let listed = state.has_listed(Watched::Pods);
            let text = if listed { "No pod runs here. Try -n or -A." } else { "Listing pods..." };
            frame.render_widget(text, table);
        } else {
            self.draw_table(frame, table, &rows);
        }
        self.draw_events(frame, events);
        let order = format!("{:?}", self.order).to_lowercase();
        frame.render_widget(format!("q quit   s sort (by {order})   arrows scroll").dim(), keys);
    }

    fn title(&self, state: &LiveState, containers: usize) -> String {
        let live = state.agents.values().filter(|agent| agent.state == Some(Ok(()))).count();
        let namespace = self.namespace.as_deref().unwrap_or("all namespaces");
        let context = escaped(&self.context);
        format!(
            "{namespace}   containers: {containers}   agents: {live}/{}   {context}",
            state.agents.len()
        )
    }

    fn draw_table(&mut self, frame: &mut Frame, area: Rect, rows: &[ContainerRow]) {
        self.page = usize::from(area.height.saturating_sub(1));
        self.scroll = self.scroll.min(rows.len().saturating_sub(self.page));
        // Most clusters have no brake, and names need the room.
        let has_brakes = rows.iter().any(|row| row.brake.is_some());
        let is_shown =
            |column: &&Column| area.width >= column.from && (has_brakes || column.title != BRAKE);
        let columns: Vec<_> = COLUMNS.iter().filter(is_shown).collect();
        let names =
            rows.iter().map(|row| self.name(&row.namespace, &row.pod, Some(&row.container)));
        let names: Vec<_> = names.skip(self.scroll).take(self.page).collect();
        let room = area.width.saturating_sub(columns.iter().map(|column| column.width + 1).sum());
        let longest = names.iter().map(String::len).max().unwrap_or_default().max(24);
        let room = room.min(u16::try_from(longest).unwrap_or(room));

        let lines = rows.iter().skip(self.scroll).zip(&names).map(|(row, name)| {
            let cells = columns.iter().map(|column| escaped(&(column.text)(row)).into_owned());
            let style =
                if row.episodes.is_empty() { Style::new() } else { Style::new().red().bold() };
            Row::new([shorten(name, room.into())].into_iter().chain(cells)).style(style)
        });
        let header = ["POD/CONTAINER"].into_iter().chain(columns.iter().map(|column| column.title));
        let widths = [room].into_iter().chain(columns.iter().map(|column| column.width));
        frame.render_widget(Table::new(lines, widths).header(Row::new(header).reversed()), area);
    }

    fn draw_events(&self, frame: &mut Frame, area: Rect) {
        let lines = self.events.iter().rev().take(area.height.into()).map(|event| {
            let name = self.name(&event.namespace, &event.pod, event.container.as_deref());
            let text = format!(
                "{} {:<15} {name}  {}",
                event.time.strftime("%T"),
                event.kind,
                event.message
            );
            let style = if event.warning { Style::new().yellow() } else { Style::new() };
            Line::styled(escaped(&text).into_owned(), style)
        });
        let block = Block::new().borders(Borders::TOP).title("Events, newest first (UTC) ");
        frame.render_widget(Paragraph::new(lines.collect::<Text>()).block(block), area);
    }

    fn name(&self, namespace: &str, pod: &str, container: Option<&str>) -> String {
        let parts = [self.namespace.is_none().then_some(namespace), Some(pod), container];
        parts.into_iter().flatten().join("/")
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

/// Draws usage on a scale that ends at the limit, with a mark at the request.
fn bar<A: Amount>(Gauge { used, size }: Gauge<A>) -> String {
    let Some((used, end)) = used.zip(size.limit.or(size.request.max(used))) else {
        return String::new();
    };
    let cells =
        |amount: A| (amount.get() as f64 / end.get().max(1) as f64 * f64::from(BAR)).round() as u16;
    let request = size.request.map(|request| cells(request).clamp(1, BAR) - 1);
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
    let name: Vec<_> = escaped(name).chars().collect();
    if name.len() <= room {
        return name.into_iter().collect();
    }
    let (head, tail) = (room.saturating_sub(1) / 2, room / 2);
    name[..head].iter().chain(&['…']).chain(&name[name.len() - tail..]).collect()
}

/// Wraps text at spaces. ratatui would do so too late, since the layout needs the number of lines.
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

#[cfg(test)]
mod tests;
