//! `scan`, on a real Prometheus that holds made-up usage.

use std::{fs, net::SocketAddr, sync::Arc, time::Duration};

use axum::{Json, Router, extract::RawQuery, http::HeaderMap, routing::get};
use headroom_model::{Allotment, Bytes, Millicores, Ratio, Size, Timestamp};
use headroom_testkit::{
    http,
    made_up::{self, Workload},
    prometheus::Prometheus,
};
use rustls::{ServerConfig, pki_types::PrivateKeyDer};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::{io::copy_bidirectional, net::TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::{
    fixtures::{documents, rows},
    test_env::{RUNTIME, Ran, TestEnv, assert_has, file},
};

const READ: &str =
    "apiGroups: ['', apps, batch, autoscaling], resources: ['*'], verbs: [get, list]";

/// `api` is too large. `worker` is throttled and was killed. Prometheus knows nothing of `new`.
struct Shop {
    env: TestEnv,
    prometheus: Prometheus,
}

impl Shop {
    fn new() -> Self {
        Self::with(|_| {})
    }

    /// `edit` may change each pod before it is made.
    fn with(mut edit: impl FnMut(&mut Value)) -> Self {
        let env = TestEnv::new();
        let [api, mut worker, new] =
            ["api", "worker", "new"].map(|name| Workload::new(&env.namespace, name));
        worker.size.memory = Allotment::new(Bytes::mib(320), Bytes::mib(320));
        worker.throttled = Ratio::percent(40);
        worker.killed = Some(Timestamp::from(jiff::Timestamp::now()) - Duration::from_hours(20));
        for workload in [&api, &worker, &new] {
            let deployment = RUNTIME.block_on(env.server.apply(&workload.deployment()));
            for replica in 0..workload.replicas {
                let mut pod = workload.pod(replica, &deployment, "", workload.size);
                edit(&mut pod);
                env.apply(&pod.to_string());
            }
        }
        let host = &Prometheus::host_beside(&env.kubeconfig());
        let series = [api, worker].iter().flat_map(Workload::series).collect();
        let prometheus =
            RUNTIME.block_on(Prometheus::holding(host, series, Duration::from_hours(72)));
        Self { env, prometheus }
    }

    fn command(&self, arguments: &str) -> String {
        format!("scan --prometheus http://{} {arguments}", self.prometheus.address)
    }

    fn scan(&self, arguments: &str) -> Ran {
        self.env.headroom(&self.command(arguments))
    }
}

fn reachable(scan: &Value, name: &str) -> Size {
    let workload =
        scan["workloads"].as_array().unwrap().iter().find(|it| it["workload"]["name"] == name);
    let size = workload.unwrap()["containers"][0]["reachable"].clone();
    serde_json::from_value::<headroom_api::status::Resources>(size).unwrap().into()
}

#[test]
#[ignore = "needs an API server and Prometheus"]
fn it_gives_sizes_past_harm_and_its_own_limits_in_every_format() {
    let shop = Shop::new();
    let ran = shop.scan("");
    assert_has(
        &ran.stderr,
        &["What this cannot show", "mean over five minutes", "no size for", "deployment/new"],
    );
    let table = rows(&ran.ok());
    assert_eq!(table[0], "WORKLOAD|CONTAINER|CPU|MEMORY|THROTTLED|KILLS|GRADE");
    let row = |name| table.iter().find(|row| row.starts_with(name)).unwrap();
    assert_has(row("deployment/api|app|1 -> "), &["|600Mi|0%|0|"]);
    assert_has(row("deployment/worker|app|"), &["|320Mi", "|40%|2|"]);
    assert_has(&table.join("\n"), &["2 workloads: CPU requests 4 cores -> "]);

    let scan = shop.scan("-o json").json();
    let Size { cpu, memory } = reachable(&scan, "api");
    assert!((Millicores(160)..Millicores(270)).contains(&cpu.request.unwrap()), "{cpu}");
    assert_eq!((cpu.limit, memory.request), (Some(Millicores(2000)), Some(Bytes::mib(600))));
    let lower = reachable(&shop.scan("api --allow-memory-decrease -o json").json(), "api").memory;
    assert!((Bytes::mib(375)..Bytes::mib(500)).contains(&lower.request.unwrap()), "{lower}");

    assert_eq!(shop.scan("-l app=worker -o json").json()["workloads"].as_array().unwrap().len(), 1);
    shop.scan("-l app=absent").assert_fails(1, "no workload that has pods matches");
    shop.scan("new").assert_fails(1, "has no container_cpu_usage_seconds_total");
    let page = shop.scan("-o html").ok();
    assert_has(
        &page,
        &["<b>worker</b>", "throttled in 40% of its periods", "What this scan cannot show"],
    );
    assert_eq!(page.matches("<svg").count(), 4);

    let policies = file(shop.scan("-o policies").ok());
    shop.env.kubectl(&["apply", "--dry-run=server", "-f", policies.path().to_str().unwrap()]);
    assert_eq!(fs::read_to_string(&policies).unwrap().matches("kind: SizingPolicy").count(), 2);

    let folder = TempDir::new().unwrap();
    let (saved, manifest) = (file(scan.to_string()), folder.path().join("api.yaml"));
    let written =
        serde_saphyr::to_string(&Workload::new(&shop.env.namespace, "api").deployment()).unwrap();
    fs::write(&manifest, &written).unwrap();
    let diff = format!("diff --scan {} -f {}", saved.path().display(), manifest.display());
    assert_eq!(shop.env.headroom(&diff).code, 1);
    shop.env.headroom(&format!("{diff} --write")).ok();
    let edited: Value = serde_saphyr::from_str(&fs::read_to_string(&manifest).unwrap()).unwrap();
    let requests = &edited["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"];
    assert_eq!(*requests, json!({"cpu": cpu.request, "memory": "600Mi"}));
}

#[test]
#[ignore = "needs an API server and Prometheus"]
fn it_counts_the_nodes_that_its_sizes_free_and_shows_progress_on_a_terminal() {
    const POOL: &str = "scanned";
    let names = [0, 1, 2].map(|number| format!("{POOL}-{number}"));
    let pool = TestEnv::new();
    for name in &names {
        // Other tests' pods stay off these nodes, and these pods stay off theirs.
        let mut node = made_up::node(name, POOL, 2, 8);
        node["spec"] = json!({"taints": [{"key": POOL, "effect": "NoSchedule"}]});
        pool.apply(&node.to_string());
    }
    let mut places = names.iter().cycle();
    let shop = Shop::with(|pod| {
        pod["spec"]["nodeName"] = json!(places.next());
        pod["spec"]["nodeSelector"] = json!({"node.kubernetes.io/instance-type": POOL});
        pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    });
    let piped = shop.scan("");
    let shown = shop.env.on_a_terminal(&shop.command(""), "1");
    pool.kubectl(&["delete", "nodes", "-l", &format!("node.kubernetes.io/instance-type={POOL}")]);

    assert_has(&shown, &["1/3 workloads"]);
    assert!(!piped.stderr.contains("/3 workloads"), "{piped:#?}");
    // Six cores fill the nodes. `new` keeps its two, and the others need about one.
    assert_has(&rows(&piped.ok()).join("\n"), &["scanned|3|1|0|1|cpu|"]);
}

#[test]
#[ignore = "needs an API server and Prometheus"]
fn with_read_access_it_finds_prometheus_and_goes_through_the_api_server() {
    let shop = Shop::new();
    let (env, reader) = (&shop.env, "kind: User, name: reader");
    env.headroom("scan --as reader").assert_fails(1, "name it with --prometheus");
    shop.scan("--as reader").assert_fails(1, "ask for a Role that allows it");
    env.grant(reader, READ);
    let [service, rest @ ..] = shop.prometheus.service(&env.namespace, "metrics-prometheus");
    env.apply(&service.to_string());
    env.headroom("scan --as reader").assert_fails(1, "check that its pods are Ready");
    env.apply(&documents(&rest));

    let ran = env.headroom("scan --as reader -o json");
    assert_has(&ran.stderr, &["nodes are left out"]);
    let scan = ran.json();
    assert_eq!(scan["source"], format!("the Service {}/metrics-prometheus:9090", env.namespace));
    assert_eq!(
        reachable(&scan, "api").memory,
        reachable(&shop.scan("-o json").json(), "api").memory
    );
    let policies = env.headroom("scan --as reader -o policies").ok();
    assert_has(
        &policies,
        &["ClusterSizingDefaults", &format!("metrics-prometheus.{}.svc:9090", env.namespace)],
    );
    env.kubectl(&["apply", "--dry-run=server", "-f", file(policies).path().to_str().unwrap()]);

    env.grant(reader, &READ.replace("['*']", "[services]"));
    env.headroom("scan --as reader").assert_fails(1, "ask for get on services/proxy");
}

#[test]
#[ignore = "needs an API server and Prometheus"]
fn a_partial_answer_gives_no_size_and_the_options_reach_the_server() {
    let shop = Shop::new();
    let real = shop.prometheus.address;
    // As Thanos does when a store is down, but only for the CPU of `worker`.
    let front = async move |uri: axum::http::Uri, RawQuery(query): RawQuery, headers: HeaderMap| {
        let query = query.unwrap();
        if headers["authorization"] != "Bearer secret"
            || headers["x-scope-orgid"] != "shop"
            || !query.ends_with("dedup=true")
        {
            return Json(json!({"error": "an option is missing"}));
        }
        let mut answer = http::get_json(real, &uri.to_string()).await.unwrap();
        if query.contains("worker") && query.contains("cpu_usage") {
            answer["warnings"] = json!(["store eu-2 is down"]);
        }
        Json(answer)
    };
    let front = RUNTIME.block_on(http::serve(Router::new().fallback(get(front))));
    let token = file("\u{feff}secret\r\n");
    let flags = format!(
        "--header X-Scope-OrgID=shop --query-parameter dedup=true --prometheus-token-file {}",
        token.path().display()
    );
    let scan =
        |more: &str| shop.env.headroom(&format!("scan --prometheus http://{front} {flags} {more}"));

    let ran = scan("");
    ran.assert_fails(1, "gave a partial answer: store eu-2 is down");
    assert!(ran.stdout.contains("deployment/api") && !ran.stdout.contains("worker"), "{ran:#?}");
    scan("api --label-matcher container=app").ok();
    scan("api --label-matcher cluster=other").assert_fails(1, "--label-matcher");
    let closed = RUNTIME.block_on(http::listen()).1;
    shop.env
        .headroom(&format!("scan --prometheus http://{closed}"))
        .assert_fails(1, "check --prometheus, and that the server is up");
}

/// Serves `plain` over TLS, and returns the new address and its certificate in PEM.
#[expect(deprecated, reason = "a stand-in needs no post-quantum key exchange")]
async fn behind_tls(plain: SocketAddr) -> (SocketAddr, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    let (pem, tls) = (identity.cert.pem(), ServerConfig::builder().with_no_client_auth());
    let tls = tls.with_single_cert(vec![identity.cert.into()], key).unwrap();
    let (acceptor, (listener, address)) = (TlsAcceptor::from(Arc::new(tls)), http::listen().await);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                let (mut client, mut server) = (handshake.await?, TcpStream::connect(plain).await?);
                copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    (address, pem)
}

#[test]
#[ignore = "needs an API server and Prometheus"]
fn it_trusts_the_given_ca_and_signs_with_the_users_aws_identity() {
    let shop = Shop::new();
    let real = shop.prometheus.address;
    let front = async move |uri: axum::http::Uri, headers: HeaderMap| {
        let signed = headers.get("authorization").map_or("", |it| it.to_str().unwrap());
        if !(signed.contains("Credential=MADEUP/") && signed.contains("/eu-west-1/aps/")) {
            return Err(axum::http::StatusCode::FORBIDDEN);
        }
        Ok(Json(http::get_json(real, &uri.to_string()).await.unwrap()))
    };
    let front = RUNTIME.block_on(http::serve(Router::new().fallback(get(front))));
    let (front, pem) = RUNTIME.block_on(behind_tls(front));
    let as_windows_saves_it = file(format!("\u{feff}{}", pem.replace('\n', "\r\n")));
    let ca = format!("--prometheus-ca {}", as_windows_saves_it.path().display());
    let scan = |flags: &str| {
        let mut scan = shop.env.command(&format!("scan api --prometheus https://{front} {flags}"));
        scan.env("AWS_ACCESS_KEY_ID", "MADEUP").env("AWS_SECRET_ACCESS_KEY", "made-up");
        Ran::of(scan.env("AWS_EC2_METADATA_DISABLED", "true"))
    };

    for trust in [&ca, "--prometheus-insecure-skip-verify"] {
        assert_has(&scan(&format!("{trust} --sigv4-region eu-west-1")).ok(), &["deployment/api"]);
    }
    scan("--sigv4-region eu-west-1").assert_fails(1, "--prometheus-ca");
    scan(&ca).assert_fails(1, "403");
}
