//! A checkpoint that is accepted can be advised on, added to and stored again.

#![no_main]

use std::time::Duration;

use headroom_api::built_in_settings;
use headroom_model::{Allotment, Bytes, CpuUsage, MemoryUsage, Millicores, Size, Timestamp, Usage};
use headroom_sizing::{
    profile::{Profile, UsagePhase},
    recommend::{Subject, recommend},
};

libfuzzer_sys::fuzz_target!(|checkpoint: &[u8]| {
    // The checksum is put right, or next to no input would get past it.
    let Some((checked, _)) = checkpoint.split_last_chunk::<4>() else { return };
    let sealed = [checked, &crc32fast::hash(checked).to_le_bytes()].concat();
    let Ok(mut profile) = Profile::restore(&sealed) else { return };

    let size = Size {
        cpu: Allotment::new(Millicores(100), Millicores(200)),
        memory: Allotment::new(Bytes::gib(1), Bytes::gib(2)),
    };
    let subject = Subject { current: size, original: size, ..Subject::default() };
    let usage = Usage {
        span: Duration::from_mins(1),
        cpu: Some(CpuUsage::default()),
        memory: Some(MemoryUsage::default()),
    };
    let times = [Some(Timestamp::from_unix_seconds(1_772_420_000)), profile.last_seen()];
    for now in times.into_iter().flatten() {
        if let Ok(advice) =
            recommend(&profile, &subject, &built_in_settings().containers.tuning, now)
        {
            assert!(advice.next.cpu.request <= advice.next.cpu.limit);
            assert!(advice.next.memory.request <= advice.next.memory.limit);
        }
        for stage in [UsagePhase::Startup, UsagePhase::Steady, UsagePhase::Run] {
            profile.record(&usage, now, stage);
        }
    }
    assert!(Profile::restore(&profile.checkpoint()).is_ok());
});
