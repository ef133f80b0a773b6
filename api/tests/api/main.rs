//! The custom resources, as the controller and users meet them.

#![cfg(test)]

mod fixtures;
mod resolve;
mod schema;
mod server;
mod sources;
mod status;
mod stored;
