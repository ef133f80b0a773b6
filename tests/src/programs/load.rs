//! Load generators. They run on the host, offer a steady rate, and count what was served.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{IpAddr, TcpStream},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use headroom_testkit::Run;

use crate::{journal::PORT, node};

const CONNECTIONS: u32 = 2;
const PATIENCE: Duration = Duration::from_secs(10);

const LOOKUP: &str = "\\set id random(1, 3000)\nSELECT length(body) FROM notes WHERE id = :id;\n";
/// Six rows fill a page, so this reads twenty.
const RANGE: &str =
    "SELECT sum(abalance) FROM pgbench_accounts WHERE aid BETWEEN :id AND :id + 119;";

#[derive(Clone, Copy)]
pub(crate) enum Load {
    /// pgbench's own mix of reads and writes.
    Transactions,
    /// pgbench, reading all over this share of a table of 130Mi.
    Ranges { percent: u32 },
    /// pgbench, reading single rows.
    Lookups,
    /// Redis keys that expire.
    Writes { bytes: usize, seconds: u32 },
    /// HTTP. Every other request is for a name that was never asked for, and does not exist.
    FilesAndMisses { files: u64 },
    /// HTTP. It goes through the files in turn, and asks for each twice.
    Stream { files: u64 },
}

impl Load {
    /// Gives a server that has just started what the load needs.
    pub(super) fn prepare(self, address: IpAddr) -> Result<()> {
        let fill = match self {
            Self::Transactions => "--fillfactor=100",
            Self::Ranges { .. } => "--fillfactor=10",
            _ => return Ok(()),
        };
        pgbench(address, &["--initialize", "--unlogged-tables", fill], "").map(drop)
    }

    /// Returns how many requests were answered. `earlier` numbers the first of them.
    pub(super) fn offer(
        self,
        address: IpAddr,
        rate: u32,
        span: Duration,
        earlier: u64,
    ) -> Result<u64> {
        let (script, text) = match self {
            Self::Transactions => ("--builtin=tpcb-like", String::new()),
            Self::Ranges { percent } => {
                ("--file=-", format!("\\set id random(1, {})\n{RANGE}\n", percent * 1000 - 120))
            }
            Self::Lookups => ("--file=-", LOOKUP.into()),
            _ => return Ok(self.offer_requests(address, rate, span, earlier)),
        };
        // With the same seed, servers that are compared are offered the same arrivals.
        let options = format!(
            "{script} --no-vacuum --client={CONNECTIONS} --rate={rate} --time={} --random-seed={earlier}",
            span.as_secs()
        );
        let report = pgbench(address, &options.split(' ').collect::<Vec<_>>(), &text)?;
        let count = report.lines().find_map(|line| line.split_once("actually processed: "));
        Ok(count.context("pgbench did not say how many it processed")?.1.parse()?)
    }

    fn offer_requests(self, address: IpAddr, rate: u32, span: Duration, earlier: u64) -> u64 {
        let start = Instant::now();
        let client = move |first: u32| {
            let mut served = 0;
            // A connection that fails has served what it has.
            let mut converse = || {
                let stream = TcpStream::connect_timeout(&(address, PORT).into(), PATIENCE)?;
                stream.set_read_timeout(Some(PATIENCE))?;
                stream.set_nodelay(true)?;
                let mut stream = BufReader::new(stream);
                for number in (first..).step_by(CONNECTIONS as usize) {
                    let due = Duration::from_secs(number.into()) / rate;
                    if due.max(start.elapsed()) >= span {
                        break;
                    }
                    thread::sleep(due.saturating_sub(start.elapsed()));
                    self.ask(&mut stream, earlier + u64::from(number))?;
                    served += 1;
                }
                anyhow::Ok(())
            };
            converse().ok();
            served
        };
        thread::scope(|scope| {
            let clients: Vec<_> =
                (0..CONNECTIONS).map(|first| scope.spawn(move || client(first))).collect();
            clients.into_iter().filter_map(|client| client.join().ok()).sum()
        })
    }

    fn ask(self, stream: &mut BufReader<TcpStream>, number: u64) -> Result<()> {
        match self {
            Self::Writes { bytes, seconds } => {
                let command = format!("SETEX {number} {seconds} {}\r\n", "x".repeat(bytes));
                stream.get_mut().write_all(command.as_bytes())?;
                let reply = line(stream)?;
                ensure!(reply == "+OK", "Redis says {reply}");
                Ok(())
            }
            Self::FilesAndMisses { .. } if number % 2 == 1 => {
                get(stream, &format!("{number:0>240}"), "404")
            }
            Self::FilesAndMisses { files } | Self::Stream { files } => {
                get(stream, &(1 + number / 2 % files).to_string(), "200")
            }
            Self::Transactions | Self::Ranges { .. } | Self::Lookups => {
                anyhow::bail!("that is pgbench's")
            }
        }
    }
}

fn get(stream: &mut BufReader<TcpStream>, path: &str, expected: &str) -> Result<()> {
    stream.get_mut().write_all(format!("GET /{path} HTTP/1.1\r\nHost: app\r\n\r\n").as_bytes())?;
    let status = line(stream)?;
    ensure!(status.split(' ').nth(1) == Some(expected), "the answer is {status}");
    let mut length = 0;
    while let Some((name, value)) = line(stream)?.split_once(": ") {
        if name.eq_ignore_ascii_case("content-length") {
            length = value.parse()?;
        }
    }
    ensure!(io::copy(&mut stream.take(length), &mut io::sink())? == length, "the body is cut off");
    Ok(())
}

fn line(stream: &mut impl BufRead) -> Result<String> {
    let mut line = String::new();
    ensure!(stream.read_line(&mut line)? > 0, "the server hung up");
    Ok(line.trim_end().into())
}

fn pgbench(address: IpAddr, options: &[&str], script: &str) -> Result<String> {
    let server = format!(
        "host={address} port={PORT} dbname=postgres user=app password=app connect_timeout=30"
    );
    node::xtask()?.args(["pgbench", "--"]).args(options).arg(server).feed(script.as_bytes())
}
