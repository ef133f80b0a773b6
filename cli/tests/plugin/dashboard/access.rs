//! Who is answered. The cluster here is never reached, which changes nothing about that.

use std::net::{SocketAddr, TcpListener, TcpStream};

use headroom_testkit::{browser::Dashboard, cluster::kubeconfig, http};

use crate::test_env::{Ran, assert_has, file, plugin};

#[tokio::test]
async fn it_answers_only_a_get_on_loopback_for_its_own_host_and_token() {
    let config = file(kubeconfig(http::listen().await.1));
    let start = || Dashboard::start(plugin("dashboard").env("KUBECONFIG", config.path()));
    let (dashboard, other) = (start(), start());
    let (port, path) = (dashboard.url.port().unwrap(), dashboard.url.path());
    let address = SocketAddr::from(([127, 0, 0, 1], port));
    let ask = async |line: &str, host: &str| {
        http::exchange(address, &format!("{line} HTTP/1.1\r\nHost: {host}"), &[]).await
    };

    let (own, get) = (address.to_string(), format!("GET {path}"));
    for (line, host, status) in [
        (&*get, &*own, 200),
        (&get, &format!("localhost:{port}"), 200),
        (&format!("{get}style.css"), &own, 200),
        (get.trim_end_matches('/'), &own, 307),
        (&format!("{get}absent"), &own, 404),
        (&format!("{get}?sort=colour"), &own, 400),
        (&get, &format!("rebound.example:{port}"), 421),
        (&get, "127.0.0.1", 421),
        ("GET /", &own, 403),
        ("GET /style.css", &own, 403),
        (&format!("GET {}", other.url.path()), &own, 403),
        (&format!("GET {}changes?topic=events&seen=", &path[..10]), &own, 403),
        (&format!("POST {path}"), &own, 405),
        (&format!("DELETE {path}workload"), &own, 405),
    ] {
        let response = ask(line, host).await;
        assert!(
            response.starts_with(&format!("HTTP/1.1 {status} ")),
            "{line} for {host}: {response}"
        );
        assert_has(&response, &["default-src 'none'", "no-referrer", "no-store", "nosniff"]);
    }
    assert!(TcpStream::connect(("127.0.0.2", port)).is_err());
}

#[test]
fn a_port_that_is_taken_is_named() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, config) = (taken.local_addr().unwrap().port(), file(kubeconfig("127.0.0.1:1")));
    let ran = Ran::of(plugin(&format!("dashboard --port {port}")).env("KUBECONFIG", config.path()));
    ran.assert_fails(1, &format!("cannot listen on port {port}"));
}
