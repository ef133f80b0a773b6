//! The benchmark's own calls to the API server, be that real or simulated.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use headroom_tests::kubectl::text;
use http::{Method, Request, header::CONTENT_TYPE};
use itertools::Itertools;
use kube::Client;
use serde_json::Value;

#[derive(Clone)]
pub(crate) struct Api(pub(crate) Client);

/// Requests that would change something, by resource.
#[derive(derive_more::Display)]
#[display("{}", _0.iter().map(|(name, count)| format!("{count} {name}")).join(", "))]
pub(crate) struct Writes(BTreeMap<String, u64>);

impl Api {
    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        Ok(self.0.request(Request::get(path).body(Vec::new())?).await?)
    }

    pub(crate) async fn text(&self, path: &str) -> Result<String> {
        Ok(self.0.request_text(Request::get(path).body(Vec::new())?).await?)
    }

    /// Reads every page of these lists without parsing them, and returns how many bytes they have.
    pub(crate) async fn fetch(&self, lists: &[&str]) -> Result<usize> {
        let mut bytes = 0;
        for list in lists {
            let mut next = Some(String::new());
            while let Some(token) = next {
                let page = self.text(&format!("{list}?limit=500&continue={token}")).await?;
                let token =
                    page.split_once(r#""continue":""#).and_then(|it| it.1.split('"').next());
                next = token.filter(|token| !token.is_empty()).map(Into::into);
                bytes += page.len();
            }
        }
        Ok(bytes)
    }

    async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let request = Request::builder().method(&method).uri(path);
        let request = request.header(CONTENT_TYPE, "application/json");
        let answer = self.0.request(request.body(serde_json::to_vec(body)?)?).await;
        answer.with_context(|| format!("{method} {path}"))
    }

    /// Returns it as it was stored, with its status if it has one.
    pub(crate) async fn create(&self, object: &Value) -> Result<Value> {
        let path = collection(object);
        let mut stored = self.send(Method::POST, &path, object).await?;
        let Some(status) = object.get("status") else { return Ok(stored) };
        stored["status"] = status.clone();
        let path = format!("{path}/{}/status", text(&object["metadata"]["name"]));
        self.send(Method::PUT, &path, &stored).await
    }

    /// By the server's own count, whatever their outcome.
    pub(crate) async fn writes(&self) -> Result<Writes> {
        let page = self.text("/metrics").await?;
        let mut writes = BTreeMap::new();
        for series in page.lines().filter(|line| line.starts_with("apiserver_request_total{")) {
            let label = |name| series.split_once(&format!(",{name}=\""))?.1.split('"').next();
            if let (Some(resource), Some("POST" | "PUT" | "PATCH" | "APPLY" | "DELETE")) =
                (label("resource"), label("verb"))
            {
                let count: f64 = series.rsplit(' ').next().unwrap_or_default().parse()?;
                *writes.entry(resource.to_owned()).or_default() += count as u64;
            }
        }
        Ok(Writes(writes))
    }
}

impl Writes {
    pub(crate) fn since(mut self, earlier: &Self) -> Self {
        self.0.retain(|resource, count| {
            *count -= earlier.of(resource);
            *count > 0
        });
        self
    }

    pub(crate) fn of(&self, resource: &str) -> u64 {
        self.0.get(resource).copied().unwrap_or(0)
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.values().sum()
    }
}

pub(crate) fn plural(object: &Value) -> String {
    let kind = text(&object["kind"]).to_lowercase();
    let regular = || format!("{}s", kind.trim_end_matches('s'));
    kind.strip_suffix('y').map_or_else(regular, |stem| format!("{stem}ies"))
}

fn collection(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version == "v1" { "api" } else { "apis" };
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{version}/namespaces/{namespace}/{}", plural(object)),
        None => format!("/{root}/{version}/{}", plural(object)),
    }
}
