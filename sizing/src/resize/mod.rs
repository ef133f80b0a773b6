//! Carries a plan out: writes it, waits for the node to show it, and withdraws what is refused.
//!
//! For each pod the engine calls [`confirm`], gathers the latest wishes, and then passes the
//! `Decision` from [`decide`] to [`write`]. The API server's answer goes to [`conclude`].

mod confirm;
mod decide;
mod refusal;
mod write;

use headroom_model::Size;

pub(crate) use confirm::confirm;
pub(crate) use decide::{decide, wants_a_permit};
pub(crate) use write::{AfterWrite, announce, conclude, write};

/// The index of each container whose size differs, with both sizes.
type Changes = Vec<(usize, (Size, Size))>;

fn changes(from: &[Size], to: &[Size]) -> Changes {
    let pairs = from.iter().copied().zip(to.iter().copied());
    pairs.enumerate().filter(|(_, (from, to))| from != to).collect()
}
