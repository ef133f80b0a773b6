//! A profile as bytes: a version, the profile in postcard's encoding, and a CRC-32 of both.
//!
//! Every later version must keep the first byte and the last four, so that an older controller
//! can tell a newer checkpoint from a damaged one.

use super::Profile;

/// Any change to the types inside `Profile` needs a new version, and a reader for the old one.
const VERSION: u8 = 1;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CheckpointError {
    #[error(
        "the checkpoint has version {version} and this controller reads up to {VERSION}; \
         upgrade Headroom, or remove the checkpoint to start its history again"
    )]
    Newer { version: u8 },
    #[error(
        "the checkpoint is damaged ({cause}); \
         restore it from a backup, or remove it to start its history again"
    )]
    Damaged { cause: &'static str },
}

impl Profile {
    /// At most 6,000 bytes, which is under 8 KiB in base64.
    pub fn checkpoint(&self) -> Vec<u8> {
        // Encoding fails only for a sequence of unknown length, and a profile has none.
        let mut bytes = postcard::to_extend(self, vec![VERSION]).unwrap_or_default();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub fn restore(checkpoint: &[u8]) -> Result<Self, CheckpointError> {
        let damaged = |cause| CheckpointError::Damaged { cause };
        let Some((checked @ [version, body @ ..], checksum)) = checkpoint.split_last_chunk() else {
            return Err(damaged("it is too short"));
        };
        if crc32fast::hash(checked) != u32::from_le_bytes(*checksum) {
            return Err(damaged("its checksum does not match"));
        }
        if *version > VERSION {
            return Err(CheckpointError::Newer { version: *version });
        }
        match postcard::take_from_bytes(body) {
            Ok((profile, [])) if *version == VERSION => Ok(profile),
            _ => Err(damaged("it does not hold a profile")),
        }
    }
}
