//! How often usage was measured, and which samples were measured together.
//!
//! Replicas are scraped seconds apart, and CPU and memory may come from queries of their own. So
//! the time from one row to the next says little, and that within one series counts.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result};
use headroom_model::Resource;
use jiff::SignedDuration;

use super::Sample;
use crate::problem::{Problem, require};

const DAY: Duration = Duration::from_hours(24);

/// Sets the round of each sample, and gives the interval. `samples` are in order of time.
pub(super) fn assign(samples: &mut [Sample], given: Option<Duration>) -> Result<Duration> {
    let own_gaps = gaps_within_series(samples);
    let are_days =
        samples.iter().all(|sample| sample.at.unix_millis().is_multiple_of(DAY.as_secs() * 1000));
    require!(
        given.is_some() || !are_days || !own_gaps.contains(&Duration::ZERO),
        "several rows have the same date and no time of day",
        "join the date and the hour, as in --time-column date --time-column hour, or pass \
             --interval 24h if they are replicas"
    );

    let gaps: Vec<_> = samples.windows(2).map(|pair| pair[1].at.since(pair[0].at)).collect();
    let between_rows = median(gaps.clone())
        .context(Problem::new("it has usage for only one point in time", "export a longer span"))?;
    let interval = given.or_else(|| median(own_gaps)).unwrap_or(between_rows);
    let known: Duration = gaps.iter().map(|&gap| gap.min(interval)).sum();
    let apart = shown(interval);
    require!(
        given.is_some() || known >= gaps.iter().sum::<Duration>() / 4,
        "its rows are mostly {apart} apart, which leaves most of its span unknown",
        "if rows that close are replicas, say how often each was measured, as in --interval 5m; \
         else pass --interval '{apart}'"
    );

    if interval != between_rows || samples.iter().any(|sample| sample.replica > 0) {
        // The next round may come a little early.
        let longest = interval.mul_f64(0.9);
        for index in 1..samples.len() {
            let round = samples[index - 1].round;
            if samples[index].at.since(round) < longest {
                samples[index].round = round;
            }
        }
    }
    Ok(interval)
}

/// The gaps within each series, which is one resource of one replica.
fn gaps_within_series(samples: &[Sample]) -> Vec<Duration> {
    let (mut latest, mut gaps) = (BTreeMap::new(), Vec::new());
    for sample in samples {
        let resources =
            [sample.cpu.map(|_| Resource::Cpu), sample.memory.map(|_| Resource::Memory)];
        for resource in resources.into_iter().flatten() {
            let previous = latest.insert((sample.replica, resource), sample.at);
            gaps.extend(previous.map(|previous| sample.at.since(previous)));
        }
    }
    gaps
}

/// The median of the gaps that are not zero.
fn median(mut gaps: Vec<Duration>) -> Option<Duration> {
    gaps.retain(|gap| !gap.is_zero());
    let middle = gaps.len().checked_sub(1)? / 2;
    Some(*gaps.select_nth_unstable(middle).1)
}

/// Reads `--interval`.
pub(super) fn given_interval(text: &str) -> Result<Duration, &'static str> {
    let interval = text.parse::<SignedDuration>().ok().and_then(|span| span.try_into().ok());
    let interval = interval.filter(|span| (Duration::from_millis(1)..=DAY).contains(span));
    interval.ok_or("write a duration such as 30s or 5m, up to 24h")
}

pub(super) fn span(samples: &[Sample], interval: Duration) -> String {
    let [first, last] = [samples.first(), samples.last()]
        .map(|sample| jiff::Timestamp::from(sample.map(|sample| sample.at).unwrap_or_default()));
    format!("from {first} to {last}, every {}", shown(interval))
}

fn shown(interval: Duration) -> String {
    format!("{:#}", SignedDuration::try_from(interval).unwrap_or(SignedDuration::MAX))
}
