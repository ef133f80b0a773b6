//! The built plugin, run as a user runs it. Ignored tests use the API server that KUBECONFIG names.

#![cfg(test)]

mod connecting;
mod control;
mod diff;
mod doctor;
mod grammar;
mod import;
mod listings;
mod live;
mod outlook;
mod report;
mod seed;
mod stage;
mod watching;
mod wizard;
