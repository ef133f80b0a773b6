//! Every page, on the cluster of `cargo xtask dashboard`. That is slow to start, so they share one.

use std::{env, process::Command};

use headroom_testkit::{
    browser::{Browser, Dashboard, Key},
    process::program,
    wait::eventually,
};
use serde_json::{Value, json};

use crate::test_env::{RUNTIME, Ran, assert_has, file, plugin};

const CHECKOUT: &str = "namespace=demo-shop&name=deployment-checkout";
const PLOTS: &str =
    "[...document.querySelectorAll('[data-plot]')].map(it => JSON.parse(it.dataset.plot))";
const NAMES: &str = "#workloads tbody td:first-child b";

struct Demo {
    browser: Browser,
    dashboard: Dashboard,
    kubeconfig: String,
}

#[test]
#[ignore = "needs Chromium, etcd and kube-apiserver"]
fn every_page_shows_the_made_up_cluster() {
    let mut xtask = Command::new(program("xtask"));
    let dashboard = Dashboard::start(xtask.args([
        "dashboard",
        "--plugin",
        env!("CARGO_BIN_EXE_kubectl-headroom"),
    ]));
    let kubeconfig = dashboard.said[0].strip_prefix("export KUBECONFIG=").unwrap().into();
    RUNTIME.block_on(async {
        let demo = Demo { browser: Browser::start().await, dashboard, kubeconfig };
        demo.overview().await;
        demo.search_and_sort_by_keyboard().await;
        demo.workload().await;
        demo.what_if().await;
        demo.nodes_and_events().await;
        demo.themes_and_widths().await;
        assert_eq!(demo.browser.errors().await, [] as [Value; 0]);
    });
}

impl Demo {
    async fn open(&self, path: &str) -> &Browser {
        self.browser.open(&self.dashboard.page(path)).await;
        &self.browser
    }

    fn headroom(&self, arguments: &str) -> Ran {
        Ran::of(plugin(arguments).env("KUBECONFIG", &self.kubeconfig))
    }

    fn kubectl(&self, arguments: &[&str]) -> String {
        Ran::of(Command::new("kubectl").args(arguments).env("KUBECONFIG", &self.kubeconfig)).ok()
    }

    async fn overview(&self) {
        let kinds = "namespaces,nodes,deployments,pods,sizingpolicies,workloadsizings";
        let unlabelled =
            self.kubectl(&["get", kinds, "-A", "-o=name", "-l=example.com/made-up!=true"]);
        assert!(
            unlabelled.lines().all(|name| name.contains("/kube-") || name == "namespace/default"),
            "{unlabelled}"
        );

        let page = self.open("").await;
        page.shows(".scope", "made-up-workloads · all namespaces").await;
        let nodes = self.headroom("nodes -o json").json()["total"].take();
        page.shows("#tiles", &format!("{} of {}", nodes["couldGo"], nodes["nodes"])).await;
        let saved =
            self.headroom("savings -A -o json").json()["total"]["estimatedMonthlySavings"].take();
        let tiles = page.texts("#tiles").await.concat().replace(',', "");
        assert_has(&tiles, &["CPU Requested", "Used", "Reachable", saved.as_str().unwrap()]);
        let worst_first = ["Crash loop", "OOM kill", "Reverted", "Held", "To promote"];
        assert_eq!(page.texts("#attention .verdict").await, worst_first);
        assert_eq!(page.texts(NAMES).await.len(), 22);
    }

    async fn search_and_sort_by_keyboard(&self) {
        let page = self.open("").await;
        page.press("/PAYMENTS").await;
        page.shows("#workloads h2", "Workloads 4").await;
        page.focus("#sort-Name").await;
        page.press(&Key::Enter).await;
        let by_name = ["fraud-score", "gateway", "invoices", "ledger"];
        eventually("the new order", async || page.texts(NAMES).await == by_name).await;
        assert_eq!(page.script("document.activeElement.id").await, "sort-Name");

        let query = page.query().await;
        assert_eq!(query, "search=PAYMENTS&sort=name&order=ascending");
        self.open(&format!("?{query}")).await;
        assert_eq!(page.texts(NAMES).await, by_name);
        page.focus("[name=attention]").await;
        page.press(" ").await;
        page.shows("#workloads h2", "Workloads 2").await;
        self.open("?namespace=demo-shop&state=Cooldown").await;
        assert_eq!(page.texts(NAMES).await, ["thumbnails"]);
        self.open("?search=absent").await.shows("#workloads", "Nothing matches").await;
    }

