//! The built plugin, run as a user runs it. Ignored tests use the API server that KUBECONFIG names.

#![cfg(test)]

mod connecting;
mod grammar;
mod listings;
mod outlook;
mod seed;
mod stage;
mod watching;
