//! The state machine in a model cluster. Every test here also runs under [`world`]'s invariants.

#![allow(clippy::unwrap_used, clippy::panic, reason = "the model world is test code too")]

mod apply;
mod autoscaler;
mod brake;
mod claims;
mod contention;
mod controls;
mod deploys;
mod edits;
mod failover;
mod forgery;
mod guard;
mod hpa_tuning;
mod init_containers;
mod memory;
mod missing_requests;
mod namespaces;
mod ordinals;
mod overlaps;
mod permits;
mod pod_level;
mod probe;
mod recorder;
mod restart;
mod revert;
mod rollout;
mod seeded;
mod starts;
mod successors;
mod world;