    async fn workload(&self) {
        let page = self.open("?search=checkout").await;
        page.focus("#workloads tbody a").await;
        page.press(&Key::Enter).await;
        page.shows("h1", "checkout").await;
        assert_eq!(page.query().await, CHECKOUT);

        let plots = page.script(PLOTS).await;
        let names = |plot: usize, list: &str| -> Vec<_> {
            plots[plot][list]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["name"].as_str().unwrap())
                .collect()
        };
        assert_eq!(names(0, "series"), ["Used", "Request", "Reachable", "Limit"]);
        assert_eq!(names(0, "marks"), ["Resize", "Revert", "Resize"]);
        assert!(names(1, "marks").contains(&"OOM kill"));
        // The memory limit was 960Mi, and rose by half with the kill.
        let limits = plots[1]["series"][3]["values"].as_array().unwrap();
        assert_eq!([&limits[0], limits.last().unwrap()], [&json!(960 << 20), &json!(1440 << 20)]);
        let inked = "[...document.querySelectorAll('canvas')].filter(it => \
                     it.getContext('2d').getImageData(0, 0, it.width, it.height).data.some(Boolean)).length";
        assert_eq!(page.script(inked).await, plots.as_array().unwrap().len());

        let explained = self.headroom("explain checkout -n demo-shop -o json").json();
        let steps = explained["recommendations"][0]["explanation"]["cpu"].as_array().unwrap();
        let steps: Vec<_> =
            steps.iter().map(|it| it.as_str().unwrap().replacen(':', "", 1)).collect();
        assert_eq!(page.texts(".steps li").await[..steps.len()], steps);
        let memory = &explained["recommendations"][0]["memoryUse"];
        let amounts = [
            ("Unreclaimable", "unreclaimable"),
            ("Needed cache", "neededCache"),
            ("Other cache", "otherCache"),
        ];
        assert_eq!(
            page.texts(".amounts dt").await,
            amounts.map(|(name, field)| format!("{name} {}", memory[field].as_str().unwrap()))
        );
        let kill = page.shows(".recording[open]", "OOM kill").await;
        assert_has(&kill, &["+0.04 s Raised memory", "+1.24 s ResizeConfirmed"]);
        let drawn = self.headroom("explain checkout -n demo-shop").ok();
        assert_has(&drawn, &["OOM kill at", "██│", "of 960Mi", "after 1.24 s", "-o wide draws"]);

