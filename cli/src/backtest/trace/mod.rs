//! Reads one container's usage from a table, as dashboards and spreadsheets export it.

mod amounts;
mod columns;
mod decimal;
mod excerpt;
mod heading;
mod rounds;
mod series;
mod table;
mod text;
mod times;
mod units;

use std::{io::Read, time::Duration};

use anyhow::Result;
use headroom_model::{Bytes, Millicores, Timestamp};

use decimal::Decimal;
use series::{Only, Series};
use table::Table;

/// What a file may leave open.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub struct Hints {
    /// The column of times, by heading or by number from 1; repeat it to join a date and a clock
    #[arg(long, value_name = "COLUMN")]
    time_column: Vec<String>,
    /// The column of CPU usage
    #[arg(long, value_name = "COLUMN")]
    cpu_column: Option<String>,
    /// The column of memory usage
    #[arg(long, value_name = "COLUMN")]
    memory_column: Option<String>,
    /// What a plain 1 in the CPU column stands for, such as 1m, or 0.04 for percent of four cores
    #[arg(long, value_name = "AMOUNT", value_parser = amounts::unit::<Millicores>)]
    cpu_unit: Option<f64>,
    /// What a plain 1 in the memory column stands for, such as 1Ki
    #[arg(long, value_name = "AMOUNT", value_parser = amounts::unit::<Bytes>)]
    memory_unit: Option<f64>,
    /// How times are written, as for strptime: '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The decimal mark, when the numbers do not show it
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// Read only such rows, as in container=app, or pod=api for that workload's pods; it can be
    /// repeated
    #[arg(long, value_name = "COLUMN=VALUE")]
    only: Vec<Only>,
    /// How often each replica was measured, when the times do not show it
    #[arg(long, value_name = "DURATION", value_parser = rounds::given_interval)]
    interval: Option<Duration>,
}

#[derive(Debug)]
pub struct Trace {
    /// At least two, in order of time.
    pub samples: Vec<Sample>,
    /// The usual time between rounds. Each stands for this long, and a longer gap is unknown.
    pub interval: Duration,
    /// Which columns, units, span and series were read, for the user to check.
    pub account: String,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub at: Timestamp,
    /// When the round began in which it and the other replicas were measured.
    pub round: Timestamp,
    /// Counted from 0.
    replica: usize,
    pub cpu: Option<Millicores>,
    pub memory: Option<Bytes>,
}

impl Trace {
    pub fn read(source: impl Read, hints: &Hints) -> Result<Self> {
        let mut table = Table::parse(&text::decode(source)?, hints)?;
        let chosen = hints.only.iter().map(|only| only.apply(&mut table));
        let chosen: Vec<_> = chosen.collect::<Result<_>>()?;

        let time = table.column(&table.columns.time);
        let times = times::parse(&time, hints.time_format.as_deref())?;
        // After the times, so that a row of totals is not taken for another container.
        let series = Series::of(&table, &chosen)?;
        let [cpu, memory] =
            [table.columns.cpu, table.columns.memory].map(|index| table.column(&[index]));
        let read = |decimal| {
            let cpu = amounts::parse(&cpu, decimal, hints.cpu_unit)?;
            Ok((cpu, amounts::parse(&memory, decimal, hints.memory_unit)?))
        };
        let (cpu, memory) =
            hints.decimal.map_or_else(|| Decimal::settle(&[&cpu, &memory], read), read)?;

        let rows = times.into_iter().zip(&series.replicas).zip(cpu.values).zip(memory.values);
        let mut samples: Vec<_> = rows
            .map(|(((at, &replica), cpu), memory)| Sample { at, round: at, replica, cpu, memory })
            .collect();
        samples.sort_by_key(|sample| sample.at);
        let interval = rounds::assign(&mut samples, hints.interval)?;

        let account = format!(
            "Time:   column {}, {}\nCPU:    {}\nMemory: {}\nSeries: {}",
            time.heading,
            rounds::span(&samples, interval),
            cpu.account,
            memory.account,
            series.account(&samples),
        );
        Ok(Self { samples, interval, account })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    const TIME: &str =
        r"17[0-9]{8}|17[0-9]{11}|2026-0[1-9]-1[0-9][T ]0[0-9]:00(:00)?(Z|\+0[0-9]:00)?";
    const AMOUNT: &str = r"[0-9]{1,3}(\.[0-9]{1,2})?(m|Mi| ?GiB)?|NaN|";
    const ODD: &str = r#"[-+0-9.,:;/eET%"\t ]{0,30}|\PC{0,8}"#;

    fn cell(usual: &'static str) -> impl Strategy<Value = String> {
        prop_oneof![9 => usual, 1 => ODD]
    }

    proptest! {
        #[test]
        fn any_table_gives_an_error_or_samples_in_order_and_no_more_than_it_has_rows(
            rows in vec([cell(TIME), cell(AMOUNT), cell(AMOUNT)], 0..5),
            separator in "[,;\t|]",
        ) {
            let header = ["time", "cpu_cores", "memory_bytes"].join(&separator);
            let file = rows.iter().fold(header, |file, row| file + "\n" + &row.join(&separator));
            if let Ok(Trace { samples, interval, .. }) = Trace::read(file.as_bytes(), &Hints::default()) {
                prop_assert!((2..=rows.len()).contains(&samples.len()) && !interval.is_zero());
                prop_assert!(samples.is_sorted_by_key(|sample| sample.at));
            }
        }
    }
}
