//! `backtest`, on files as users have them.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};

use crate::test_env::{Ran, file, plugin};

const EXAMPLE: &str = include_str!("../../../examples/usage.csv");

fn run(usage: impl AsRef<[u8]>, options: &[&str]) -> Ran {
    Ran::of(plugin("backtest").arg(file(usage).path()).args(options))
}

fn backtest(usage: impl AsRef<[u8]>, options: &[&str]) -> Result<String, String> {
    let ran = run(usage, options);
    if ran.code == 0 { Ok(ran.stdout) } else { Err(ran.stderr) }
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
    let Ran { stdout, stderr, .. } = run(EXAMPLE, &[]);
    let printed = stderr + &stdout;
    assert!(printed.contains("samples over"), "{printed}");
    assert!(include_str!("../../../docs/getting-started.md").contains(&printed), "{printed}");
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
        ("time,pod,cpu,mem\n1,web,1,1Gi\nTotal,,1,1Gi", "or remove the row"),
        ("time,cpu,mem\n1,0,5,1Gi", "line 2 has 4 fields and the header has 3"),
        ("time,cpu,mem\n1,1", r#"line 2 ends before column "mem""#),
        ("time,cpu a,cpu b,mem\n1,1,1,1Gi", "choose one with --cpu-column"),
        ("time,cpu [%],mem\n1,1,1Gi", "--cpu-unit"),
        ("time,cpu,mem\n1,1,512", "--memory-unit"),
        ("time,cpu,mem\n1,250,1Gi", "--cpu-unit 1m or 1"),
        ("time,cpu,mem\n1,1,307200", "--memory-unit 1Mi, 1Ki or 1"),
        ("time,cpu,mem\n1,12%,1Gi", "is not an amount of CPU"),
        ("time,CPUUtilization,mem\n1,12,1Gi", "--cpu-unit"),
        ("time,cpu prod-m,mem\n1,1,1Gi", "may be a unit or a name"),
        ("time,cpu_seconds_total_usage,mem\n1,1,1Gi", "export its rate()"),
        ("time,rate(cpu_seconds[5m]) * 100,mem\n1,1,1Gi", "--cpu-unit"),
        ("time,cpu,memory_bytes / 1024\n1,1,1Gi", "--memory-unit"),
        ("time,cpu,mem_free,rss\n1,1,1Gi,1Gi", "--memory-column"),
        ("time,cpu,MemTotal\n1,1,1Gi", "--memory-column"),
        ("uptime,cpu,mem\n1,1,1Gi", "--time-column"),
        ("time;cpu [m];mem\n1;1,250;1Gi", "--decimal comma"),
        ("time;cpu;mem [KiB]\n1;1;204.800", "--decimal comma"),
        ("time,cpu,mem\n20260313120000,1,1Gi", "--time-format %Y%m%d%H%M%S or"),
        ("time,cpu,mem\n2026031312,1,1Gi", "--time-format %Y%m%d%H or"),
        ("time,cpu,mem\n1.77336E+12,1,1Gi", "rounded by a spreadsheet"),
        ("date,h,cpu,mem\n2026-03-13,0,1,1Gi\n2026-03-13,1,1,1Gi", "--time-column date"),
        ("time,cpu,mem\n1,1,1Gi\n2,1,1Gi\n3,1,1Gi\n600,1,1Gi", "--interval"),
        ("time,cpu,mem,note\n1,1,1Gi,\n2,1,1Gi,\"5\n3,1,1Gi,", "line 3 opens a quote"),
        ("time,cpu,mem,note\n1,1,1Gi,\"a\n2,1,1Gi,b\"\n3,1,1Gi,", "line 2 opens a quote"),
        ("TIME  CPU(cores)  MEMORY(bytes)\n1  5m  9Mi", "spaces do not part fields"),
        ("{\n  \"status\": \"success\"}", "it is JSON"),
        ("time,cpu,mem\n01/02/2026 10:00,1,1Gi", "could have the day or the month first"),
    ] {
        let error = backtest(file, &[]).unwrap_err();
        assert!(error.contains(message), "{file:?} gave {error}");
    }
}