        self.open("workload?namespace=demo-payments&name=deployment-fraud-score").await;
        page.shows(
            "#holds li",
            "NodeFull For 2 pods, the node has no cpu to spare. To release it: Make room",
        )
        .await;
        self.open("workload?namespace=demo-payments&name=deployment-gateway").await;
        page.shows("#holds li", "kubectl headroom promote deployment/gateway -n demo-payments")
            .await;
    }

    async fn what_if(&self) {
        let page = self.open("what-if?namespace=demo-search&name=deployment-indexer").await;
        let figures = async || {
            let saving: f64 = page.texts("#saving").await.concat().parse().unwrap();
            (saving, page.texts(".sizes .time").await.pop().unwrap())
        };
        let published = self.headroom("explain indexer -n demo-search -o json").json();
        let (as_it_is, throttled) = figures().await;
        assert_eq!(format!("{as_it_is:.2}"), published["estimatedMonthlySavings"]);
        assert_eq!(throttled, "about 0%");

        page.focus("[name='cpu.percentile']").await;
        page.press(&Key::Home).await;
        page.shows("#yaml", "percentile: 50").await;
        page.press(&format!("{}{}", Key::Tab, Key::End)).await;
        page.shows("#yaml", "overhead: 100").await;
        assert!(figures().await.0 < as_it_is);
        page.press(&Key::Home).await;
        page.focus("[name='cpu.limitMultiplier']").await;
        page.press("1.1").await;
        page.shows("#yaml", "limitMultiplier: \"1.1\"").await;
        let throttled: f64 =
            figures().await.1.trim_matches(|it: char| !it.is_ascii_digit()).parse().unwrap();
        assert!(throttled > 5.0, "{throttled}");
        assert_has(
            &page.query().await,
            &["cpu.percentile=50&cpu.overhead=0&cpu.limitMultiplier=1.1"],
        );

        page.devtools(
            "Browser.grantPermissions",
            json!({"permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]}),
        )
        .await;
        page.click("#copy").await;
        page.shows("#copy", "Copied").await;
        let copied = file(page.script("navigator.clipboard.readText()").await.as_str().unwrap());
        let tried = self.kubectl(&[
            "apply",
            "--dry-run=server",
            "-o=json",
            "-f",
            copied.path().to_str().unwrap(),
        ]);
        let wanted = json!({"percentile": 50, "overhead": 0, "limitMultiplier": "1.1", "controlledValues": "RequestsAndLimits"});
        assert_eq!(serde_json::from_str::<Value>(&tried).unwrap()["spec"]["cpu"], wanted);
        page.shows("#yaml", "example.com/made-up").await;

        for (query, refusal) in [
            ("cpu.maxAllowed=lots", "such as 250m"),
            ("cpu.percentile=7", "from 50 to 100"),
            ("cpu.minAllowed=2&cpu.maxAllowed=1", "minAllowed"),
            ("memory.minAllowed=512m", "1Mi or more"),
            ("cpu.colour=red", "cannot be tried here"),
        ] {
            self.open(&format!("what-if?{CHECKOUT}&{query}"))
                .await
                .shows("#answer [role=alert]", refusal)
                .await;
        }
    }

    async fn nodes_and_events(&self) {
        let page = self.open("nodes").await;
        page.shows("#nodes tr", "general 10").await;
        page.shows("#pools li", "after moving").await;
        let first = self.open("events").await.shows("#events li", "demo-").await;
        eventually("a new event", async || page.texts("#events li").await[0] != first).await;
    }

    async fn themes_and_widths(&self) {
        /// The text of the cells that a reader would have to scroll sideways for.
        const HIDDEN_CELLS: &str = "[...document.querySelectorAll('th, td')]
            .filter(cell => cell.getBoundingClientRect().right
                > cell.closest('table').parentElement.getBoundingClientRect().right + 1)
            .map(cell => cell.textContent).join()";
        let page = &self.browser;
        let background =
            async || page.script("getComputedStyle(document.body).backgroundColor").await;
        let pages = [
            ("overview", String::new(), "#tiles"),
            ("workload", format!("workload?{CHECKOUT}"), ".plot"),
            (
                "what-if",
                format!("what-if?{CHECKOUT}&cpu.throttlingTargetPercent=8&cpu.percentile=75"),
                ".plot",
            ),
            ("nodes", "nodes".into(), "#nodes"),
            ("events", "events".into(), "#events li"),
        ];
        let mut backgrounds = Vec::new();
        for (look, scheme, width) in
            [("light", "light", 1440), ("narrow", "light", 380), ("dark", "dark", 1440)]
        {
            page.resize(width, 900).await;
            page.prefer(scheme).await;
            for (name, path, part) in &pages {
                self.open(path).await.shows(part, "").await;
                assert_eq!(
                    page.script("document.documentElement.scrollWidth").await,
                    width,
                    "{name}"
                );
                assert_eq!(page.script(HIDDEN_CELLS).await, "", "{name}-{look}");
                page.screenshot(&format!("{name}-{look}")).await;
            }
            backgrounds.push(background().await);
        }
        assert_ne!(backgrounds[0], backgrounds[2]);
        page.click("#theme").await;
        self.open("").await;
        assert_eq!(background().await, backgrounds[0]);
    }
}
