//! A real Chromium under `chromedriver`, which must be on PATH, and a dashboard for it to open.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use fantoccini::{
    Client, ClientBuilder, Locator,
    actions::{InputSource, KeyAction, KeyActions},
    wd::WebDriverCompatibleCommand,
};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, geteuid},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{net::TcpStream, time::timeout};
use url::Url;

use crate::{
    http,
    process::{Process, program},
    wait::{PATIENCE, eventually},
};

pub use fantoccini::key::Key;

/// A program that has printed a dashboard's URL.
pub struct Dashboard {
    pub url: Url,
    /// The lines that it printed before that.
    pub said: Vec<String>,
    pub process: Process,
    _group: Group,
}

/// Ends a process that leads a group, with all that it started, and deletes their temporary files.
struct Group(Pid, #[expect(dead_code, reason = "it is only dropped")] TempDir);

impl Group {
    fn spawn(command: &mut Command) -> (Process, Self) {
        let folder = TempDir::new().unwrap();
        let process = Process::spawn(command.process_group(0).env("TMPDIR", folder.path()));
        let leader = Pid::from_raw(process.child.id().cast_signed());
        (process, Self(leader, folder))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        killpg(self.0, Signal::SIGKILL).ok();
    }
}

impl Dashboard {
    pub fn start(command: &mut Command) -> Self {
        let (mut process, group) = Group::spawn(command.stdout(Stdio::piped()));
        let mut said = Vec::new();
        for line in
            BufReader::new(process.child.stdout.as_mut().unwrap()).lines().map_while(Result::ok)
        {
            match Url::parse(&line).ok().filter(|url| url.scheme() == "http") {
                Some(url) => return Self { url, said, process, _group: group },
                None => said.push(line),
            }
        }
        panic!("it printed no URL");
    }

    pub fn page(&self, path: &str) -> String {
        format!("{}{path}", self.url)
    }
}

pub struct Browser {
    client: Client,
    _driver: (Process, Group),
}

impl Browser {
    pub async fn start() -> Self {
        let address = http::listen().await.1;
        let mut command = Command::new("chromedriver");
        let driver =
            Group::spawn(command.arg(format!("--port={}", address.port())).stdout(Stdio::null()));
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        // Chromium's sandbox does not start as root.
        flags.extend(geteuid().is_root().then_some("--no-sandbox"));
        let wishes = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(serde_json::from_value(wishes).unwrap());
        eventually("chromedriver", async || TcpStream::connect(address).await.ok()).await;
        let client = builder.connect(&format!("http://{address}")).await.unwrap();
        let browser = Self { client, _driver: driver };
        browser.resize(1440, 900).await;
        browser
    }

    pub async fn open(&self, url: &str) {
        self.client.goto(url).await.unwrap();
    }

    pub async fn query(&self) -> String {
        self.client.current_url().await.unwrap().query().unwrap_or_default().into()
    }

    /// Evaluates an expression, and awaits it if it is a promise.
    pub async fn script(&self, expression: &str) -> Value {
        self.client.execute(&format!("return {expression}"), Vec::new()).await.unwrap()
    }

    /// The visible text of each element that matches, with single spaces.
    pub async fn texts(&self, selector: &str) -> Vec<String> {
        let visible = format!(
            "[...document.querySelectorAll({})].filter(it => it.checkVisibility())",
            json!(selector)
        );
        let texts = self
            .script(&format!(r"{visible}.map(it => it.innerText.replace(/\s+/g, ' ').trim())"))
            .await;
        serde_json::from_value(texts).unwrap()
    }

    /// Waits until an element that matches has these words, and returns all its text.
    pub async fn shows(&self, selector: &str, words: &str) -> String {
        let find =
            async || self.texts(selector).await.into_iter().find(|text| text.contains(words));
        let found = timeout(PATIENCE / 2, eventually(words, find)).await;
        let Ok(text) = found else {
            panic!("no {selector} shows {words:?} in {:?}", self.texts("body").await);
        };
        text
    }

    /// Tries again if a refresh replaces the element meanwhile.
    pub async fn click(&self, selector: &str) {
        eventually(selector, async || {
            self.client.find(Locator::Css(selector)).await.ok()?.click().await.ok()
        })
        .await;
    }

    pub async fn focus(&self, selector: &str) {
        self.script(&format!("document.querySelector({}).focus()", json!(selector))).await;
    }

    /// Types into whatever has the focus.
    pub async fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|value| [KeyAction::Down { value }, KeyAction::Up { value }]);
        self.client
            .perform_actions(strokes.fold(KeyActions::new("keys".into()), InputSource::then))
            .await
            .unwrap();
    }

    pub async fn resize(&self, width: u32, height: u32) {
        let metrics =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", metrics).await;
    }

    /// `scheme` is `light` or `dark`.
    pub async fn prefer(&self, scheme: &str) {
        let features = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        self.devtools("Emulation.setEmulatedMedia", features).await;
    }

    /// Takes the errors that the console has shown since the last call.
    pub async fn errors(&self) -> Vec<Value> {
        let log = self.client.issue_cmd(Post("se/log", json!({"type": "browser"}))).await;
        serde_json::from_value(log.unwrap()).unwrap()
    }

    /// Saves the whole page in `screenshots`, beside the programs, for people to look at.
    pub async fn screenshot(&self, name: &str) -> PathBuf {
        let size =
            self.script("[innerWidth, innerHeight, document.documentElement.scrollHeight]").await;
        let [width, height, whole]: [u32; 3] = serde_json::from_value(size).unwrap();
        self.resize(width, whole).await;
        let file = program("screenshots").join(format!("{name}.png"));
        fs::create_dir_all(program("screenshots")).unwrap();
        fs::write(&file, self.client.screenshot().await.unwrap()).unwrap();
        self.resize(width, height).await;
        file
    }

    pub async fn devtools(&self, method: &str, parameters: Value) -> Value {
        let command = Post("goog/cdp/execute", json!({"cmd": method, "params": parameters}));
        self.client.issue_cmd(command).await.unwrap()
    }
}

/// One of chromedriver's own commands, by its path under the session.
#[derive(Debug)]
struct Post(&'static str, Value);

impl WebDriverCompatibleCommand for Post {
    fn endpoint(&self, base: &Url, session: Option<&str>) -> Result<Url, url::ParseError> {
        base.join(&format!("session/{}/{}", session.unwrap_or_default(), self.0))
    }

    fn method_and_body(&self, _: &Url) -> (::http::Method, Option<String>) {
        (::http::Method::POST, Some(self.1.to_string()))
    }
}
