//! An OOM kill raises the pod's memory limit by half: 128, 192, 288, 432, 648 MiB.

mod agent;
mod api_server;
mod clocks;
mod credentials;
mod feed;
mod leader;
mod namesakes;
mod permits;
mod standby;

/// A test for each step of a resize.
macro_rules! at_each_step {
    ($story:ident) => {
        mod $story {
            crate::under_fault::at_each_step!($story: record Record, resize Resize, answer Answer, kubelet Kubelet);
        }
    };
    ($story:ident: $($name:ident $step:ident),*) => {$(
        #[tokio::test]
        #[ignore = "needs an API server"]
        async fn $name() {
            super::$story(headroom_testkit::faults::Step::$step).await;
        }
    )*};
}
use at_each_step;

/// The one planned reduction was made once, and taken back once.
fn assert_reverted(limits: &[u64]) {
    assert!(matches!(limits, [128, ..128, 128]), "{limits:?}");
}
