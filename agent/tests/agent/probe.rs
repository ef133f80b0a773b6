//! The probe of page cache, with the test in the kernel's place.

use std::time::{Duration, Instant};

use headroom_model::{Bytes, Directive, PodDirective, Report, Thresholds, brake::BrakePermit};
use headroom_testkit::cgroup::{FakeCgroup, MIB, UID, id};

use crate::env::TestEnv;

const HOT_MIB: u64 = 100;

/// A container with 400Mi of cache. What is taken of its hot part, it reads back with a long stall.
struct Kernel {
    app: FakeCgroup,
    cache_mib: u64,
    refaults: u64,
    /// Each write to `memory.reclaim`.
    asked: Vec<String>,
}

impl Kernel {
    fn start(swap_max: &str, is_permitted: bool) -> (Self, TestEnv) {
        let app = FakeCgroup::app();
        app.root.write("memory.reclaim", "");
        app.write("memory.reclaim", "");
        app.write("memory.swap.max", swap_max);
        app.hold(10, 400, 0);
        let mut env = TestEnv::braking(&app.root);
        let pod = PodDirective {
            uid: UID.into(),
            namespace: "shop".into(),
            name: "api-0".into(),
            containers: vec![(id(1).into(), "app".into())],
            thresholds: Thresholds::default(),
            summary_interval: Duration::from_secs(5),
            is_covered: true,
        };
        let permit = BrakePermit {
            pod: UID.into(),
            grants: Vec::new(),
            probes: Vec::from_iter(is_permitted.then(|| id(1).into())),
            valid_for: Duration::from_hours(1000),
        };
        env.sampler.direct(Directive::Pod(pod), env.now);
        env.sampler.direct(Directive::Brake(permit), env.now);
        (Self { app, cache_mib: 400, refaults: 0, asked: Vec::new() }, env)
    }

    fn tick(&mut self) {
        let asked = self.app.read("memory.reclaim");
        if let Some(bytes) = asked.split_whitespace().next() {
            self.app.write("memory.reclaim", "");
            self.cache_mib -= bytes.parse::<u64>().unwrap() / MIB;
            self.asked.push(asked);
        } else if self.cache_mib < HOT_MIB {
            self.cache_mib += 1;
            self.refaults += MIB / procfs::page_size();
            self.app.stall_on_memory(90);
        }
        self.app.hold(10, self.cache_mib, self.refaults);
    }

    /// Runs until a probe has ended, with no finding on the way. The steps are another thread's.
    fn until_warm(&mut self, env: &mut TestEnv) -> Bytes {
        let deadline = Instant::now() + Duration::from_mins(1);
        loop {
            assert_eq!(env.during(10, |_| self.tick()), []);
            let warm = |report| match report {
                Report::Summary(summary) => summary.usage.memory?.split?.warm_cache,
                _ => None,
            };
            if let Some(warm) = env.sampler.sink.reports.drain(..).find_map(warm) {
                return warm;
            }
            assert!(Instant::now() < deadline, "no probe ends after {:?}", self.asked);
        }
    }
}

#[test]
fn it_takes_small_steps_until_one_is_read_back_and_that_is_no_harm() {
    let (mut kernel, mut env) = Kernel::start("0", true);
    let warm = kernel.until_warm(&mut env);
    assert!((Bytes::mib(HOT_MIB)..Bytes::mib(HOT_MIB + 8)).contains(&warm), "{warm}");
    assert_eq!(kernel.asked[0], (25 * MIB).to_string());

    let steps = kernel.asked.len();
    assert_eq!(env.during(2000, |_| kernel.tick()), []);
    assert_eq!(kernel.asked.len(), steps, "it goes on after the first cost");
}

#[test]
fn a_container_that_may_swap_gives_up_only_cache() {
    let (mut kernel, mut env) = Kernel::start("max", true);
    kernel.until_warm(&mut env);
    assert!(kernel.asked.iter().all(|asked| asked.ends_with(" swappiness=0")));
}

#[test]
fn nothing_is_reclaimed_without_a_permit() {
    let (mut kernel, mut env) = Kernel::start("0", false);
    env.during(3000, |_| kernel.tick());
    assert_eq!(kernel.cache_mib, 400);
}