#[test]
fn a_heading_gives_its_unit_and_the_names_in_it_give_none() {
    let expected = backtest(plain(), &["-o", "csv"]);
    let query = "sum(rate(container_cpu_usage_seconds_total{job=~\"limit-m\"}[5m]))";
    for (header, cells) in [
        ("sampleTime,cpuMillicores,memoryMiB", "250,1536"),
        ("TIME,CPUMILLICORE,MEMORY_KB", "250,1610612.736"),
        ("time,mCPU,Mem (Gi)", "250,1.5"),
        ("time,cpu_m,MemUsage", "250,1.5GiB"),
        ("time,CPU (m) auth-core,Memory team-b", "250,1610612736"),
        ("time,cpu_5m [m],memory in MiB", "250,1536"),
        ("time,CPU (5m avg),avg_over_time(memory[5m])", "0.25,1610612736"),
        ("time,prod-x vCPUs,memory {zone=\"eu-g\"}", "0.25,1610612736"),
        ("Time,CPU usage memory-updater,Memory usage cpu-timer", "0.25,1610612736"),
        ("time,cpu,cpu_unused,mem,memAvailable", "0.25,0.75,1536Mi,9Gi"),
        (&format!("Time,{query},{{__name__=\"node_memory_bytes\"}}"), "0.25,1610612736"),
        ("time,cpu,mem,note", "0.25,1536Mi,\"on two,\nlines\""),
    ] {
        let file = table(header, |d, h| format!("{},{cells}", unix(d, h)));
        assert_eq!(backtest(file, &["-o", "csv"]), expected, "{header}");
    }
}

#[test]
fn the_flag_that_a_refusal_names_settles_it() {
    type Row = fn(u64, u64) -> String;
    let cases: [(&str, Row, &str); 6] = [
        (
            "time,cpu,mem",
            |d, h| format!("202603{d}{h:02}00,0.25,1536Mi"),
            "--time-format %Y%m%d%H%M",
        ),
        (
            "date,hour,cpu,mem",
            |d, h| format!("2026-03-{d},{h:02}:00,0.25,1536Mi"),
            "--time-column date --time-column hour",
        ),
        ("time;cpu [m];mem [MiB]", |d, h| format!("{};250;1.536", unix(d, h)), "--decimal comma"),
        ("time,cpu %,mem", |d, h| format!("{},12.5%,1536Mi", unix(d, h)), "--cpu-unit 0.02"),
        (
            "time,container,cpu,mem",
            |d, h| format!("{0},web,0.25,1536Mi\n{0},worker,3,9Gi", unix(d, h)),
            "--only container=web",
        ),
        (
            "time,Pod name,cpu,mem",
            |d, h| {
                format!("{0},web-7d9f8b6c5-x2{d}q,0.25,1536Mi\n{0},web-proxy-0,3,9Gi", unix(d, h))
            },
            "--only 2=web",
        ),
    ];
    let expected = backtest(plain(), &[]);
    for (header, row, options) in cases {
        let (file, options) = (table(header, row), options.split(' ').collect::<Vec<_>>());
        let error = backtest(&file, &[]).unwrap_err();
        assert!(error.contains(options[0]), "{error}");
        assert_eq!(backtest(&file, &options), expected, "{options:?}");
    }
}

#[test]
fn rows_that_are_seconds_apart_are_sized_as_one_measurement() {
    let requests = |file: String, options: &[&str]| -> Vec<String> {
        let printed = backtest(file, &[&["-o", "csv"], options].concat()).unwrap();
        printed.lines().skip(1).map(|line| line.split_once(',').unwrap().1.into()).collect()
    };
    let twice: Vec<_> =
        requests(plain(), &[]).into_iter().flat_map(|row| [row.clone(), row]).collect();
    for (header, first, second, options) in [
        ("time,pod,cpu,mem", "web-0,0.1,1536Mi", "web-1,0.25,1Gi", &[][..]),
        ("time,pod,cpu,mem", "left,0.1,1536Mi", "right,0.25,1Gi", &["--only", "pod=*"]),
        ("time,cpu,mem", "0.25,", ",1536Mi", &[]),
        ("time,cpu,mem", "0.1,1536Mi", "0.25,1Gi", &["--interval", "1h"]),
    ] {
        let rows = |d, h| format!("{},{first}\n{},{second}", unix(d, h), unix(d, h) + 1 + h % 3);
        assert_eq!(requests(table(header, rows), options), twice, "{first}");
    }
}

#[test]
fn standard_error_says_what_was_read() {
    let file = table("pod,Time,CPU [m],Memory", |d, h| {
        format!("web-0,{0},250,1536Mi\nweb-1,{0},100,1Gi", unix(d, h))
    });
    assert_eq!(
        run(file, &["-o", "csv"]).stderr,
        r#"Time:   column "Time", from 2026-03-13T00:00:00Z to 2026-03-14T05:00:00Z, every 1h
CPU:    column "CPU [m]", in millicores, with a peak of 250m
Memory: column "Memory", in bytes where a cell has no unit, with a peak of 1536Mi
Series: up to 2 replicas at a time, sized for the busiest; "pod" is "web-0", "web-1"
"#
    );
}

#[test]
fn a_message_stays_short_whatever_the_file_holds() {
    let long = "x\u{1b}".repeat(5000);
    let containers = table("time,container,cpu,mem", |d, h| format!("1,{d}{h}{long},1,1Gi"));
    for file in [format!("{long},").repeat(50), format!("time,cpu,mem\n1,{long},1"), containers] {
        let error = backtest(file, &[]).unwrap_err();
        assert!(error.len() < 3500 && !error.contains('\u{1b}'), "{error}");
    }
}
