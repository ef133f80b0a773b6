//! Random clusters under random load and faults, which must then come to rest.
//!
//! `HEADROOM_SEEDS=10000` runs more of them, and `HEADROOM_SEED=17` just that one. With both, the
//! first is where to stop and the second where to start. `HEADROOM_DIGEST=1` prints a hash of all
//! that the engine did; run one test at a time for it.

mod cluster;
mod edits;
mod everyday;
mod faults;
mod previews;
mod rest;
mod rules;
mod tenants;

use std::{
    collections::BTreeSet,
    env, panic,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering},
    thread,
};

use fastrand::Rng;

use crate::world::World;
use faults::ResizePhase;

/// The number of seeds that reaches everything that the tests below expect.
const ENOUGH_SEEDS: u64 = 100;

const FAILURES_SHOWN: usize = 8;
/// The holds that whole clusters must reach.
const HOLDS: [&str; 7] = [
    "AgentSilent",
    "Autoscaler",
    "Capped",
    "DisruptionBudget",
    "LimitRange",
    "NodeFull",
    "ResourceQuota",
];

/// What some runs came across, so that the seeds cannot stop reaching it unnoticed.
type Reached = BTreeSet<String>;

/// The sum of the digests of every run so far.
static DIGEST: AtomicU64 = AtomicU64::new(0);

#[test]
fn small_clusters_keep_the_rules_and_settle() {
    let outcomes = [
        "BoostEnded",
        "Boosted",
        "Raised",
        "ResizeConfirmed",
        "ResizeHeld",
        "ResizeWithdrawn",
        "Resized",
        "Reverted",
        "SteppedBack",
        "WouldRaise",
    ];
    explore(small, outcomes.map(String::from));
}

#[test]
fn whole_clusters_keep_the_rules_through_every_fault_and_settle() {
    let kills =
        ResizePhase::ALL.map(|phase| ["Agent", "Leader"].map(|who| format!("{who} {phase:?}")));
    let others = HOLDS.into_iter().chain(["LateWrite", "Reverted"]);
    explore(whole, kills.into_iter().flatten().chain(others.map(String::from)));
}

#[test]
fn in_shared_clusters_no_namespace_stops_anothers_sizing() {
    explore(shared, ["DisruptionBudget", "Restarting", "RevertStorm"].map(String::from));
}

#[test]
fn hpas_and_templates_are_edited_only_as_asked() {
    explore(edited, ["LoweredMin", "Persisted", "Tuned"].map(String::from));
}

#[test]
fn a_preview_shows_what_auto_then_does() {
    let reasons = ["LimitRange", "QosClass", "RecommendOnly", "WouldRestart"];
    explore(previews::check, reasons.map(String::from));
}

fn edited(seed: u64) -> Reached {
    let mut rng = Rng::with_seed(seed);
    let mut world = cluster::small(&mut rng);
    for _ in 0..60 {
        everyday::disturb(&mut world, &mut rng);
        edits::ask(&mut world, &mut rng);
        world.run(rng.u64(0..20));
    }
    rest::come_to_rest(&mut world);
    &reached(&world) | &edits::check_at_rest(&world)
}

fn shared(seed: u64) -> Reached {
    let [(alone, _), (beside, world)] =
        [false, true].map(|noisy| tenants::quiet_sizes(seed, noisy));
    assert!(alone == beside, "one namespace has changed the sizing of another");
    reached(&world)
}

fn small(seed: u64) -> Reached {
    let mut rng = Rng::with_seed(seed);
    let mut world = cluster::small(&mut rng);
    for _ in 0..60 {
        everyday::disturb(&mut world, &mut rng);
        world.run(rng.u64(0..20));
    }
    rest::come_to_rest(&mut world);
    reached(&world)
}

fn whole(seed: u64) -> Reached {
    let mut rng = Rng::with_seed(seed);
    let mut world = cluster::whole(&mut rng);
    world.nodes[0].forgetful = true;
    let mut kills = Reached::new();
    world.run(rng.u64(..60));
    for _ in 0..50 {
        everyday::disturb(&mut world, &mut rng);
        let kill = faults::strike(&mut world, &mut rng);
        kills.extend(kill.map(|(victim, phase)| format!("{victim:?} {phase:?}")));
        world.run(rng.u64(0..20));
    }
    rest::come_to_rest(&mut world);
    &reached(&world) | &kills
}

fn reached(world: &World) -> Reached {
    DIGEST.fetch_add(world.digest.value(), Ordering::Relaxed);
    let outcomes = world.notices.iter().map(headroom_sizing::outcome::Notice::reason);
    let holds =
        HOLDS.into_iter().chain(["Restarting", "RevertStorm"]).filter(|reason| world.held(reason));
    let late = (world.late_landings > 0).then_some("LateWrite");
    outcomes.chain(holds).chain(late).map(String::from).collect()
}

/// Runs the seeds on every core.
fn explore(simulate: fn(u64) -> Reached, expected: impl IntoIterator<Item = String>) {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let seeds = number("HEADROOM_SEED").map_or(0..ENOUGH_SEEDS, |seed| seed..seed + 1);
    let seeds = number("HEADROOM_SEEDS").map_or(seeds.clone(), |end| seeds.start..end);
    let (cores, failures) = (thread::available_parallelism().unwrap().get(), AtomicUsize::new(0));
    let run = |seed| {
        panic::catch_unwind(|| simulate(seed)).unwrap_or_else(|failure| {
            let literal = failure.downcast_ref::<&str>().copied();
            let message = failure.downcast_ref::<String>().map(String::as_str).or(literal);
            eprintln!("HEADROOM_SEED={seed} repeats this: {:.120}", message.unwrap_or_default());
            failures.fetch_add(1, Ordering::Relaxed);
            Reached::new()
        })
    };
    let seen: Reached = thread::scope(|scope| {
        let share = |core| {
            let seeds = seeds.clone().skip(core).step_by(cores);
            let seeds = seeds.take_while(|_| failures.load(Ordering::Relaxed) < FAILURES_SHOWN);
            scope.spawn(move || seeds.flat_map(run).collect::<Reached>())
        };
        let shares: Vec<_> = (0..cores).map(share).collect();
        shares.into_iter().flat_map(|share| share.join().unwrap()).collect()
    });
    if env::var_os("HEADROOM_DIGEST").is_some() {
        eprintln!("digest {:016x}", DIGEST.load(Ordering::Relaxed));
    }
    assert_eq!(failures.into_inner(), 0, "some seeds failed");
    if seeds.end - seeds.start >= ENOUGH_SEEDS {
        let missed: Vec<_> =
            expected.into_iter().filter(|outcome| !seen.contains(outcome)).collect();
        assert!(missed.is_empty(), "the seeds no longer reach {missed:?}");
    }
}
