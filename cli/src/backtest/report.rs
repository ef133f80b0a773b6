//! What a replay came to.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    time::Duration,
};

use headroom_model::{Amount, Bytes, Millicores, Timestamp};

use super::{plot, replay::Row};

const DAY: Duration = Duration::from_hours(24);
/// Until then, the figures say more about the starting size than about Headroom.
const WARM_UP: Duration = Duration::from_hours(48);

/// One resource at one time.
#[derive(Clone, Copy)]
pub(super) struct Point<A> {
    pub(super) at: Timestamp,
    pub(super) used: A,
    pub(super) request: A,
}

pub(crate) fn csv(rows: &[Row], out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "timestamp,cpu_request_cores,memory_request_bytes")?;
    rows.iter().try_for_each(|Row { sample, size }| {
        let seconds = sample.at.unix_millis() as f64 / 1000.0;
        let cores = size.cpu.request.unwrap_or_default().cores();
        writeln!(out, "{seconds},{cores},{}", size.memory.request.unwrap_or_default().get())
    })
}

pub(crate) fn summary(rows: &[Row], out: &mut impl Write) -> io::Result<()> {
    let [Row { sample: first, .. }, .., Row { sample: last, size }] = rows else { return Ok(()) };
    let warm = first.at + WARM_UP;
    let (from, note) = if last.at >= warm + DAY {
        (warm, "The figures leave out the first two days, in which Headroom learns.")
    } else {
        (first.at, "With under three days of usage, the figures include Headroom's learning.")
    };
    let days = |from| last.at.since(from).div_duration_f64(DAY);
    writeln!(out, "{} samples over {:.1} days. {note}\n", rows.len(), days(first.at))?;

    let cpu: Vec<Point<Millicores>> = points(rows, |row| row.sample.cpu);
    let memory: Vec<Point<Bytes>> = points(rows, |row| row.sample.memory);
    writeln!(out, "          slack   samples short   days short   last request")?;
    figures(&cpu, from, size.cpu.request.unwrap_or_default(), out)?;
    figures(&memory, from, size.memory.request.unwrap_or_default(), out)?;
    let changes = rows.windows(2).filter(|pair| pair[0].size != pair[1].size);
    let resizes = changes.filter(|pair| pair[1].sample.at >= from).count();
    writeln!(out, "\nResizes: {resizes}, or {:.1} a day.", resizes as f64 / days(from))?;
    plot::draw(&cpu, out)?;
    plot::draw(&memory, out)?;
    writeln!(out, "\n{}", plot::LEGEND)
}

fn points<A: Amount>(rows: &[Row], used: fn(&Row) -> Option<A>) -> Vec<Point<A>> {
    let point = |row: &Row| {
        Some(Point { at: row.sample.at, used: used(row)?, request: A::of(&row.size).request? })
    };
    rows.iter().filter_map(point).collect()
}

fn figures<A: Amount>(
    points: &[Point<A>],
    from: Timestamp,
    last_request: A,
    out: &mut impl Write,
) -> io::Result<()> {
    let points = &points[points.partition_point(|point| point.at < from)..];
    let short = || points.iter().filter(|point| point.used > point.request);
    let day = |point: &Point<A>| point.at.since(from).as_secs() / DAY.as_secs();
    let unused: A = points.iter().map(|point| point.request - point.used).sum();
    let requested: A = points.iter().map(|point| point.request).sum();
    let days = format!(
        "{} of {}",
        short().map(day).collect::<BTreeSet<_>>().len(),
        points.iter().map(day).collect::<BTreeSet<_>>().len()
    );
    let slack = percent(unused.get(), requested.get());
    let samples = percent(short().count() as u64, points.len() as u64);
    writeln!(out, "{:<7}{slack:>8}{samples:>16}{days:>13}{last_request:>15}", A::RESOURCE)
}

fn percent(part: u64, whole: u64) -> String {
    match whole {
        0 => "-".to_owned(),
        _ => format!("{:.1}%", 100.0 * part as f64 / whole as f64),
    }
}
