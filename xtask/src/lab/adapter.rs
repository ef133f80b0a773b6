//! Serves pod metrics to the API server, in the place of a metrics-server.

use std::{
    env, fs,
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::Arc,
    thread,
};

use anyhow::{Context, Result};
use headroom_testkit::Run;
use rustls::{
    ServerConfig, ServerConnection, StreamOwned,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};

use super::{Lab, metrics::GROUP_VERSION, pki::Authority};

const PORT: u16 = 4443;
const SERVICE: &str = "metrics";
const NAMESPACE: &str = "kube-system";
/// The certificate and its key.
const IDENTITY: &str = "metrics.pem";
const ADDRESS: &str = "metrics.address";

impl Lab {
    pub(super) fn start_adapter(&self, authority: &Authority) -> Result<()> {
        let identity = authority.server_identity(&format!("{SERVICE}.{NAMESPACE}.svc"))?;
        fs::write(self.directory.join(IDENTITY), identity)?;
        fs::write(
            self.directory.join(ADDRESS),
            SocketAddr::new(authority.api_server.ip(), PORT).to_string(),
        )?;
        self.start("metrics", self.command(env::current_exe()?).args(["lab", "serve-metrics"]))?;
        let objects = registration(authority).to_string();
        self.command("kubectl").args(["create", "--filename=-"]).feed(objects.as_bytes())?;
        self.wait_for("metrics", "the metrics API", || {
            let discovery = format!("--raw=/apis/{GROUP_VERSION}");
            self.command("kubectl").args(["get", &discovery]).read().map(drop)
        })
    }

    #[expect(deprecated, reason = "the lab needs no post-quantum key exchange")]
    pub(super) fn serve_metrics(&self) -> Result<()> {
        let identity = fs::read(self.directory.join(IDENTITY))?;
        let tls = Arc::new(
            ServerConfig::builder_with_provider(ring::default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(
                    vec![CertificateDer::from_pem_slice(&identity)?],
                    PrivateKeyDer::from_pem_slice(&identity)?,
                )?,
        );
        let listener = self
            .network
            .within(|| Ok(TcpListener::bind(fs::read_to_string(self.directory.join(ADDRESS))?)?))?;
        for socket in listener.incoming() {
            let client = StreamOwned::new(ServerConnection::new(tls.clone())?, socket?);
            let lab = self.clone();
            thread::spawn(move || lab.respond(client).inspect_err(|error| eprintln!("{error:#}")));
        }
        Ok(())
    }

    fn respond(&self, mut client: StreamOwned<ServerConnection, TcpStream>) -> Result<()> {
        let lines = BufReader::new(&mut client).lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let target = head.first().and_then(|line| line.split(' ').nth(1)).context("no request")?;
        let (status, body) = match self.answer(target) {
            Some(Ok(body)) => ("200 OK", body),
            Some(Err(error)) => ("500 Internal Server Error", format!("{error:#}").into()),
            None => ("404 Not Found", "only a namespace's pods can be listed".into()),
        };
        write!(client, "HTTP/1.0 {status}\r\nContent-Type: application/json\r\n\r\n{body}")?;
        client.conn.send_close_notify();
        Ok(client.flush()?)
    }

    fn answer(&self, target: &str) -> Option<Result<Value>> {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let path = path.strip_prefix("/apis/")?.strip_prefix(GROUP_VERSION)?;
        if path.is_empty() {
            return Some(Ok(discovery()));
        }
        let namespace = path.strip_prefix("/namespaces/")?.strip_suffix("/pods")?;
        Some(self.pod_metrics(namespace, query).inspect(|metrics| println!("{metrics}")))
    }
}

fn discovery() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "APIResourceList",
        "groupVersion": GROUP_VERSION,
        "resources": [{"name": "pods", "kind": "PodMetrics", "namespaced": true, "verbs": ["list"]}],
    })
}

/// Before 1.34 the API server routes by `Endpoints`, and later by the slices that mirror them.
fn registration(authority: &Authority) -> Value {
    let service = json!({"name": SERVICE, "namespace": NAMESPACE});
    json!({"apiVersion": "v1", "kind": "List", "items": [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": service,
            "spec": {"ports": [{"port": 443}]},
        },
        {
            "apiVersion": "v1",
            "kind": "Endpoints",
            "metadata": service,
            "subsets": [{"addresses": [{"ip": authority.api_server.ip()}], "ports": [{"port": PORT}]}],
        },
        {
            "apiVersion": "apiregistration.k8s.io/v1",
            "kind": "APIService",
            "metadata": {"name": "v1beta1.metrics.k8s.io"},
            "spec": {
                "group": "metrics.k8s.io",
                "version": "v1beta1",
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "service": service,
                "caBundle": authority.bundle(),
            },
        },
    ]})
}
