//! An HTTP service in which every request costs the same CPU time.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::TcpStream,
    thread,
    time::Duration,
};

use anyhow::Result;
use nix::time::{ClockId, clock_gettime};

use crate::remote;

const WORKERS: usize = 4;

pub(crate) fn run(cost: Duration) -> Result<()> {
    let listener = remote::listen()?;
    thread::scope(|scope| {
        for _ in 0..WORKERS {
            scope.spawn(|| {
                for client in listener.incoming().flatten() {
                    // A client that has given up is no reason to stop serving.
                    respond(&client, cost).ok();
                }
            });
        }
    });
    Ok(())
}

fn respond(mut client: &TcpStream, cost: Duration) -> io::Result<()> {
    for header in BufReader::new(client).lines() {
        if header?.is_empty() {
            break;
        }
    }
    let used = || clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID).map(Duration::from);
    let done = used()? + cost;
    while used()? < done {}
    client.write_all(b"HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n")
}
