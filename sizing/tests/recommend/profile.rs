use std::{iter::repeat, time::Duration};

use headroom_model::{Bytes, CpuHistogram, Runtime, Timestamp};
use headroom_sizing::profile::{CheckpointError, Profile, UsagePhase};

use crate::{Container, START, STEP, usage};

/// Each was written by its version, for its `sample`. Every later version must read them.
pub(crate) const STORED: [&[u8]; 3] = [
    include_bytes!("checkpoint-v1.bin"),
    include_bytes!("checkpoint-v2.bin"),
    include_bytes!("checkpoint-v3.bin"),
];

/// Version 1 knew memory only as a working set.
fn sample(version: u8) -> Profile {
    let usage = |millicores, mib| {
        let mut summary = usage(STEP, millicores, mib);
        let memory = summary.memory.as_mut().unwrap();
        memory.split.take_if(|_| version == 1);
        if version > 1 {
            memory.runtime = Runtime::from_settings(["-Xmx200m"]);
        }
        if let (Some(split), 3..) = (&mut memory.split, version) {
            split.warm_cache = Some(Bytes::mib(40));
        }
        summary
    };
    let mut container = Container::new();
    let mut summary = usage(200, 300);
    summary.cpu.as_mut().unwrap().rates = [(40, 200_000), (50, 100_000)].into_iter().collect();
    container.profile.restart_confidence(START);
    container.repeat(30, &summary);
    container.profile.record(&usage(900, 500), START, UsagePhase::Startup);
    container.profile.record(&usage(400, 100), START, UsagePhase::Run);
    container.profile.record_oom(Bytes::mib(256), container.now);
    if version > 1 {
        container.profile.record_needed_cache(Bytes::mib(600), container.now);
        container.profile.absorb(sample(1));
    }
    container.profile
}

#[test]
fn every_stored_checkpoint_is_read_whole_and_written_as_the_latest() {
    for (version, stored) in (1..).zip(STORED) {
        let profile = Profile::restore(stored).unwrap();
        assert_eq!((stored[0], &profile), (version, &sample(version)));
        assert_eq!(profile.checkpoint()[0], 3);
        assert_eq!(Profile::restore(&profile.checkpoint()), Ok(profile));
    }
}

#[test]
fn any_flipped_bit_or_lost_end_is_noticed() {
    for (stored, index) in STORED.into_iter().flat_map(|bytes| repeat(bytes).zip(0..bytes.len())) {
        let mut flipped = stored.to_vec();
        flipped[index] ^= 1 << (index % 8);
        for damaged in [&flipped, &stored[..index]] {
            assert!(matches!(Profile::restore(damaged), Err(CheckpointError::Damaged { .. })));
        }
    }
}

#[test]
fn a_newer_checkpoint_is_told_from_a_damaged_one() {
    let mut newer = vec![4, 0xaa, 0xbb];
    newer.extend(crc32fast::hash(&newer).to_le_bytes());
    assert_eq!(Profile::restore(&newer), Err(CheckpointError::Newer { version: 4 }));
}

#[test]
fn the_fullest_profile_fits_in_a_checkpoint() {
    let mut profile = Profile::default();
    let mut now = START;
    // Falling values and a gap after each summary fill every list.
    for left in (0..4000).rev() {
        let span = if left < 200 { Duration::from_secs(2) } else { STEP };
        now = now + span + Duration::from_secs(1);
        let mut summary = usage(span, 3_000_000 + left * 4000, 100_000 + left * 200);
        summary.cpu.as_mut().unwrap().rates = (0..CpuHistogram::BUCKETS).map(|b| (b, 9)).collect();
        let mut working_set = summary.clone();
        summary.memory.as_mut().unwrap().split.as_mut().unwrap().warm_cache =
            Some(Bytes::gib(left));
        working_set.memory.as_mut().unwrap().split = None;
        for stage in [UsagePhase::Startup, UsagePhase::Steady, UsagePhase::Run] {
            profile.record(&summary, now, stage);
            profile.record(&working_set, now, stage);
        }
        profile.record_needed_cache(Bytes::gib(left), now);
        profile.record_oom(Bytes::gib(left), now);
    }
    let checkpoint = profile.checkpoint();
    assert!(checkpoint.len() <= 8000, "{} bytes", checkpoint.len());
    assert_eq!(Profile::restore(&checkpoint), Ok(profile));
}

#[test]
fn coverage_is_wall_time_whatever_the_replicas_and_their_order() {
    let mut container = Container::new();
    let minute = Duration::from_mins(1);
    let mut ends: Vec<Timestamp> = (0..40).flat_map(|run| [START + minute * 2 * run; 10]).collect();
    ends.chunks_mut(50).for_each(|late| fastrand::Rng::with_seed(1).shuffle(late));
    for end in ends {
        container.profile.record(&usage(minute, 200, 300), end, UsagePhase::Steady);
    }
    container.now = container.profile.last_seen().unwrap();
    assert_eq!(container.advice().collecting.unwrap().have, minute * 40);
}

#[test]
fn imported_history_fills_only_the_time_that_is_missing() {
    let mut imported = Container::new();
    imported.run(48, 200, 300);
    let mut ours = Container { now: imported.now, ..Container::new() };
    imported.run(24, 900, 900);
    ours.run(24, 200, 300);
    ours.profile.absorb(imported.profile);
    assert_eq!(ours.requests(), (240, 330));
}

#[test]
fn a_timeline_is_as_fine_as_its_length_allows_and_keeps_its_gaps() {
    let seconds = |container: &Container| -> Vec<_> {
        let highs = container.profile.cpu_timeline().into_iter();
        highs
            .map(|high| {
                (high.from.since(START).as_secs(), high.to.since(START).as_secs(), high.amount.0)
            })
            .collect()
    };
    let mut container = Container::new();
    container.repeat(1, &usage(Duration::from_secs(10), 100, 300));
    assert_eq!(seconds(&container), [(0, 5, 100), (5, 10, 100)]);
    container.now = START + STEP * 2;
    container.repeat(1, &usage(STEP, 200, 300));
    assert_eq!(seconds(&container), [(0, 300, 100), (600, 900, 200)]);
    container.now = START + Duration::from_hours(10);
    container.run(1, 50, 300);
    assert_eq!(seconds(&container), [(0, 3600, 200), (36_000, 39_600, 50)]);
}
