//! `kubectl headroom`, the kubectl plugin.

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::process::ExitCode {
    kubectl_headroom::run(std::env::args_os().collect()).await
}
