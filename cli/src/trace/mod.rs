//! Reads one container's usage from a table, as dashboards and spreadsheets export it.

mod amounts;
mod table;
mod text;
mod times;

use std::{io::Read, time::Duration};

use anyhow::{Result, ensure};
use headroom_model::{Bytes, Millicores, Timestamp};

use amounts::Decimal;
use table::Table;

/// What a file may leave open.
#[derive(Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub(crate) struct Hints {
    /// The column of times, by heading or by number from 1
    #[arg(long, value_name = "COLUMN")]
    time_column: Option<String>,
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
}

/// At least two samples, in order of time. Those with the same time are replicas.
#[derive(Debug)]
pub(crate) struct Trace {
    pub(crate) samples: Vec<Sample>,
    /// The usual time between samples. Each stands for this long, and a longer gap is unknown.
    pub(crate) interval: Duration,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) at: Timestamp,
    pub(crate) cpu: Option<Millicores>,
    pub(crate) memory: Option<Bytes>,
}

impl Trace {
    pub(crate) fn read(source: impl Read, hints: &Hints) -> Result<Self> {
        let Table { time, cpu, memory } = Table::parse(&text::decode(source)?, hints)?;
        let decimal = hints.decimal.map_or_else(|| Decimal::of(&[&cpu, &memory]), Ok)?;
        let times = times::parse(&time, hints.time_format.as_deref())?;
        let cpu = amounts::parse(&cpu, decimal, hints.cpu_unit)?;
        let memory = amounts::parse(&memory, decimal, hints.memory_unit)?;

        let rows = times.into_iter().zip(cpu).zip(memory);
        let mut samples: Vec<_> =
            rows.map(|((at, cpu), memory)| Sample { at, cpu, memory }).collect();
        samples.sort_by_key(|sample| sample.at);
        let gaps = samples.windows(2).map(|pair| pair[1].at.since(pair[0].at));
        let mut gaps: Vec<_> = gaps.filter(|gap| !gap.is_zero()).collect();
        ensure!(!gaps.is_empty(), "it has usage for only one point in time; export a longer span");
        gaps.sort_unstable();
        Ok(Self { samples, interval: gaps[(gaps.len() - 1) / 2] })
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

    fn first_cpu(heading: &str, cell: &str, hints: &Hints) -> Result<Option<Millicores>> {
        let file = format!("time,{heading},mem\n1700000000,{cell},1Gi\n1700000060,{cell},1Gi");
        Ok(Trace::read(file.as_bytes(), hints)?.samples[0].cpu)
    }

    #[test]
    fn a_window_in_a_heading_is_no_unit() {
        for (heading, cpu) in [("CPU (5m avg)", 2000), ("cpu_rate5m", 2000), ("cpu_5m [m]", 2)] {
            assert_eq!(first_cpu(heading, "2", &Hints::default()).unwrap(), Some(Millicores(cpu)));
        }
    }

    #[test]
    fn a_percent_sign_is_read_only_with_a_unit() {
        let hints = Hints { cpu_unit: Some(20.0), ..Hints::default() };
        assert_eq!(first_cpu("cpu [%]", "12%", &hints).unwrap(), Some(Millicores(240)));
        assert!(first_cpu("cpu", "12%", &Hints::default()).is_err());
    }

    proptest! {
        #[test]
        fn any_table_gives_an_error_or_samples_in_order_and_no_more_than_it_has_rows(
            rows in vec([cell(TIME), cell(AMOUNT), cell(AMOUNT)], 0..5),
            separator in "[,;\t|]",
        ) {
            let header = ["time", "cpu_cores", "memory_bytes"].join(&separator);
            let file = rows.iter().fold(header, |file, row| file + "\n" + &row.join(&separator));
            if let Ok(Trace { samples, interval }) = Trace::read(file.as_bytes(), &Hints::default()) {
                prop_assert!((2..=rows.len()).contains(&samples.len()) && !interval.is_zero());
                prop_assert!(samples.is_sorted_by_key(|sample| sample.at));
            }
        }
    }
}
