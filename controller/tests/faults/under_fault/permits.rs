//! A raise is one patch, under an undo record that was stored ahead of need.

use headroom_model::Bytes;
use headroom_testkit::faults::{Step, TestEnv};
use nix::sys::signal::Signal::SIGKILL;

/// Kills both replicas, so that whoever leads next knows only what the pod says.
async fn crash_both(env: &mut TestEnv, meanwhile: impl AsyncFnOnce(&TestEnv)) {
    for controller in &mut env.controllers {
        controller.end(SIGKILL).await;
    }
    meanwhile(env).await;
    for replica in 0..2 {
        env.restart_controller(replica).await;
    }
    env.settle().await;
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn a_raise_needs_no_new_record_and_is_still_headrooms_after_a_crash() {
    let mut env = TestEnv::start().await;
    let mut held = env.gate.hold(Step::Record);
    env.oom();
    env.resized(1).await;
    held.reached().await;
    crash_both(&mut env, async |_| ()).await;

    let record = env.until_recorded().await;
    assert_eq!((record.original.memory.limit, record.pinned), (Some(Bytes::mib(128)), false));
    assert_eq!(record.raise.memory.limit, Some(Bytes::mib(192)));
    assert_eq!(env.recovers().await, [128, 192]);
}

#[tokio::test]
#[ignore = "needs an API server"]
async fn the_same_resize_by_the_user_is_the_users_after_a_crash() {
    let mut env = TestEnv::start().await;
    crash_both(&mut env, async |env| env.resize_by_hand("192Mi").await).await;
    env.resized(1).await;
    let record = env.until_recorded().await;
    assert_eq!((record.original.memory.limit, record.pinned), (Some(Bytes::mib(192)), true));
    assert_eq!(env.recovers().await, [128, 192]);
}
