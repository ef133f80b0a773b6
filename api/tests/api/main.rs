//! The custom resources, as the controller and users meet them.

#![cfg(test)]

mod controls;
mod export;
mod fixtures;
mod guardrails;
mod manual;
mod released;
mod resolve;
mod schema;
mod server;
mod sources;
mod status;
mod stored;
mod warnings;
