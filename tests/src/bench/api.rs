//! The API server with no kubectl to start for each request, which would be timed along with it.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    process::{Child, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::kubectl::Kubectl;

/// One namespace's pods, through `kubectl proxy` on the lab's loopback.
pub(super) struct Pods {
    proxy: Child,
    address: SocketAddr,
    path: String,
}

impl Pods {
    pub(super) fn of(kubectl: &Kubectl) -> Result<Self> {
        let mut proxy =
            kubectl.command().args(["proxy", "--port=0"]).stdout(Stdio::piped()).spawn()?;
        let mut greeting = String::new();
        BufReader::new(proxy.stdout.as_mut().context("kubectl has no output")?)
            .read_line(&mut greeting)?;
        let address = greeting.split_whitespace().last().and_then(|word| word.parse().ok());
        let address = address.with_context(|| format!("kubectl proxy says {greeting:?}"))?;
        Ok(Self {
            proxy,
            address,
            path: format!("/api/v1/namespaces/{}/pods", kubectl.namespace()),
        })
    }

    pub(super) fn resize(&self, pod: &str, patch: &Value) -> Result<()> {
        self.patch(&format!("{pod}/resize"), patch)
    }

    pub(super) fn patch(&self, pod: &str, patch: &Value) -> Result<()> {
        let mut answer = self.request("PATCH", &format!("/{pod}"), &patch.to_string())?;
        Ok(answer.read_to_end(&mut Vec::new()).map(drop)?)
    }

    /// Each state of each pod, and when it arrived.
    pub(super) fn watch(&self) -> Result<Receiver<(Instant, Value)>> {
        // With no version it would wait for the newest, which an old etcd never announces.
        let answer = self.request("GET", "?watch=true&resourceVersion=0", "")?;
        let lines = answer.lines().map_while(Result::ok);
        let (sender, states) = mpsc::channel();
        thread::spawn(move || {
            let stamped = lines.filter_map(|line| {
                let arrived = Instant::now();
                Some((arrived, serde_json::from_str::<Value>(&line).ok()?["object"].take()))
            });
            stamped.map(|state| sender.send(state)).any(|sent| sent.is_err())
        });
        Ok(states)
    }

    /// Returns the body. In HTTP/1.0 it comes without chunks.
    fn request(&self, method: &str, suffix: &str, body: &str) -> Result<BufReader<TcpStream>> {
        let request = format!(
            "{method} {}{suffix} HTTP/1.0\r\nHost: localhost\r\n\
             Content-Type: application/strategic-merge-patch+json\r\n\
             Content-Length: {}\r\n\r\n{body}",
            self.path,
            body.len()
        );
        let mut stream = TcpStream::connect(self.address)?;
        stream.write_all(request.as_bytes())?;
        let mut answer = BufReader::new(stream);
        let lines = answer.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let is_ok = head.first().is_some_and(|status| status.ends_with("200 OK"));
        ensure!(is_ok, "{method} {}{suffix} got {head:?}", self.path);
        Ok(answer)
    }
}

impl Drop for Pods {
    fn drop(&mut self) {
        // This fails only if it has ended already.
        self.proxy.kill().and_then(|()| self.proxy.wait()).ok();
    }
}
