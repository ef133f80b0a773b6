//! Answers harm in seconds, with no history: revert what was just reduced, grow what ran out.
//!
//! The `observe_` functions add an event or a summary to what is known of a container. The others
//! read a [`PodContext`](crate::plan::PodContext). They return a [`Blame`](crate::state::Blame) if
//! a planned change is at fault, or a [`Wish`](crate::state::Wish) for another size.

mod blame;
mod cache;
mod missed_kill;
mod need;
mod nudge;
mod observe;
mod raise;
mod start;
mod step_back;

pub(crate) use blame::{blame_for_harm, blame_for_health};
pub(crate) use missed_kill::{forget_earlier_kills, take_missed_kill};
pub(crate) use nudge::nudge;
pub(crate) use observe::{observe_event, observe_kill, observe_usage};
pub(crate) use raise::{raise, raise_again};
pub(crate) use start::failed_start;
pub(crate) use step_back::step_back;
