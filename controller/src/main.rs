use std::process::ExitCode;

use clap::Parser;
use headroom_controller::Options;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let options = Options::parse();
    options.log_format.install();
    match headroom_controller::run_until_signal(options).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
    }
}
