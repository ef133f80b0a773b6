//! The built plugin, on files as users have them.

#![cfg(test)]

use std::{io::Write, process::Command};

use flate2::{Compression, write::GzEncoder};

const EXAMPLE: &str = include_str!("../../examples/usage.csv");

fn backtest(file: impl AsRef<[u8]>, options: &[&str]) -> Result<String, String> {
    let mut input = tempfile::NamedTempFile::new().unwrap();
    input.write_all(file.as_ref()).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubectl-headroom"));
    let output = command.arg("backtest").arg(input.path()).args(options).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

/// Thirty hours at `250m` and `1536Mi`, from 13 March 2026, each row written from day and hour.
fn table(header: &str, row: impl Fn(u64, u64) -> String) -> String {
    let rows = (0..30).map(|hour| row(13 + hour / 24, hour % 24));
    [header.to_owned()].into_iter().chain(rows).collect::<Vec<_>>().join("\n")
}

fn unix(day: u64, hour: u64) -> u64 {
    1_772_323_200 + ((day - 1) * 24 + hour) * 3600
}

fn plain() -> String {
    table("timestamp,cpu_cores,memory_bytes", |d, h| format!("{},0.25,1610612736", unix(d, h)))
}

#[test]
fn the_manual_shows_what_the_example_prints() {
    let printed = backtest(EXAMPLE, &[]).unwrap();
    assert!(include_str!("../../docs/backtest.md").contains(&printed), "{printed}");
}

#[test]
fn a_request_depends_only_on_earlier_rows() {
    let calm = backtest(plain(), &["-o", "csv"]).unwrap();
    let time = unix(13, 20);
    let spiked = plain().replace(&format!("{time},0.25,1610612736"), &format!("{time},0.25,9Gi"));
    let spiked = backtest(spiked, &["-o", "csv"]).unwrap();
    assert_eq!(calm.lines().count(), 31);
    let first_change = calm.lines().zip(spiked.lines()).position(|(calm, spiked)| calm != spiked);
    assert_eq!(first_change, Some(22));
}

#[test]
fn every_way_of_writing_a_table_gives_the_same_result() {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(plain().as_bytes()).unwrap();
    let utf16 = format!("\u{feff}{}", plain().replace(',', "\t").replace('\n', "\r\n"));
    let texts = [
        table("Usage, March\n\n\"Time\",\"CPU\",\"Memory\"", |d, h| {
            format!("{}000,250m,1.5 GiB\n", unix(d, h))
        }),
        table("sep=;\nDate;CPU;Memory", |d, h| format!("{d}.03.2026 {h}:00;0,25;1.610.612.736")),
        table("Memory [MiB]|CPU (millicores)|time", |d, h| {
            format!("1536|250|2026-03-{d} {h:02}:00")
        }),
        table("time,cpu limit,cpu,mem", |d, h| {
            format!("3/{d}/2026 {h}:00,4,.25,\"1,610,612,736\"")
        }),
        table("time,cpu,mem", |d, h| format!("2026-03-{d}T{h:02}:30:00+00:30,2.5e-1,1536Mi")),
        table("time,cpu,mem", |d, h| {
            format!("{},0.25,1536Mi", unix(14, 5) + unix(13, 0) - unix(d, h))
        }),
        table("time,cpu,mem", |d, h| {
            format!("{:.8},0.25,1536Mi", unix(d, h) as f64 / 86400.0 + 25569.0)
        }),
    ];
    let binary =
        [gzip.finish().unwrap(), utf16.encode_utf16().flat_map(u16::to_le_bytes).collect()];
    let expected = backtest(plain(), &["-o", "csv"]).unwrap();
    for file in texts.map(String::into_bytes).into_iter().chain(binary) {
        let shown = String::from_utf8_lossy(&file);
        assert_eq!(backtest(&file, &["-o", "csv"]).as_ref(), Ok(&expected), "{shown}");
    }
}

#[test]
fn options_settle_what_a_file_leaves_open() {
    let file = table("when,load %,rss", |d, h| format!("{h}h {d}-3-2026,6.25,1572864"));
    let options = [
        ["--time-column", "when"],
        ["--time-format", "%Hh %d-%m-%Y"],
        ["--cpu-column", "Load %"],
        ["--cpu-unit", "0.04"],
        ["--memory-column", "3"],
        ["--memory-unit", "1Ki"],
    ];
    assert_eq!(backtest(file, options.as_flattened()).unwrap(), backtest(plain(), &[]).unwrap());
}

#[test]
fn a_missing_value_is_not_zero() {
    let file = table("time,cpu,mem", |d, h| {
        format!("{},{},1Gi", unix(d, h), if (d, h) < (13, 2) { "0.25" } else { "NaN" })
    });
    let printed = backtest(file, &["-o", "csv", "--cpu-request", "2"]).unwrap();
    assert!(printed.lines().skip(1).all(|row| row.contains(",2,")), "{printed}");
}

#[test]
fn what_cannot_be_read_is_named_with_its_line_and_the_fix() {
    for (file, message) in [
        ("", "begin it with the line timestamp,cpu_cores,memory_bytes"),
        ("time,cpu,mem", "no rows under the header on line 1"),
        ("time,cpu,mem\n1,1,1Gi", "only one point in time"),
        ("time,cpu,mem\n1,1,1Gi\n\n\n2,lots,1Gi", r#"line 5, column "cpu": "lots" is not"#),
        ("time,cpu,mem\n1,-1,1Gi", r#"line 2, column "cpu": "-1" is negative"#),
        ("time,cpu,mem\n1,1,1Gi\nsoon,1,1Gi", r#"line 3, column "time": "soon" is not a time"#),
        ("time,cpu,mem\n1,0,5,1Gi", "line 2 has 4 fields and the header has 3"),
        ("time,cpu,mem\n1,1", r#"line 2 ends before column "mem""#),
        ("time,cpu a,cpu b,mem\n1,1,1,1Gi", "choose one with --cpu-column"),
        ("time,cpu [%],mem\n1,1,1Gi", "--cpu-unit"),
        ("time,cpu,mem\n1,1,512", "--memory-unit"),
        ("time;cpu;mem\n1;1,250;1Gi", "--decimal comma"),
        ("time,cpu,mem\n01/02/2026 10:00,1,1Gi", "could have the day or the month first"),
    ] {
        let error = backtest(file, &[]).unwrap_err();
        assert!(error.contains(message), "{file:?} gave {error}");
    }
}
