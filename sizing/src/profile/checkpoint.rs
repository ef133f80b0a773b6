//! A profile as bytes: a version, the profile in postcard's encoding, and a CRC-32 of both.
//!
//! Every later version must keep the first byte and the last four, so that an older controller
//! can tell a newer checkpoint from a damaged one.

use headroom_model::{Bytes, Millicores, Timestamp};
use serde::{Deserialize, de::DeserializeOwned};

use super::{Demand, Memory, Peaks, Profile, Rates};

/// The current format. Any change to the types in `Profile` needs a new one, and an old reader.
const VERSION: u8 = 3;

/// The first format, which knew memory only as a working set. Its fields' types are unchanged.
#[derive(Deserialize)]
struct Version1 {
    cpu: Demand<Millicores>,
    working_set: Demand<Bytes>,
    rates: Rates,
    kills: Peaks<Bytes>,
    charged: Peaks<Bytes>,
    last_seen: Option<Timestamp>,
}

impl From<Version1> for Profile {
    fn from(Version1 { cpu, working_set, rates, kills, charged, last_seen }: Version1) -> Self {
        let unreclaimable = Demand { trusted_from: working_set.trusted_from, ..Demand::default() };
        let memory = Memory { unreclaimable, working_set, charged, kills, ..Memory::default() };
        Self { cpu, memory, rates, last_seen, ..Self::default() }
    }
}

/// The second format, which had no probes of the cache.
#[derive(Deserialize)]
struct Version2(Demand<Millicores>, Memory, Rates, Option<Timestamp>, Option<Timestamp>);

impl From<Version2> for Profile {
    fn from(Version2(cpu, memory, rates, failed_start, last_seen): Version2) -> Self {
        Self { cpu, memory, rates, failed_start, last_seen, ..Self::default() }
    }
}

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
    /// Encodes the profile in at most 8,000 bytes, which is under 11 KiB in base64.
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
        let profile = match *version {
            0 => None,
            1 => whole::<Version1>(body).map(Self::from),
            2 => whole::<Version2>(body).map(Self::from),
            VERSION => whole(body),
            version => return Err(CheckpointError::Newer { version }),
        };
        profile.ok_or_else(|| damaged("it does not hold a profile"))
    }
}

fn whole<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, rest) = postcard::take_from_bytes(bytes).ok()?;
    rest.is_empty().then_some(value)
}
