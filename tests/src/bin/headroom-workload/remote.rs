//! Just enough HTTP to be steered through the API server's pod proxy. Unlike `kubectl exec`, that
//! starts no process in the cgroup that is being measured.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use headroom_tests::journal::{Fact, PORT};

use crate::{Workload, grow::grow};

pub(crate) fn listen() -> io::Result<TcpListener> {
    let addresses: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, PORT).into(), (Ipv4Addr::UNSPECIFIED, PORT).into()];
    TcpListener::bind(&addresses[..])
}

pub(crate) fn serve(listener: &TcpListener, workload: &'static Workload) {
    for client in listener.incoming().flatten() {
        thread::spawn(move || respond(&client, workload));
    }
}

fn respond(mut client: &TcpStream, workload: &'static Workload) -> io::Result<()> {
    let mut request = BufReader::new(client);
    let mut line = String::new();
    request.read_line(&mut line)?;
    let (status, body) = match answer(&line, workload) {
        Ok(body) => ("200 OK", body),
        Err(error) => ("400 Bad Request", format!("{error:#}")),
    };
    let head = format!("HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
    client.write_all((head + &body).as_bytes())?;
    client.shutdown(Shutdown::Write)?;
    // Closing with the request unread would reset the connection, and could lose the answer.
    io::copy(&mut request, &mut io::sink()).map(drop)
}

fn answer(request: &str, workload: &'static Workload) -> Result<String> {
    match request.split([' ', '/', '?']).collect::<Vec<_>>()[..] {
        ["GET", "", "journal", ..] => {}
        ["GET", "", "ready", ..] => {
            workload.journal.lock().latest(|fact| fact == Fact::Ready).context("not yet")?;
        }
        ["POST", "", "ready", ..] => workload.note(Fact::Ready),
        ["POST", "", "burn", cpu, ..] => workload.burn(cpu.parse()?),
        ["POST", "", "hold", memory, ..] => {
            let memory = memory.parse()?;
            thread::spawn(move || workload.hold(memory));
        }
        ["POST", "", "worker", memory, ..] => {
            let memory = memory.parse()?;
            thread::spawn(move || workload.run_worker(memory));
        }
        ["POST", "", "grow", memory, threads, seconds, ..] => {
            let (memory, threads, seconds) = (memory.parse()?, threads.parse()?, seconds.parse()?);
            workload.note(Fact::Growing);
            thread::spawn(move || {
                grow(memory, threads, Duration::from_secs(seconds));
                workload.note(Fact::Grown);
            });
        }
        _ => bail!(
            "ask for GET /journal or /ready, or POST /ready, /burn/CPU, /hold/MEMORY, /worker/MEMORY or /grow/MEMORY/THREADS/SECONDS"
        ),
    }
    Ok(serde_json::to_string(&*workload.journal.lock())?)
}
