//! Checkpoints that were edited with care, so that their checksum is right.

use headroom_sizing::{
    profile::{Profile, UsagePhase},
    recommend::recommend,
};
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};

use crate::{Container, STEP, profile::STORED, usage};

proptest! {
    #[test]
    fn whatever_is_accepted_can_be_advised_on_added_to_and_stored(
        stored in select(&STORED[..]),
        edits in vec(any::<(Index, u8)>(), 1..4)
    ) {
        let mut bytes = stored[..stored.len() - 4].to_vec();
        for (index, byte) in edits {
            *index.get_mut(&mut bytes) = byte;
        }
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let Ok(mut profile) = Profile::restore(&bytes) else { return Ok(()) };

        let Container { subject, tuning, now, .. } = Container::new();
        let now = now + STEP * 30;
        if let Ok(advice) = recommend(&profile, &subject, &tuning, now) {
            prop_assert!(advice.next.cpu.request <= advice.next.cpu.limit);
            prop_assert!(advice.next.memory.request <= advice.next.memory.limit);
        }
        profile.record(&usage(STEP, 200, 300), now, UsagePhase::Steady);
        prop_assert!(Profile::restore(&profile.checkpoint()).is_ok());
    }
}
