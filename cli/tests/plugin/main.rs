//! The built plugin, run as a user runs it. Ignored tests use the API server that KUBECONFIG names.

#![cfg(test)]

mod connecting;
mod control;
mod doctor;
mod grammar;
mod listings;
mod live;
mod outlook;
mod seed;
mod stage;
mod watching;
