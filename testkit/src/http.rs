//! Plain HTTP on loopback: the programs' health and debug ports, and servers for tests.

use std::{io, net::SocketAddr, time::Duration};

use axum::Router;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    time::timeout,
};

use crate::wait::eventually;

/// Listens on a free port.
pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Serves `routes` for as long as the runtime lives.
pub async fn serve(routes: Router) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, routes).into_future());
    address
}

/// Sends a GET in HTTP/1.0, whose response has no chunks and ends with the connection.
pub async fn request(address: SocketAddr, path: &str) -> io::Result<TcpStream> {
    let mut socket = TcpStream::connect(address).await?;
    socket.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    Ok(socket)
}

/// Sends a request as it is given, and returns the whole response. `head` ends in no line break.
pub async fn exchange(address: SocketAddr, head: &str, body: &[u8]) -> String {
    let head = format!("{head}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
    let (mut socket, mut response) = (TcpStream::connect(address).await.unwrap(), String::new());
    socket.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
    socket.read_to_string(&mut response).await.unwrap();
    response
}

/// Returns the whole response, or `None` if the server is down or frozen.
pub async fn response(address: SocketAddr, path: &str) -> Option<String> {
    let mut response = String::new();
    let fetch = async { request(address, path).await?.read_to_string(&mut response).await };
    timeout(Duration::from_secs(10), fetch).await.ok()?.ok()?;
    Some(response)
}

/// Returns the body of a 200 response.
pub async fn get(address: SocketAddr, path: &str) -> Option<String> {
    let response = response(address, path).await?;
    let (head, body) = response.split_once("\r\n\r\n")?;
    head.starts_with("HTTP/1.0 200").then(|| body.to_owned())
}

pub async fn get_json(address: SocketAddr, path: &str) -> Option<Value> {
    serde_json::from_str(&get(address, path).await?).ok()
}

pub async fn until_ready(health: SocketAddr) {
    eventually("readiness", async || get(health, "/readyz").await).await;
}

/// Returns the sum of the series that begin with `prefix`.
pub async fn metric(health: SocketAddr, prefix: &str) -> f64 {
    sum_series(&eventually("metrics", async || get(health, "/metrics").await).await, prefix)
}

pub fn sum_series(page: &str, prefix: &str) -> f64 {
    let series = page.lines().filter(|line| line.starts_with(prefix));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
