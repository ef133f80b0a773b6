//! What the pages say when there is nothing to show, and that they recover by themselves.

use std::{fs, process::Command};

use headroom_testkit::{
    browser::{Browser, Dashboard},
    made_up,
    proxy::{Link, TcpProxy},
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    fixtures::Fixture,
    test_env::{RUNTIME, TestEnv, assert_has},
};

/// A browser for tests that otherwise block.
struct Window {
    browser: Browser,
    dashboard: Dashboard,
}

impl Window {
    fn on(command: &mut Command) -> Self {
        Self { browser: RUNTIME.block_on(Browser::start()), dashboard: Dashboard::start(command) }
    }

    fn open(&self, path: &str) -> &Self {
        RUNTIME.block_on(self.browser.open(&self.dashboard.page(path)));
        self
    }

    fn shows(&self, selector: &str, words: &str) -> String {
        RUNTIME.block_on(self.browser.shows(selector, words))
    }

    fn screenshot(&self, name: &str) {
        RUNTIME.block_on(self.browser.screenshot(name));
    }
}

#[test]
#[ignore = "needs an API server and Chromium"]
fn a_refusal_names_the_right_and_the_page_goes_on_once_that_is_given() {
    let env = TestEnv::new();
    let window = Window::on(&mut env.command("dashboard --as viewer"));
    for (path, resource) in [("nodes", "nodes"), ("events", "pods"), ("", "workloadsizings")] {
        let refusal = window.open(path).shows("#trouble", "Forbidden");
        assert_has(
            &refusal,
            &[&format!("cannot list resource \"{resource}\""), "Role that allows it"],
        );
    }
    window.screenshot("forbidden");

    env.grant(
        "kind: User, name: viewer",
        "apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch]",
    );
    assert_has(&window.shows("#none", "No workloads yet"), &["kubectl headroom wizard"]);
    window.screenshot("empty");
    env.apply(&Fixture::new(&env, "api", "").documents());
    window.shows("#workloads tr", "api");
    window.shows("#tiles", "Nodes that could go – Forbidden");

    window.open("events").shows("#events", "No recent events");
    let own = format!("namespace={}&name=deployment", env.namespace);
    window.open(&format!("workload?{own}-api")).shows("figure", "No usage is stored yet");
    window
        .open(&format!("what-if?{own}-api"))
        .shows("#trouble", "No usage of this workload is stored yet");
    for absent in [
        &format!("{own}-absent"),
        &format!("{own}-api/../.."),
        "namespace=default&name=deployment-api",
    ] {
        window
            .open(&format!("workload?{absent}"))
            .shows("#trouble", "Not found Headroom knows no workload");
    }
}

#[test]
#[ignore = "needs an API server and Chromium"]
fn a_page_says_that_it_is_loading_or_cut_off_and_recovers_by_itself() {
    let env = TestEnv::new();
    env.apply(&Fixture::new(&env, "before", "").documents());
    let mut config: Value = serde_json::from_slice(&fs::read(env.kubeconfig()).unwrap()).unwrap();
    let server = &mut config["clusters"][0]["cluster"]["server"];
    let port = server.as_str().unwrap().rsplit(':').next().unwrap().parse().ok();
    let proxy = RUNTIME.block_on(TcpProxy::to(move || async move { port }));
    *server = json!(format!("https://{}", proxy.address));
    fs::write(env.kubeconfig(), config.to_string()).unwrap();

    proxy.set(Link::HalfOpen);
    let mut window = Window::on(&mut env.command("dashboard --request-timeout 0"));
    window.open("").shows("#loading", "kubectl headroom doctor");
    window.screenshot("loading");
    proxy.set(Link::Open);
    window.dashboard = Dashboard::start(&mut env.command("dashboard --request-timeout 5s"));
    window.open("events").shows("#events", "No recent events");
    window.open("").shows("#workloads tr", "before");

    for (link, name, cause) in
        [(Link::Cut, "refused", "Cannot reach"), (Link::HalfOpen, "silent", "gave no answer")]
    {
        proxy.set(link);
        assert_has(
            &window.shows("#notices", cause),
            &["Disconnected", "last known", "tries again"],
        );
        window.shows("#connection", "Disconnected");
        window.shows("#workloads tr", "before");
        window.screenshot("disconnected");
        env.apply(&Fixture::new(&env, name, "").documents());
        proxy.set(Link::Open);
        window.shows("#workloads tr", name);
        window.shows("#connection", "Live");
    }

    let pod = json!({"namespace": env.namespace, "name": "api-1"});
    env.apply(&made_up::event(&pod, "Raised", false, "since the silence").to_string());
    window.open("events").shows("#events li", "since the silence");

    RUNTIME.block_on(window.dashboard.process.end(Signal::SIGKILL));
    window.shows("#stopped", "run kubectl headroom dashboard and open the new URL");
}

#[test]
#[ignore = "needs an API server and Chromium"]
fn names_and_messages_stay_text() {
    const MARKUP: &str = "\"'><img id=injected src=x></script>";
    let env = TestEnv::new();
    let mut fixture = Fixture::new(&env, "api", "");
    fixture.advice[0]["container"] = json!(MARKUP);
    fixture.advice[0]["explanation"]["cpu"] = json!([format!("{MARKUP}: `{MARKUP}`")]);
    env.apply(&fixture.documents());
    let mut sizing = fixture.sizing();
    sizing["status"]["state"] = json!(MARKUP);
    sizing["status"]["held"] = json!([{"reason": MARKUP, "message": MARKUP, "count": 1}]);
    env.apply(&sizing.to_string());

    let window = Window::on(&mut env.command("dashboard"));
    let shows_it = |part| {
        window.shows(part, MARKUP);
        assert_eq!(
            RUNTIME.block_on(window.browser.script("document.querySelector('#injected')")),
            Value::Null
        );
    };
    window.open("events").shows("#events", "No recent events");
    env.apply(
        &made_up::event(
            &json!({"namespace": env.namespace, "name": "api-1"}),
            MARKUP,
            true,
            MARKUP,
        )
        .to_string(),
    );
    shows_it("#events li");
    let encoded = serde_urlencoded::to_string([("state", MARKUP)]).unwrap();
    window.open(&format!("?{encoded}"));
    ["#attention li", "#workloads tr", "#state"].into_iter().for_each(shows_it);
    window.open(&format!("workload?namespace={}&name=deployment-api", env.namespace));
    ["#summary", "#containers h2", ".steps li", "#holds li"].into_iter().for_each(shows_it);
    window.open(&format!("workload?namespace=x&{}", encoded.replace("state", "name")));
    shows_it("#trouble");
    assert_eq!(RUNTIME.block_on(window.browser.errors()), [] as [Value; 0]);
}
