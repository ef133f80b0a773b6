//! HPAs' targets and pod templates.

use headroom_model::Millicores;
use headroom_sizing::settings::Mode;

use crate::world::{Hpa, World, quick, size};

fn tuned() -> World {
    let mut world = World::with(quick(Mode::Auto), size("400m/1", "64Mi/128Mi"), 1);
    world.set_auto_tune(0, 50, true);
    world.run(5);
    assert_eq!(world.tuned_to(0), Some(Millicores(200)));
    world
}

fn persisting(cpu: &str) -> World {
    let mut settings = quick(Mode::Auto);
    settings.template_persistence = true;
    World::with(settings, size(cpu, "64Mi/128Mi"), 2)
}

#[test]
fn a_tuned_hpa_keeps_its_replicas_while_the_requests_shrink() {
    let mut world = tuned();
    assert_eq!(world.autoscale(Hpa { target_percent: 50, max: 5 }, 500, 1800), [3]);
    assert!(world.spec(0).cpu.request < Some(Millicores(250)));
    assert_eq!(world.edits, 1);
}

#[test]
fn a_tuned_hpa_follows_the_requests_in_the_template_but_not_in_a_pause() {
    let mut world = tuned();
    world.change_workload(0, |workload| {
        workload.settings.paused = true;
        workload
            .facts
            .template
            .values_mut()
            .for_each(|app| app.size = size("600m/1", "64Mi/128Mi"));
    });
    world.run(10);
    assert_eq!(world.tuned_to(0), Some(Millicores(200)));
    world.change_policy(|policy| policy.paused = false);
    world.run(5);
    assert_eq!(world.tuned_to(0), Some(Millicores(300)));
}

#[test]
fn a_tuned_hpa_is_put_back_with_no_policy_but_not_under_one_that_cannot_be_read() {
    let mut world = tuned();
    world.change_policy(|policy| (policy.is_fallback, policy.mode) = (true, Mode::Observe));
    world.run(10);
    assert!(world.tuned_to(0).is_some());
    world.release();
    world.run(5);
    assert_eq!(world.tuned_to(0), None);
}

#[test]
fn an_edit_that_fails_is_asked_for_again() {
    let mut world = tuned();
    world.begin_outage();
    world.set_auto_tune(0, 50, false);
    world.run(300);
    world.end_outage();
    world.run(61);
    assert_eq!((world.tuned_to(0), world.edits), (None, 2));
}

#[test]
fn each_change_is_written_into_the_template_once_and_restore_takes_it_out() {
    let mut world = persisting("400m/1");
    world.run(3000);
    let (edits, newest) = (world.edits, world.pods.len() - 1);
    let persisted = world.workloads[0].facts.persisted.clone().unwrap();
    assert_eq!(persisted.sizes["app"], world.spec(newest));
    assert!(world.spec(newest).cpu.request < Some(Millicores(50)));

    // A GitOps tool puts the sizes back, and leaves the annotation.
    let users = [("app".into(), size("400m/1", "64Mi/128Mi"))].into();
    world.change_workload(0, |workload| workload.facts.persisted.as_mut().unwrap().sizes = users);
    world.run(600);
    assert_eq!(world.edits, edits);

    world.change_workload(0, |workload| {
        (workload.facts.persisted, workload.settings.mode) = (Some(persisted), Mode::Restore)
    });
    world.run(10);
    assert_eq!(world.workloads[0].facts.persisted, None);
}

#[test]
fn a_request_is_not_written_under_a_limit_that_the_template_does_not_set() {
    let mut world = persisting("400m/1");
    let unlimited = size("400m/-", "64Mi/128Mi");
    world.change_app(|app| app.size = unlimited);
    world.run(900);
    assert!(world.workloads[0].stored.record.accepted.is_some());
    assert_eq!(world.edits, 0);
}

#[test]
fn a_pod_from_a_written_template_keeps_the_users_size_when_it_is_given_a_request() {
    let mut world = persisting("-/-");
    world.change_policy(|policy| policy.add_missing_requests = true);
    world.live().into_iter().for_each(|pod| world.load(pod, "20m", "100Mi"));
    world.run_until(|world| world.edits > 0);
    let users = world.workloads[0].facts.template["app"].size.memory;
    assert_ne!(world.workloads[0].facts.persisted.as_ref().unwrap().sizes["app"].memory, users);

    let next = world.create_pod();
    let record = world.pods[next].facts.record.found().unwrap().containers["app"];
    assert_eq!((record.added.cpu, record.original.memory), (true, users));
}
